//! Each command on the machine's best adapter.

use serde_json::{Value, json};

use crate::common::{read_csv, rows, run, vramceil};

#[test]
fn every_format_lists_the_adapters() {
    let adapters = rows(&mut vramceil("adapters"));
    let name = adapters[0]["adapter"].as_str().unwrap();
    assert!(adapters[0]["max_binding_bytes"].is_u64() && adapters[0]["f16"].is_boolean());
    for format in ["table", "markdown", "csv"] {
        assert!(run(vramceil("adapters --format").arg(format), 0).stdout.contains(name), "{format}");
    }
}

#[test]
fn a_bench_row_is_consistent_and_can_be_rerun_from_itself() {
    let words = "bench attention --attention eager --causal --batch 2 --seq 75 --hidden 60 --heads 6 --kv-heads 2 \
                 --shard-size 64KiB --no-tune";
    let row = rows(&mut vramceil(words)).remove(0);
    assert_eq!((&row["status"], &row["evidence"]), (&json!("ok"), &json!("full")));
    assert_eq!(row["flops"], 2 * 2 * 75 * 75 * 60);
    let number = |column: &str| row[column].as_f64().unwrap();
    assert!((number("gflops") * number("median_ns") / number("flops") - 1.0).abs() < 1e-3);
    assert!((number("tokens_per_s") * number("median_ns") / 150e9 - 1.0).abs() < 1e-3);
    assert!(number("p25_ns") <= number("median_ns") && number("median_ns") <= number("p75_ns"));

    let text = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
    let columns = ["attention", "batch", "seq", "hidden", "heads", "kv_heads", "dtype", "pass", "kernel"];
    let mut again = vramceil("bench attention --causal");
    again.args(
        columns.iter().flat_map(|&column| [format!("--{}", column.replace('_', "-")), text(&row[column])]),
    );
    let again = rows(again.args(["--shard-size", &text(&row["shard_bytes"])])).remove(0);
    for column in columns.into_iter().chain(["planned_bytes", "flops"]) {
        assert_eq!(again[column], row[column], "{column}");
    }
}

#[test]
fn a_row_gives_its_speed_as_a_share_of_the_adapters_own_limits() {
    for (workload, rate, limit) in [("ffn", "gflops", "fma_gflops"), ("gelu", "gbps", "copy_gbps")] {
        let row = rows(vramceil("bench --seq 20 --hidden 40 --no-tune").arg(workload)).remove(0);
        let number = |column: &str| row[column].as_f64().unwrap();
        assert!((number("roofline_share") * number(limit) / number(rate) - 1.0).abs() < 1e-4, "{row}");
    }
}

#[test]
fn the_ops_of_a_step_are_timed_one_by_one() {
    let ops = rows(&mut vramceil("bench ffn --per-op --seq 20 --hidden 40 --ffn 60 --no-tune"));
    let mut shapes: Vec<_> =
        ops.iter().map(|op| ["rows", "cols", "depth"].map(|axis| op[axis].as_u64())).collect();
    shapes.sort();
    assert_eq!(shapes, [[20, 40, 60], [20, 60, 40]].map(|lengths| lengths.map(Some)));
    assert!(ops.iter().all(|op| op["total_ns"].as_u64() > Some(0) && op["gflops"].as_f64() > Some(0.0)));
}

#[test]
fn a_bench_that_does_not_fit_exits_with_1_and_keeps_earlier_rows() {
    let file = tempfile::NamedTempFile::new().unwrap();
    run(vramceil("bench memory --bytes 1MiB --out").arg(file.path()), 0);
    let ran = run(vramceil("bench gelu --max-memory 1MiB --out").arg(file.path()), 1);
    assert!(ran.stdout.contains("needs 12.0 MiB"), "{}", ran.stdout);
    let statuses: Vec<_> = read_csv(file.path()).into_iter().map(|row| row["status"].clone()).collect();
    assert_eq!(statuses, ["ok", "max_memory"]);
}

#[test]
fn a_capped_search_records_each_doubling_and_says_at_least() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let words = "ceiling gelu --grow batch --max-memory 125MiB --step-limit 0.000001 --out";
    let found = rows(vramceil(words).arg(file.path())).remove(0);
    for (column, value) in [
        ("ceiling", json!(10)),
        ("full_speed_ceiling", json!(10)),
        ("first_failed", json!(null)),
        ("bound", json!("at_least")),
        ("stopped_by", json!("max_memory")),
        ("evidence", json!("sampled")),
        ("planned_bytes", json!(120 << 20)),
    ] {
        assert_eq!(found[column], value, "{column}");
    }
    let probes = read_csv(file.path());
    assert_eq!(probes.iter().map(|row| &row["batch"]).collect::<Vec<_>>(), ["2", "4", "8", "10", "11"]);
    assert!(probes[..4].iter().all(|row| row["median_ns"].is_empty() && !row["gbps"].is_empty()));
}

#[test]
fn a_search_that_runs_out_of_time_says_so() {
    let found =
        run(&mut vramceil("ceiling memory --max-memory 64MiB --time-limit 0.001 --format json"), 1).json();
    assert_eq!((&found[0]["stopped_by"], &found[0]["bound"]), (&json!("time_limit"), &json!("at_least")));
}

#[test]
fn the_suite_leaves_a_new_csv_a_report_and_a_capacity_table() {
    let folder = tempfile::tempdir().unwrap();
    // Tuning for every workload takes minutes.
    let tunes = std::env::var_os("VRAMCEIL_TEST_BRIEF").is_none();
    let mut suite = vramceil("run --adapter 0 --max-memory 40MiB --step-limit 0.2");
    let ran = run(suite.args((!tunes).then_some("--no-tune")).current_dir(&folder), 0);
    for workload in
        ["memory", "gelu", "ffn train", "naive attention", "fused attention train", "bert-base train"]
    {
        assert!(ran.stdout.contains(&format!("\n{workload} ")), "{}", ran.stdout);
    }
    assert!(ran.stdout.lines().all(|line| line.chars().count() <= 80), "{}", ran.stdout);
    let mut files: Vec<_> =
        folder.path().join("results").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    assert_eq!(files[1..], [files[0].with_extension("html")]);
    assert!(std::fs::read_to_string(&files[1]).unwrap().contains("memory in inference"));
    let probes = read_csv(&files[0]);
    let unsupported = probes.iter().filter(|row| row["status"] == "unsupported").count();
    assert_eq!(probes.iter().filter(|row| row["status"] == "max_memory").count() + unsupported, 31);
    assert!(probes.iter().all(|row| row["tuned"] == tunes.to_string() && !row["kernel"].contains("plain")));
}

#[test]
fn verify_reports_each_case() {
    let verdicts = rows(&mut vramceil("verify --kernel stream-256x16"));
    let has_f16 = rows(&mut vramceil("adapters"))[0]["f16"] == true;
    assert_eq!(verdicts.len(), if has_f16 { 40 } else { 28 });
    assert!(
        verdicts
            .iter()
            .all(|verdict| verdict["status"] == "ok" && verdict["worst_error"].as_f64() < Some(1.0))
    );
}
