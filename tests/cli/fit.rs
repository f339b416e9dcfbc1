//! `fit`, which must work with no driver.

use std::process::Command;

use crate::common::{path, rows, run, unwrapped, vramceil};
use crate::sheet::FIXTURE;

fn fit(words: &str) -> Command {
    let mut command = vramceil(&format!("fit {words}"));
    command.env("WGPU_BACKEND", "noop");
    command
}

#[test]
fn each_piece_of_advice_added_to_the_command_fits() {
    let cases = [
        "gpt2-medium --pass train --attention eager --seq 1024 --batch 4 --memory 12GiB",
        "llama-3-8b --pass train --batch 4 --seq 2048 --memory 24GiB",
        "mistral-7b --batch 8 --seq 8192 --dtype f32 --memory 40GiB",
        "bert-base --pass train --attention naive --batch 64 --memory 4GiB --runtime wgpu",
        "llama-3.1-8b --pass train --seq 2048 --memory 12GiB",
        "gemma-3-12b --prompt 30000 --seq 32k --memory 24GiB",
        "qwen3-30b-a3b --runtime llama.cpp --batch 4 --seq 32k --memory 16GiB",
        "qwen3-14b --runtime vllm --memory 24GiB",
        "bert-base --runtime tensorflow --batch 32 --seq 128 --memory 8GiB",
    ];
    for words in cases {
        let found = run(&mut fit(&format!("{words} --format json")), 1).object();
        let advice = found["advice"].as_array().unwrap();
        assert!(!advice.is_empty(), "{words}");
        for advice in advice {
            let again =
                run(&mut fit(&format!("{words} {} --format json", advice["flags"].as_str().unwrap())), 0);
            assert_eq!(again.object()["peak_bytes"], advice["peak_bytes"], "{words}: {advice}");
        }
    }
}

#[test]
fn the_answer_names_its_runtime_and_fits_80_columns() {
    for (runtime, label) in [("pytorch", "PyTorch, estimated"), ("wgpu", "wgpu, as vramceil plans it")] {
        let ran = run(
            &mut fit(&format!(
                "bert-base --optimizer adamw --batch 256 --memory 8G --table --runtime {runtime}"
            )),
            1,
        );
        assert!(
            unwrapped(&ran.stdout).contains(label) && ran.stdout.contains("largest batch"),
            "{}",
            ran.stdout
        );
        assert!(ran.stdout.lines().all(|line| line.chars().count() <= 80), "{}", ran.stdout);
    }
}

#[test]
fn the_memory_can_come_from_results() {
    let found = run(fit("gelu --runtime wgpu --format json --results").arg(path(FIXTURE)), 0).object();
    let table = run(vramceil("table --format json").arg(path(FIXTURE)), 0).json();
    assert_eq!(found["capacity_bytes"], table[0]["full_speed_ceiling"]);
    for (selector, code) in [("lavapipe", 0), ("vulkan", 0), ("gl", 2)] {
        run(fit(&format!("gelu --runtime wgpu --adapter {selector} --results")).arg(path(FIXTURE)), code);
    }
}

/// Prints the errors that docs/runtimes.md gives.
#[test]
fn others_peaks_on_an_a100_are_within_10_percent_but_for_the_documented_miss() {
    let table = csv::Reader::from_path(path("tests/fixtures/pytorch/real_cards.csv")).unwrap();
    let rows: Vec<_> = table.into_records().map(Result::unwrap).collect();
    assert_eq!(rows.len(), 36);
    for row in rows {
        let model = row[0].replace("qwen2.5-1.5b", "tests/fixtures/pytorch/qwen2.5-1.5b.json");
        let found =
            run(fit(&format!("{model} {} --memory 1TiB --format json", &row[1])).current_dir(path("")), 0)
                .object();
        let error = found["peak_bytes"].as_f64().unwrap() / row[2].parse::<f64>().unwrap() - 1.0;
        println!("{:+.1}% {} {}", 100.0 * error, &row[0], &row[1]);
        let is_the_miss = row[1].ends_with("q,k,v,o --batch 4 --gpus 2");
        assert!(if is_the_miss { -0.107..-0.1 } else { -0.1..0.1 }.contains(&error), "{row:?}");
    }
}

#[test]
fn without_a_memory_each_use_is_listed_with_the_flags_that_give_it() {
    for model in ["qwen3-8b", "gpt-oss-20b", "bert-base"] {
        let uses = run(&mut fit(&format!("{model} --format json")), 0).json();
        assert_eq!(uses.len(), if model == "bert-base" { 4 } else { 5 });
        for found in uses {
            let flags = found["flags"].as_str().unwrap();
            let again = run(&mut fit(&format!("{model} {flags} --memory 8000GiB --format json")), 0).object();
            assert_eq!(again["peak_bytes"], found["peak_bytes"], "{model} {flags}");
        }
    }
}

#[test]
fn a_list_of_memories_gets_a_verdict_for_each() {
    let words = "qwen3-8b --weights q4_k_m --seq 32k --format json --memory";
    let fits = run(&mut fit(&format!("{words} 8GiB,12GiB")), 0).json();
    assert_eq!(
        [&fits[0]["verdict"], &fits[1]["verdict"], &fits[1]["runtime"]],
        ["does_not_fit", "fits", "llama.cpp"]
    );
    run(&mut fit(&format!("{words} 4GiB,8GiB")), 1);
}

