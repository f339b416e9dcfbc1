//! Speeds against the truth of a paced virtual card.

use std::process::Command;

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::common::{read_csv, rows, run, unwrapped};
use crate::linux::{DISPATCH_NS, on_card, paced};
use crate::sheet::on;

const WORKGROUP_NS: u64 = 400_000;
const GELU: &str = "gelu --kernel stream-256x16";
/// That kernel's workgroup reads and writes this many bytes, and so does the copy's at the least.
const WORKGROUP_BYTES: f64 = 2.0 * 4.0 * 256.0 * 16.0;

fn card(words: &str, mib: u64) -> Command {
    paced(on_card(words, mib, "refuse"), WORKGROUP_NS)
}

/// The true GB/s of GELU on `tokens`, if a step is one dispatch.
fn true_gbps(tokens: u64) -> f64 {
    let bytes = (2 * 4 * 3072 * tokens) as f64;
    bytes / (bytes / WORKGROUP_BYTES * WORKGROUP_NS as f64 + DISPATCH_NS as f64)
}

#[track_caller]
fn assert_near(row: &Value, column: &str, truth: f64) {
    let error = row[column].as_f64().unwrap() / truth - 1.0;
    assert!(error.abs() < 0.03, "{column} is off by {error:.3}: {row}");
}

#[test]
fn a_bench_is_one_row_with_the_true_speed_whether_or_not_the_clock_ramps() {
    let bench = |ramp_ms: &str| {
        let mut command = card(&format!("bench {GELU} --seq 64 --rounds 2"), 200);
        let mut found = rows(command.env("VIRTUAL_CARD_RAMP_MS", ramp_ms));
        assert_eq!(found.len(), 1);
        found.remove(0)
    };
    let (steady, ramping) = (bench("0"), bench("500"));
    for row in [&steady, &ramping] {
        ["gbps", "speed", "speed_low", "speed_high"]
            .iter()
            .for_each(|column| assert_near(row, column, true_gbps(64)));
        assert_near(row, "median_ns", (2 * 4 * 3072 * 64) as f64 / true_gbps(64));
        assert_eq!((&row["rounds"], &row["timing_stop"]), (&2.into(), &"low_noise".into()));
    }
    for limit in ["fma_gflops", "fma_low_gflops", "copy_gbps", "copy_high_gbps"] {
        assert_near(&ramping, limit, steady[limit].as_f64().unwrap());
    }
}

#[test]
fn a_card_that_throttles_at_once_is_timed_at_the_speed_that_it_keeps() {
    let mut command = card(&format!("bench {GELU} --seq 64 --max-memory 2MiB"), 200);
    assert_near(&rows(command.env("VIRTUAL_CARD_THROTTLE_MS", "800"))[0], "speed", 0.7 * true_gbps(64));
}

#[test]
fn cards_of_one_speed_agree_whatever_their_memory_and_one_that_is_too_small_says_so() {
    let search = |mib: u64, flags: &str| {
        let words = format!("ceiling {GELU} --seq 32 --batch 16 --max-memory 60MiB --rounds 2 {flags}");
        rows(card(&words, mib).env("VIRTUAL_CARD_RAMP_MS", "500")).remove(0)
    };
    let (small, large, sampled) = (search(30, ""), search(50, ""), search(30, "--step-limit 0.000001"));
    assert!(small["ceiling"].as_u64() < large["ceiling"].as_u64());
    for row in [&small, &large, &sampled] {
        assert_near(row, "speed", true_gbps(16 * 32));
        assert_eq!((&row["speed_at"], &row["rounds"]), (&16.into(), &2.into()));
    }
    assert_eq!([&small["caveats"], &sampled["caveats"]], ["untuned", "untuned+sampled"]);

    let too_small = search(16, "");
    assert_eq!((&too_small["speed"], &too_small["speed_at"]), (&Value::Null, &Value::Null));
    assert_eq!([&too_small["bound"], &too_small["caveats"]], ["exact", "untuned+cannot_hold"]);
}

