//! `--dtype f16` and `--dtype bf16`, on adapters that have f16 and on those that do not.

use serde_json::json;

use crate::common::{rows, run, vramceil};
use crate::linux::adapter;

const STEP: &str = "bench layer --pass train --seq 24 --hidden 64 --heads 2 --ffn 96 --no-tune";

#[test]
fn f16_halves_the_weights_but_not_the_optimizers_state() {
    let adapter = adapter("an adapter with f16", |adapter| adapter["f16"] == true);
    let [full, half] = ["f32", "f16"]
        .map(|dtype| rows(&mut vramceil(&format!("{STEP} {adapter} --dtype {dtype}"))).remove(0));
    assert_eq!((&half["dtype"], &half["evidence"]), (&json!("f16"), &json!("full")));
    assert_eq!(half["weight_bytes"].as_u64().map(|bytes| 2 * bytes), full["weight_bytes"].as_u64());
    assert_eq!(half["optimizer_bytes"], full["optimizer_bytes"]);
}

#[test]
fn an_adapter_without_f16_says_so() {
    let adapter = adapter("SwiftShader", |adapter| adapter["f16"] == false);
    let ran = run(&mut vramceil(&format!("{STEP} {adapter} --dtype f16")), 1);
    assert!(ran.stdout.contains("unsupported") && ran.stdout.contains("--dtype f32"), "{}", ran.stdout);
}

#[test]
fn bf16_needs_no_feature_and_fit_predicts_its_bytes() {
    let adapter = adapter("SwiftShader", |adapter| adapter["f16"] == false);
    let row = rows(&mut vramceil(&format!("{STEP} {adapter} --dtype bf16"))).remove(0);
    assert_eq!((&row["dtype"], &row["evidence"]), (&json!("bf16"), &json!("full")));
    assert_eq!(row["weight_bytes"].as_u64(), row["params"].as_u64().map(|params| 2 * params));

    let shape = STEP.trim_start_matches("bench").trim_end_matches("--no-tune");
    let fit = run(
        &mut vramceil(&format!("fit {shape} --runtime wgpu --dtype bf16 --memory 1GiB --format json")),
        0,
    );
    assert_eq!(fit.object()["peak_bytes"], row["planned_bytes"]);
}
