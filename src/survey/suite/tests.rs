//! Tests of the built-in suites, and of choosing from them.

use super::*;
use crate::base::units::{GIB, MIB};
use crate::compute::adapter::cards::h100;
use crate::compute::plan::{Layout, PlanLimits};
use crate::device::guard::Guard;
use crate::probe::SearchSizes;
use crate::results::{CapacityRow, Card, Conditions, Row, Timed};
use crate::workload::Axis;

fn shapes(suite: &Selection) -> Vec<Shape> {
    tests(suite).iter().map(Test::shape).collect()
}

fn tests(suite: &Selection) -> Vec<Test> {
    let (tests, warnings) = suite.tests().unwrap();
    assert_eq!(warnings, [""; 0]);
    tests
}

fn full() -> Selection {
    Selection { full: true, ..Selection::default() }
}

fn only(names: &[&str]) -> Selection {
    Selection { only: names.iter().map(ToString::to_string).collect(), ..Selection::default() }
}

#[test]
fn every_default_search_tells_cards_from_8_to_192_gib_apart() {
    for growth in tests(&Selection::default()).into_iter().filter_map(|test| test.growth) {
        let sizes = SearchSizes::new(
            growth.clone(),
            &h100(),
            None,
            Guard { max_memory_bytes: Some(GIB), ..Guard::default() },
        );
        let ceilings =
            [8, 12, 16, 24, 32, 48, 64, 80, 96, 128, 192].map(|gib| sizes.largest_within(gib * GIB));
        let name = growth.at(1).name();
        if name == "qwen3-0.6b" && growth.axis == Axis::Seq {
            // This one is for the cards that are too small for the others.
            let small = [1, 2, 4, 8].map(|gib| sizes.largest_within(gib * GIB));
            assert!(small[0] >= 4096 && small.is_sorted_by(|smaller, larger| smaller < larger), "{small:?}");
            continue;
        }
        if growth.at(1).serves() && growth.axis == Axis::Seq {
            assert!(0 < ceilings[0] && ceilings[..4].is_sorted_by(|smaller, larger| smaller < larger));
            assert_eq!(ceilings[3], 131_072);
            continue;
        }
        assert!(ceilings.is_sorted_by(|smaller, larger| smaller < larger), "{name}: {ceilings:?}");
        assert!(ceilings[0] > 0 && sizes.planned_bytes(ceilings[10] + 1).is_ok(), "{name}: {ceilings:?}");
    }
}

#[test]
fn the_full_suite_keeps_gpt2_by_sequence() {
    let by_seq = |growth: &Growth| growth.axis == Axis::Seq && growth.at(1).name() == "gpt2-medium";
    assert_eq!(tests(&full()).into_iter().filter_map(|test| test.growth).filter(by_seq).count(), 2);
}

#[test]
fn the_quick_suite_is_part_of_the_standard_one_and_has_the_sizes_of_ceiling() {
    let quick = tests(&Selection { quick: true, ..Selection::default() });
    let standard: Vec<_> = tests(&Selection::default()).iter().map(Test::split).collect();
    assert!(quick.len() == 7 && quick.iter().all(|test| standard.contains(&test.split())));
    for test in quick {
        assert_eq!(Test::search(test.growth.clone().unwrap(), None).split(), test.split());
    }
}

#[test]
fn a_timed_block_overflows_a_cache_and_fits_700_mib_and_a_searched_model_fits_8_gib() {
    for (test, name) in tests(&Selection::default()).iter().zip(names(&tests(&Selection::default()))) {
        let bytes = Layout::new(&test.workload.graph(), PlanLimits::LARGEST).unwrap().planned_bytes();
        let most = match (&test.workload.file, &test.growth) {
            (None, _) => 660 * MIB,
            (Some(_), Some(_)) if test.split().1 == Some(1) => 8 * GIB,
            (Some(_), Some(_)) => 7 * GIB,
            (Some(_), None) => 9 * GIB,
        };
        assert!((192 * MIB..=most).contains(&bytes), "{name}: {} MiB", bytes / MIB);
    }
}