#[test]
fn a_default_that_was_probably_not_meant_is_named_first() {
    let text = unwrapped(&run(&mut fit("qwen2.5-0.5b --seq 32k --memory 8GiB"), 1).stdout);
    let top = text.split("weights").next().unwrap();
    assert!(
        top.contains("--pass decode needs 3.77 GiB, which fits") && top.contains("--dtype bf16"),
        "{text}"
    );
    let text = run(&mut fit("qwen2.5-0.5b --seq 32k --memory 8GiB --pass infer --dtype f32"), 1).stdout;
    assert!(!text.contains("--pass decode") && !text.contains("published"), "{text}");
}

#[test]
fn a_decoder_that_the_benchmark_refuses_is_still_sized_for_serving() {
    let folder = tempfile::tempdir().unwrap();
    let other = folder.path().join("other.json");
    let config = r#"{"model_type": "olmo2", "hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32,
        "num_key_value_heads": 32, "intermediate_size": 11008, "vocab_size": 100352, "hidden_act": "silu"}"#;
    std::fs::write(&other, config).unwrap();
    let known = ["configs/deepseek-v2-lite.json", "configs/qwen3.5-9b.json", "configs/gemma-4-31b.json"];
    for model in
        known.map(|name| path("tests/fixtures/llama-cpp").join(name)).into_iter().chain([other.clone()])
    {
        for flags in ["--runtime llama.cpp", "--runtime vllm --seq 8k", "--pass decode"] {
            let ran = run(fit(&format!("--memory 192GiB {flags}")).arg(&model), 0);
            assert_eq!(ran.stderr.contains("left out"), model == other, "{}", ran.stderr);
        }
        assert!(
            run(fit("--memory 80GiB --pass train").arg(&model), 2).stderr.contains("--runtime llama.cpp")
        );
        assert!(run(vramceil("bench").arg(&model), 2).stderr.contains("not modelled"));
    }
}

#[test]
fn bad_input_names_the_fix() {
    let cases = [
        ("gpt2 --memory 7,5GiB", "7.5GiB"),
        ("gpt2 --seq 4096", "try --seq 1024"),
        ("qwen3-8b --memory 8G --weights nf4 --pass train", "add --lora"),
        ("qwen3-8b --memory 8G --weights awq --runtime llama.cpp", "--runtime pytorch"),
        ("qwen3-8b --memory 8G --weights q4_k_m --runtime vllm", "--runtime llama.cpp"),
        ("qwen3-8b --memory 8G --runtime llama.cpp --cpu-moe", "has no experts"),
        ("qwen3-8b --memory 8G --runtime llama.cpp --kv-dtype fp8", "--runtime vllm"),
        ("qwen3-8b --memory 8G --runtime tensorflow", "--runtime pytorch"),
        ("qwen3-8b --memory 8G --runtime vllm --gpus 3", "divides the heads"),
        ("qwen3-8b --memory 8G --seq 128k", "rope_scaling"),
        ("qwen3-8b --memory 8G --prompt 600", "raise it"),
        ("qwen3-8b --memory 8G --lora 8 --lora-targets q,x", "q,k,v,o"),
        ("gpt2 --memory 8", "8GiB"),
        ("gpt2 --memory 8G --seq 512,4096", "try --seq 1024"),
        ("llama-3-8b --memory 24G --seq 8,192", "write 8192"),
        ("gpt2 --memory 8G --batch 1,128", "--batch 1128"),
        ("ffn --memory 8G", "--runtime wgpu"),
        ("gpt2 --memory 8G --runtime wgpu --lora 8", "--runtime pytorch"),
        ("gpt2 --memory 8G --pass infer --amp", "--pass train"),
        ("ctrl --memory 8G --checkpoint", "leave --checkpoint out"),
        ("gpt2 --memory 8G --overhead lots", "512MiB"),
    ];
    for (words, fix) in cases {
        let ran = run(&mut fit(words), 2);
        assert!(ran.stderr.contains(fix), "{words}: {}", ran.stderr);
    }
}

#[test]
fn no_flag_is_dropped_in_silence() {
    let needed = |words: &str| {
        Vec::from_iter(rows(&mut fit(words)).iter().map(|row| row["needed_bytes"].as_u64().unwrap()))
    };
    let (usual, full) = (needed("gemma-3-27b --seq 32k"), needed("gemma-3-27b --seq 32k --swa-full"));
    assert!(full.len() == 1 && full[0] > usual[0] + (10 << 30), "{usual:?} {full:?}");
    assert_eq!(needed("gpt2 --seq 128,512"), [needed("gpt2 --seq 128"), needed("gpt2 --seq 512")].concat());
    assert!(needed("gpt2 --gpu-memory-utilization 0.5") > needed("gpt2 --runtime vllm"));
    assert_eq!(needed("llama-2-7b --heads 8 --dtype fp16"), needed("llama-2-7b --heads 8 --dtype BF16"));
    for flags in [
        "--table",
        "--bytes 1GiB",
        "--pass infer --optimizer sgd",
        "--dtype f32 --weights f16",
        "--memory 8GiB --shard-size 1GiB",
    ] {
        run(&mut fit(&format!("gpt2 {flags}")), 2);
    }
}
