//! Checks the estimate against llama.cpp's own plans, from tests/fixtures/llama-cpp.

use std::collections::HashMap;

use super::{LlamaCppOptions, storage};
use crate::base::units::MIB;
use crate::compute::tensor::Role;
use crate::estimate::fit::{Runtime, Setup};
use crate::model::{Format, Storage};
use crate::workload::{Attention, Request};

type Row = HashMap<String, String>;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/llama-cpp");

fn rows(table: &str) -> Vec<Row> {
    csv::Reader::from_path(format!("{FOLDER}/{table}"))
        .unwrap()
        .into_deserialize()
        .map(Result::unwrap)
        .collect()
}

fn serving(file: &str) -> Setup {
    Setup::new(Runtime::LlamaCpp, Request::named_for_estimates(&format!("{FOLDER}/{file}")).unwrap())
}

fn in_mix(row: &Row) -> Setup {
    let mut setup = serving(&format!("configs/{}.json", row["model"]));
    setup.workload.weights = Some(Format::named(&row["mix"]).unwrap());
    setup
}

fn as_planned(row: &Row, base: Setup) -> Setup {
    let count = |key: &str| row[key].parse::<u64>().unwrap();
    let workload = Request {
        batch: count("sequences"),
        seq: count("context") / count("sequences"),
        chunk: Some(count("ubatch")),
        kv_dtype: Some(Format::named(&row["kv_type"]).unwrap()),
        attention: if row["flash"] == "on" { Attention::Fused } else { Attention::Naive },
        ..base.workload
    };
    let gpu_layers = row.get("gpu_layers").map(|layers| layers.parse().unwrap());
    let mut setup = Setup { workload, is_batch_given: true, ..base };
    setup.options.llama_cpp = LlamaCppOptions {
        gpu_layers,
        cpu_moe_layers: None,
        swa_full: row["swa_full"] == "True",
        cpu_moe: row["cpu_moe"] == "True",
    };
    setup
}

#[test]
fn every_mix_has_llama_quantizes_bytes() {
    let rows = [rows("weights.csv"), rows("low_bits.csv")].concat();
    assert_eq!(rows.len(), 137 + 200);
    for row in rows {
        let setup = in_mix(&row);
        let model = setup.workload.model();
        let bytes: f64 = storage(&setup).gguf_bytes(&model, &model.weights()).iter().sum();
        assert!((bytes / row["tensor_bytes"].parse::<f64>().unwrap() - 1.0).abs() < 1e-4, "{bytes}: {row:?}");
    }
}

/// Prints the errors that docs/runtimes.md gives. A row's compute buffer counts if it has flash attention and a
/// ubatch of up to 512, and llama.cpp moved nothing to the CPU unasked.
fn check(table: &str, judged: usize) {
    let (mut errors, mut others) = (Vec::new(), Vec::new());
    for row in rows(table) {
        let estimate = as_planned(&row, in_mix(&row)).estimate().unwrap();
        let sum = |keys: &[&str]| keys.iter().map(|&key| row[key].parse::<f64>().unwrap()).sum::<f64>();
        let (weights, caches) = (sum(&["device_model_mib"]), sum(&["kv_mib", "swa_mib", "recurrent_mib"]));
        let [own_weights, own_caches] =
            [Role::Weight, Role::KvCache].map(|role| estimate.by_role[role as usize] as f64 / MIB as f64);
        // llama.cpp rounds the weights down to whole MiB, and the caches to hundredths or to whole MiB.
        assert!((own_weights - weights - 0.5).abs() <= 0.6, "{own_weights}: {row:?}");
        assert!(
            (own_caches - caches).abs() <= if row.contains_key("gpu_layers") { 1.0 } else { 0.02 },
            "{own_caches}: {row:?}"
        );
        let on_host = estimate.host_bytes.unwrap() as f64 / MIB as f64;
        assert!(on_host >= sum(&["host_model_mib"]), "{on_host}: {row:?}");

        let total = weights + caches + sum(&["device_compute_mib"]);
        let error = estimate.peak_bytes as f64 / MIB as f64 - total;
        let is_asked =
            row["graph_splits"] == "2" || row["cpu_moe"] == "True" || row.contains_key("gpu_layers");
        if is_asked && row["flash"] == "on" && sum(&["ubatch"]) <= 512.0 {
            assert!(error.abs() <= (0.03 * total).max(260.0), "{error:+.0} MiB: {row:?}");
            errors.push(error);
        } else if is_asked {
            others.push(error);
        }
    }
    assert_eq!(errors.len(), judged);
    for (name, mut errors) in
        [("judged", errors), ("other", others)].into_iter().filter(|(_, errors)| !errors.is_empty())
    {
        errors.sort_by(f64::total_cmp);
        let [least, median, most] = [0, errors.len() / 2, errors.len() - 1].map(|at| errors[at]);
        println!(
            "{table}: {} {name} rows, from {least:+.0} to {most:+.0} MiB, median {median:+.0}",
            errors.len()
        );
    }
}

#[test]
fn weights_and_caches_are_exact_and_the_total_is_near() {
    check("memory.csv", 250);
}

#[test]
fn so_they_are_with_some_layers_offloaded() {
    check("offloaded.csv", 24);
}

#[test]
fn a_gguf_header_gives_what_its_config_gives() {
    for name in ["deepseek-v2-lite", "gemma-4-31b", "qwen3.6-35b-a3b"] {
        let row = rows("memory.csv")
            .into_iter()
            .find(|row| row["model"] == name && row["context"] == "32768")
            .unwrap();
        let listed = serving(&format!("headers/{name}.gguf"));
        assert!(matches!(storage(&listed), Storage::Listed { .. }));
        let [listed, implied] = [listed, in_mix(&row)].map(|base| as_planned(&row, base).estimate().unwrap());
        for role in [Role::Weight, Role::KvCache] {
            assert!(
                listed.by_role[role as usize].abs_diff(implied.by_role[role as usize]) < MIB / 8,
                "{name}"
            );
        }
    }
}

#[test]
fn cards_share_the_layers_and_the_caches() {
    let whole = serving("configs/llama-3.3-70b.json");
    let [one, four] = [1, 4].map(|gpus| Setup { gpus, ..whole.clone() }.estimate().unwrap());
    assert!((3.7..4.0).contains(&(one.peak_bytes as f64 / four.peak_bytes as f64)));
    assert_eq!(one.host_bytes, four.host_bytes);
}

/// A plain llama-server of build 9222 has 183 MiB of cache for this model.
#[test]
fn a_plain_server_keeps_a_window_for_each_of_its_slots() {
    let plain = serving("configs/gemma-3-1b.json").resized(1, 32_768);
    let one_slot = Setup { is_batch_given: true, ..plain.clone() };
    assert_eq!(
        [plain, one_slot].map(|setup| setup.estimate().unwrap().by_role[Role::KvCache as usize] / MIB),
        [183, 150]
    );
}
