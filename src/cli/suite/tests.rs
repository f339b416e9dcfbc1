//! Tests of the built-in suites, and of choosing from them.

use super::*;
use crate::adapter::cards::h100;
use crate::guard::Guard;
use crate::probe::SearchSizes;
use crate::results::Stamp;
use crate::units::GIB;
use crate::workload::Axis;

fn shapes(suite: &Suite) -> Vec<Shape> {
    suite.searches().unwrap().iter().map(Shape::of_search).collect()
}

fn only(names: &[&str]) -> Suite {
    Suite { only: names.iter().map(ToString::to_string).collect(), ..Suite::default() }
}

#[test]
fn every_default_search_tells_cards_from_8_to_192_gib_apart() {
    for growth in Suite::default().searches().unwrap() {
        let sizes = SearchSizes::new(
            growth.clone(),
            &h100(),
            None,
            Guard { max_memory_bytes: Some(GIB), ..Guard::default() },
        );
        let ceilings =
            [8, 12, 16, 24, 32, 48, 64, 80, 96, 128, 192].map(|gib| sizes.largest_within(gib * GIB));
        let name = growth.at(1).name();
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
    assert_eq!(
        Suite { full: true, ..Suite::default() }.searches().unwrap().into_iter().filter(by_seq).count(),
        2
    );
}

#[test]
fn the_quick_suite_is_part_of_the_standard_one() {
    let (quick, standard) = (shapes(&Suite { quick: true, ..Suite::default() }), shapes(&Suite::default()));
    assert!(quick.len() == 6 && quick.iter().all(|shape| standard.contains(shape)));
}

#[test]
fn a_search_is_chosen_by_its_name_in_a_table_or_by_its_workload() {
    let names = |chosen: &[&str]| shapes(&only(chosen)).iter().map(search_name).collect::<Vec<_>>();
    assert_eq!(names(&["FFN train", " gelu", "gelu"]), ["gelu", "ffn-train"]);
    assert_eq!((names(&["attention"]).len(), names(&["bert-base"]).len()), (4, 3));
    assert_eq!(names(&["llama-3.1-8b-q4_k_m-decode-by-seq"]).len(), 1);
    for shape in shapes(&Suite::default()) {
        assert!(shapes(&only(&[&search_name(&shape)])).contains(&shape));
    }
    assert!(only(&["fnn"]).searches().unwrap_err().to_string().contains("gelu, ffn, naive-attention"));
}

#[test]
fn a_resumed_run_has_the_searches_that_it_began_with() {
    let row = |suite: &Suite| Row {
        stamp: Stamp { command: suite.command(), ..Stamp::default() },
        ..Row::default()
    };
    let (standard, full) = (Suite::default(), Suite { full: true, ..Suite::default() });
    let quick = Suite { quick: true, ..only(&["naive attention", "llama-3.1-8b q4_k_m decode"]) };
    for suite in [&standard, &full, &quick] {
        assert_eq!(shapes(&standard.resuming(&[row(suite)]).unwrap()), shapes(suite));
    }
    assert!(standard.resuming(&[row(&standard), row(&full), row(&quick)]).unwrap().full);
    let own = Suite { suite: Some("own.toml".into()), ..Suite::default() };
    assert!(standard.resuming(&[row(&own)]).is_err() && own.resuming(&[row(&own)]).is_ok());
}