#[test]
fn the_gate_flags_a_card_that_is_a_tenth_slower_every_time_and_an_equal_one_never() {
    let measured = |workgroup_ns: u64| {
        let file = NamedTempFile::new().unwrap();
        let words = format!("bench {GELU} --seq 16 --max-memory 2MiB --rounds 5 --out");
        let mut command = paced(on_card(&words, 200, "refuse"), workgroup_ns);
        run(
            command
                .arg(file.path())
                .env("VIRTUAL_CARD_JITTER_PERCENT", "1")
                .env("VIRTUAL_CARD_RAMP_MS", "500"),
            0,
        );
        file
    };
    let base = measured(3_600_000);
    for _ in 0..3 {
        let (slower, equal) = (measured(4_000_000), measured(3_600_000));
        assert!(run(&mut on("compare", &[&base, &slower]), 1).stdout.contains("REGRESSED"));
        assert_eq!(rows(&mut on("compare --fail-on-unclear", &[&base, &equal]))[0]["speed_change"], "same");
        let best = |other| {
            run(&mut on("table --format markdown --label a --label b", &[&base, other]), 0)
                .stdout
                .contains("; best)")
        };
        assert_eq!((best(&slower), best(&equal)), (true, false));
    }
}

#[test]
fn tests_take_their_rounds_in_turn_and_a_resumed_run_adds_only_those_that_are_missing() {
    let folder = tempfile::tempdir().unwrap();
    let suite = "[[bench]]\nname = 'wide'\nworkload = 'gelu'\nseq = [8, 4096]\n\
                 [[search]]\nworkload = 'memory'\nbytes = '4MiB'";
    std::fs::write(folder.path().join("own.toml"), suite).unwrap();
    let here = |words: &str| rows(card(&format!("run --suite own.toml {words}"), 28).current_dir(&folder));
    let whole = here("--no-tune --max-memory 100MiB --rounds 3 --out rows.csv");
    let tests: Vec<_> = whole
        .iter()
        .map(|row| [&row["test"], &row["unit"], &row["rounds"]].map(Value::to_string).join(" "))
        .collect();
    assert_eq!(tests, [r#""memory" "bytes" 3"#, r#""wide seq=8" null 3"#, r#""wide seq=4096" null null"#]);
    assert_eq!([&whole[2]["caveats"], &whole[2]["stopped_by"]], ["untuned+cannot_hold", "budget"]);

    let file = folder.path().join("rows.csv");
    let rounds = || {
        let rounds = read_csv(&file).into_iter().filter(|row| !row["round"].is_empty());
        rounds.map(|row| format!("{} {}", row["workload"], row["round"])).collect::<Vec<_>>()
    };
    let in_turn = ["memory 1", "gelu 1", "gelu 1", "memory 2", "gelu 2", "memory 3", "gelu 3"];
    assert_eq!(rounds(), in_turn);

    let text = std::fs::read_to_string(&file).unwrap();
    std::fs::write(&file, text.split_inclusive('\n').take(text.lines().count() - 3).collect::<String>())
        .unwrap();
    let table = unwrapped(&run(on_card("table", 28, "refuse").arg(&file), 0).stdout);
    assert!(table.contains("unfinished (memory, wide seq=8)"), "{table}");
    let fewer = run(card("run --suite own.toml --rounds 2 --resume rows.csv", 28).current_dir(&folder), 2);
    assert!(fewer.stderr.contains("that run has 3 rounds"), "{}", fewer.stderr);
    let resumed = here("--rounds 3 --resume rows.csv");
    assert_eq!((rounds(), &resumed[1]["caveats"]), (in_turn.map(String::from).into(), &whole[1]["caveats"]));
}

#[test]
fn the_command_in_a_row_measures_that_row_again() {
    let words =
        "ceiling ffn --hidden 32 --ffn 64 --seq 128 --batch 3 --no-tune --max-memory 1MiB --label Mine";
    let first = rows(&mut card(words, 200)).remove(0);
    let again = rows(&mut card(first["reproduce"].as_str().unwrap().strip_prefix("vramceil ").unwrap(), 200))
        .remove(0);
    for column in ["card", "test", "ceiling", "bound", "speed_at", "rounds", "caveats", "reproduce"] {
        assert_eq!(again[column], first[column], "{column}");
    }
    assert_near(&again, "speed", first["speed"].as_f64().unwrap());
}

#[test]
fn the_library_finds_a_ceiling_through_a_named_worker() {
    let (gpu, mut search) = (vramceil::Gpu::open(None).unwrap(), vramceil::Search::default());
    let workload = vramceil::Workload::new(vramceil::Block::Memory);
    assert!(gpu.ceiling(&workload, &search).unwrap_err().to_string().contains("serve_if_worker"));
    (search.worker, search.max_memory_bytes) = (Some(crate::common::PROGRAM.clone()), Some(20 << 20));
    let found = gpu.ceiling(&workload, &search).unwrap();
    assert_eq!((found.size(), found.is_exact(), found.speed()), (Some(20 << 20), false, None));
    assert!(found.caveats().contains(&"capped".into()));
}