#[test]
fn a_test_is_chosen_by_its_name_in_a_table_or_by_its_workload() {
    let chosen = |chosen: &[&str]| names(&tests(&only(chosen)));
    assert_eq!(chosen(&["FFN train", " gelu", "gelu"]), ["gelu", "ffn train"]);
    assert_eq!((chosen(&["attention"]).len(), chosen(&["bert-base"]).len()), (8, 3));
    assert_eq!(chosen(&["bert-base-train"]), ["bert-base train seq=128"]);
    assert_eq!(chosen(&["llama-3.1-8b-q4_k_m-decode-by-seq"]).len(), 1);
    assert_eq!(chosen(&["llama-3.1-8b q4_k_m generate"]).len(), 3);
    for name in names(&tests(&Selection::default())) {
        assert!(chosen(&[&only_name(&name)]).contains(&name));
    }
    assert!(only(&["fnn"]).tests().unwrap_err().to_string().contains("gelu, ffn, naive-attention"));
}

#[derive(clap::Parser)]
struct Typed {
    command: String,
    workload: String,
    #[command(flatten)]
    flags: SearchFlags,
}

#[test]
fn the_command_that_reproduces_a_row_gives_its_test_again() {
    let odd = r#"
        [[search]]
        workload = "layer"
        grow = "hidden"
        hidden = 96
        heads = 4
        kv-heads = 2
        causal = true
        activation = "swiglu"
        window = 7
        [[search]]
        workload = "gpt2"
        pass = "train"
        optimizer = "sgd"
        heads = 6
        dtype = "bf16"
        activation = "relu"
        [[bench]]
        workload = "qwen3-30b-a3b"
        pass = "prefill"
        kv-dtype = "q8_0"
        kv-heads = 32
        active-experts = 2
        chunk = 64
        [[bench]]
        workload = "gpt-oss-20b"
        pass = "decode"
        [[bench]]
        workload = "ffn"
        experts = 4
        [[bench]]
        workload = "memory"
        bytes = 100000
    "#;
    let odd = file::parse(odd, "".as_ref(), &mut Default::default()).unwrap();
    for test in [tests(&full()), odd].concat() {
        let shape = Shape::new(&test.workload, test.growth.as_ref().map(|growth| growth.axis));
        let mut row =
            Row { shape, timed: Timed { speed_at: test.split().1, ..Timed::default() }, ..Row::default() };
        row.conditions.tuned = true;
        let command = CapacityRow::all(&Card::pool([&row].into_iter().collect())).remove(0).reproduce;
        let typed: Typed = clap::Parser::parse_from(shlex::split(&command).unwrap());
        let base = Request::named(&typed.workload).unwrap();
        let again = if typed.command == "bench" {
            typed.flags.shape.benches(base)
        } else {
            typed.flags.searches(base)
        };
        assert_eq!(again.unwrap()[0].split(), test.split(), "{command}");
    }
}

#[test]
fn a_resumed_run_has_the_searches_that_it_began_with() {
    let row = |suite: &Selection| Row {
        conditions: Conditions { suite: Some(suite.kind()), only: suite.only(), ..Conditions::default() },
        ..Row::default()
    };
    let (standard, full) = (Selection::default(), full());
    let quick = Selection { quick: true, ..only(&["naive attention", "llama-3.1-8b q4_k_m decode"]) };
    for suite in [&standard, &full, &quick] {
        assert_eq!(shapes(&standard.resuming(&[row(suite)]).unwrap()), shapes(suite));
    }
    assert!(standard.resuming(&[row(&standard), row(&full), row(&quick)]).unwrap().full);
    let own = Selection { suite: Some("own.toml".into()), ..Selection::default() };
    assert!(standard.resuming(&[row(&own)]).is_err() && own.resuming(&[row(&own)]).is_ok());
}
