//! `fit`, which must work with no driver.

use std::process::Command;

use serde_json::{Value, json};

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
        "mistral-7b --pass infer --batch 8 --seq 8192 --dtype f32 --memory 40GiB",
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
    assert_eq!(rows.len(), 34);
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
fn each_use_is_listed_with_the_flags_that_give_it() {
    for (model, count) in [("qwen3-8b", 6), ("gpt-oss-20b", 5), ("bert-base", 4)] {
        let uses = run(&mut fit(&format!("{model} --memory 8000GiB --format json")), 0).json();
        assert_eq!(run(&mut fit(&format!("{model} --format json")), 0).json().len(), count);
        assert_eq!(uses.len(), count);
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

fn json(words: &str, code: i32) -> Value {
    serde_json::from_str(&run(fit(&format!("{words} --format json")).current_dir(path("")), code).stdout)
        .unwrap()
}

fn gib(bytes: &Value) -> f64 {
    bytes.as_f64().unwrap() / f64::from(1 << 30)
}

#[test]
fn the_shortest_question_gets_its_answer_first_and_a_verdict_for_each_use() {
    let text = unwrapped(&run(&mut fit("llama-3.1-8b --memory 24GiB"), 0).stdout);
    assert!(text.starts_with("Fits. On 24.0 GiB, llama-3.1-8b runs in llama.cpp (q4_k_m), in vLLM (bf16) and in PyTorch (bf16)."), "{text}");
    let uses = json("qwen3-8b --card 4060,4090", 0);
    let verdicts = Vec::from_iter(uses.as_array().unwrap().iter().take(4).map(|found| &found["verdict"]));
    assert_eq!(verdicts, ["fits", "fits", "does_not_fit", "fits"]);
    // To leave layers on the CPU is advice, and no fit.
    let text = unwrapped(&run(&mut fit("qwen3-30b-a3b --card rtx-3060"), 1).stdout);
    assert!(text.starts_with("Does not fit. On rtx-3060-12gb,") && text.contains("--n-cpu-moe"), "{text}");
}

#[test]
fn the_defaults_are_those_of_the_runtime() {
    for (short, spelled_out) in [
        ("llama-3.1-8b --pass train", "--dtype bf16 --optimizer adamw-fused"),
        ("llama-3.1-8b --runtime pytorch", "--dtype bf16 --pass decode --attention sdpa"),
        ("gpt2 --pass train", "--dtype f32"),
        ("gpt-oss-20b --pass decode", "--attention eager"),
        ("gpt-oss-20b --lora 16", "--weights bf16"),
        ("qwen3-8b --lora 16 --weights nf4", "--dtype f32 --checkpoint"),
        ("qwen3-8b --runtime llama.cpp", "--weights q4_k_m"),
    ] {
        let [short, long] = [short.into(), format!("{short} {spelled_out}")]
            .map(|words| json(&format!("{words} --memory 1TiB"), 0));
        assert_eq!(short["breakdown"], long["breakdown"], "{spelled_out}");
    }
    assert!(
        gib(&json("qwen3-30b-a3b --lora 16 --weights nf4 --memory 24GB", 1)["breakdown"]["weights"]) > 54.0
    );
    let long = json("gemma-3-4b --lora 16 --weights nf4 --dtype bf16 --checkpoint --seq 8k --memory 12GB", 1);
    assert_eq!(long["advice"][0]["flags"], "--loss chunked");
}

#[test]
fn a_card_offers_less_than_its_name_says() {
    let words = "llama-3.1-70b --weights q4_k_m --seq 24k";
    assert!(unwrapped(&run(&mut fit(&format!("{words} --memory 48GB")), 0).stdout).contains("such as a40"));
    assert_eq!(json(&format!("{words} --card A40"), 1)["capacity_bytes"], 46_068_u64 << 20);
}

#[test]
fn a_mac_has_no_other_ram_to_leave_layers_in() {
    assert_eq!(json("llama-3.3-70b --card mac-16gb --runtime llama.cpp", 1)["advice"], json!([]));
    json("llama-3.3-70b --card mac-16gb --gpu-layers 10", 1);
    json("llama-3.3-70b --card rtx-4080 --gpu-layers 10", 0);
}

#[test]
fn more_cards_keep_the_table_of_uses() {
    let text = run(&mut fit("llama-3.3-70b --card 3090 --card 4090 --gpus 2"), 0).stdout;
    assert!(text.starts_with("Fits. On 2 x rtx-3090,") && text.contains("On 2 x rtx-4090"), "{text}");
}

#[test]
fn advice_names_the_fewest_cards_that_the_runtime_can_use() {
    for (words, flags) in [
        ("qwen3.5-9b --card rtx-4060 --runtime pytorch --seq 1024", "--gpus 3"),
        ("qwen3-32b --memory 28GiB --runtime vllm --seq 4096", "--gpus 4"),
    ] {
        let found = run(&mut fit(&format!("{words} --format json")), 1).object();
        assert!(
            found["advice"].as_array().unwrap().iter().any(|advice| advice["flags"] == flags),
            "{found:?}"
        );
    }
}

#[test]
fn a_card_without_a_model_lists_the_presets_that_it_holds() {
    let uses = json("--card rtx-3060", 0);
    let has = |name: &str| {
        uses.as_array().unwrap().iter().any(|found| found["workload"] == name && found["fits"] == true)
    };
    assert!(has("qwen3-14b") && !has("qwen3-32b"));
    run(&mut fit("--memory 1MiB --format csv"), 1);
}

#[test]
fn what_is_not_counted_gets_no_verdict() {
    let folder = tempfile::tempdir().unwrap();
    let llama = r#""hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 1000"#;
    for (own, flags, named) in [
        (r#""model_type": "novel""#, "", "novel"),
        (r#""model_type": "novel""#, "--runtime llama.cpp", "novel"),
        (r#""model_type": "t5", "is_encoder_decoder": true"#, "--pass train", "t5"),
        (r#""model_type": "llama", "layer_types": ["compressed"]"#, "", "compressed"),
        (
            r#""model_type": "llama", "audio_config": {"model_type": "novel"}"#,
            "--runtime vllm",
            "audio_config",
        ),
        (
            r#""model_type": "llama", "quantization_config": {"quant_method": "exl2"}"#,
            "--runtime pytorch",
            "exl2",
        ),
        (r#""model_type": "llama", "quantization": {"bits": 4}"#, "", "MLX"),
        (r#""model_type": "llama", "dtype": "float8_e4m3fn""#, "", "float8"),
        (r#""model_type": "llama""#, "--runtime vllm --card p40", "another build"),
        (r#""model_type": "olmo2""#, "--lora 8", "training"),
    ] {
        let file = folder.path().join("other.json");
        std::fs::write(&file, format!("{{{own}, {llama}}}")).unwrap();
        let words = if flags.contains("--card") { flags.into() } else { format!("--memory 80GiB {flags}") };
        let text = run(fit(&words).arg(&file), 2).stdout;
        assert!(text.starts_with("Unknown.") && text.contains(named), "{text}");
        for row in rows_with(fit(&words).arg(&file)) {
            assert!(
                row["verdict"] == "unknown" && row["fits"].is_null() && row["peak_bytes"].is_null(),
                "{row}"
            );
        }
    }
    // The weights alone can still rule a card out.
    assert_eq!(json("qwen3.5-27b --lora 8 --memory 24GiB", 1)["verdict"], "does_not_fit");
}

fn rows_with(command: &mut Command) -> Vec<Value> {
    match serde_json::from_str(&run(command.args(["--format", "json"]), 2).stdout).unwrap() {
        Value::Array(rows) => rows,
        row => vec![row],
    }
}

#[test]
fn recent_decoders_are_sized_for_serving_even_if_the_benchmark_refuses_them() {
    for model in ["glm-4.7-flash", "qwen3.5-9b", "gemma-4-31b", "nemotron-3-nano-30b", "devstral-small-2-24b"]
    {
        for flags in ["--runtime llama.cpp", "--runtime vllm --seq 8k", "--pass decode"] {
            run(&mut fit(&format!("{model} --memory 192GiB {flags}")), 0);
        }
    }
    assert!(run(&mut vramceil("bench nemotron-3-nano-30b"), 2).stderr.contains("not modelled"));
}

/// Prints the errors that docs/runtimes.md gives.
#[test]
fn vllms_cache_is_within_a_gib_of_the_logs_of_release_0_19() {
    type Logged = (String, String, String, String, f64, Option<f64>, String);
    let mut table = csv::Reader::from_path(path("tests/fixtures/vllm/startup.csv")).unwrap();
    let rows: Vec<Logged> = table.deserialize().map(Result::unwrap).collect();
    assert_eq!(rows.iter().filter(|row| row.3 == "0.19.0").count(), 12);
    for (model, flags, _, release, cache, graphs, _) in rows {
        let ran = fit(&format!("{model} {flags} --format json")).current_dir(path("")).output().unwrap();
        let own = gib(&serde_json::from_slice::<Value>(&ran.stdout).unwrap()["kv_room_bytes"]);
        let error = own - (cache - graphs.unwrap_or(0.0));
        println!("{error:+.2} GiB, {release}: {model} {flags}");
        assert!(release != "0.19.0" || (error.abs() <= 1.0 && own <= cache + 0.5), "{model} {flags}");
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
        ("qwen3-8b --memory 8G --seq 128k --runtime vllm", "rope_scaling"),
        ("qwen3-8b --memory 8G --prompt 600", "raise it"),
        ("qwen3-8b --memory 8G --lora 8 --lora-targets q,x", "q,k,v,o"),
        ("gpt2 --memory 8", "8GiB"),
        ("gpt2 --card rtx-4095", "rtx-4090"),
        ("gpt2 --card mac", "mac-16gb"),
        ("gpt2 --card mac-16gb --gpus 2", "leave --gpus out"),
        ("gpt2 --memory 12288", "12288MiB"),
        ("bert-base --card 3060 --runtime llama.cpp", "--runtime pytorch"),
        ("qwen3:8b --card 4090 --pass train", "name its preset"),
        ("qwen3-8b --weights q4_k_xl", "NAME-GGUF:Q4_K_XL"),
        ("--card 4090 --lora 8", "name one"),
        ("bert-base --memory 8G --loss chunked", "leave --loss out"),
        ("gpt-oss-20b --memory 8G --lora 8 --weights mxfp4", "leave --weights out"),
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
    assert!(needed("gpt2 --gpu-memory-utilization 0.2") > needed("gpt2 --runtime vllm"));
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
