//! `explain` on five public reports: each gets the answer that its author needed.

use serde_json::{Value, json};

use crate::common::{path, run, unwrapped, vramceil};

const GIB: f64 = (1 << 30) as f64;

/// The object, and the text for people.
fn explain(log: &str, flags: &str) -> (Value, String) {
    let command = |output| {
        let mut command = vramceil(&format!("explain {output} {flags}"));
        run(command.stdin(std::fs::File::open(path("tests/fixtures/oom-logs").join(log)).unwrap()), 0)
    };
    (command("- --format json").object(), unwrapped(&command("").stdout))
}

fn gib(bytes: &Value) -> String {
    format!("{:.1}", bytes.as_f64().unwrap() / GIB)
}

#[test]
fn with_no_flags_each_gets_its_answer_in_the_first_lines() {
    let answers: [(&str, &[&str]); 5] = [
        ("tf-gpt2-345m.log", &["batch is already 1", "on this card", "tf.recompute_grad", "592 tokens"]),
        (
            "tf-bert-ffn.log",
            &["FFN activation of 32768 tokens", "Lower the batch", "12 GiB holds 3,968 tokens"],
        ),
        (
            "tf-bert-gelu.log",
            &["padded to its longest text", "8 GiB holds batch 17", "largest batch, by the length"],
        ),
        ("tf-ctrl-host-ram.log", &["host's RAM ran out", "12.2 GiB of RAM", "GPU may well run out next"]),
        (
            "tf-not-a-transformer.log",
            &["already full", "matches none", "Lower the batch or the size of the problem"],
        ),
    ];
    for (log, answer) in answers {
        let printed = run(vramceil("explain").arg(path("tests/fixtures/oom-logs").join(log)), 0).stdout;
        let first = unwrapped(&Vec::from_iter(printed.lines().take(8)).join("\n"));
        assert!(answer.iter().all(|words| first.contains(words)), "{printed}");
    }
}

#[test]
fn each_log_of_2026_exits_with_0_only_if_memory_ran_out() {
    let folder = path("tests/fixtures/oom-logs/2026");
    for row in csv::Reader::from_path(folder.join("expected.csv")).unwrap().into_records() {
        let row = row.unwrap();
        let printed =
            run(vramceil("explain").arg(folder.join(&row[0])), i32::from(&row[1] == "false")).stdout;
        assert!(unwrapped(&printed).to_lowercase().contains(&row[4]), "{printed}");
    }
}

#[test]
fn a_flag_overrides_one_setting_of_the_log_and_keeps_the_others() {
    let (found, text) = explain("2026/ggml-windows-spill.log", "--weights q8_0 --card rtx-4060-ti-16gb");
    assert!(found["model"] == "qwen3-8b" && found["card"] == "rtx-4070-ti", "{text}");
    assert!(
        ["batch 4, 32768 tokens", "q8_0 weights", "q8_0 cache"].iter().all(|words| text.contains(words)),
        "{text}"
    );
}

#[test]
fn gpt2_at_batch_1_needs_recomputation_shorter_samples_or_pytorch_and_no_new_card() {
    let (found, text) = explain("tf-gpt2-345m.log", "--optimizer sgd");
    assert_eq!([&found["model"], &found["fit"]["runtime"]], ["gpt2-medium", "tensorflow"]);
    let advice = found["advice"].as_array().unwrap().iter().map(|advice| advice["flags"].as_str().unwrap());
    assert_eq!(
        Vec::from_iter(advice),
        ["--checkpoint", "--seq 592", "--runtime pytorch --pass train --attention fused"]
    );
    assert!(
        !text.contains("--batch") && text.contains("tf.recompute_grad") && text.contains("guess"),
        "{text}"
    );

    let (found, text) = explain("tf-gpt2-345m.log", "--optimizer sgd --runtime pytorch");
    assert_eq!(gib(&found["fit"]["peak_bytes"]), "8.1");
    assert!(text.contains("The estimate is PyTorch's"), "{text}");
}

#[test]
fn berts_ffn_activation_gives_away_a_batch_of_256() {
    let (found, text) = explain("tf-bert-ffn.log", "--seq 128 --memory 12GiB");
    assert_eq!((&found["model"], &found["fit"]["batch"]), (&json!("bert-base"), &json!(256)));
    assert!(found["fit"]["max_batch"] == 31 && text.contains("train_batch_size=16"), "{text}");
}

#[test]
fn flags_that_contradict_the_logs_tensor_are_named_and_not_believed() {
    let (found, text) = explain("tf-bert-ffn.log", "--seq 128 --batch 64 --memory 12GiB");
    assert!(text.contains("64 x 128 tokens is not the log's 32,768 tokens"), "{text}");
    assert_eq!((&found["fit"]["batch"], &found["fit"]["fits"]), (&json!(256), &json!(false)));
    assert!(explain("tf-bert-gelu.log", "--batch 8 --memory 8GiB").1.contains("not the log's 32 x 128"));
    assert!(!explain("tf-bert-ffn.log", "--seq 128 --batch 256 --memory 12GiB").1.contains("not the log's"));
}

#[test]
fn berts_gelu_gets_a_table_below_the_setting_that_failed_even_where_the_estimate_says_that_it_fits() {
    for (flags, contradicted) in [("--memory 8GiB", false), ("--memory 8GiB --runtime pytorch", true)] {
        let (found, text) = explain("tf-bert-gelu.log", flags);
        let fit = &found["fit"];
        assert_eq!(
            (&fit["batch"], &fit["seq"], &found["contradicted"]),
            (&json!(32), &json!(128), &json!(contradicted))
        );
        assert!(
            fit["table"][2]["seq"] == 128
                && (1..32).contains(&fit["table"][2]["max_batch"].as_u64().unwrap())
        );
        assert!(text.contains("--batch 16") && text.contains("padded to its longest"), "{text}");
        assert_eq!(text.contains("Contradicted by the log"), contradicted, "{text}");
    }
}

#[test]
fn a_servers_log_gets_that_servers_estimate() {
    let (found, text) =
        explain("recent/vllm-v1-kv-needed.log", "--model qwen3-4b --seq 40960 --memory 12GiB");
    assert!(found["fit"]["runtime"] == "vllm" && text.contains("--kv-cache-dtype fp8"), "{text}");
    let (found, text) = explain(
        "recent/ggml-cuda-kv-cache.log",
        "--model llama-3.1-8b --weights q4_k_m --seq 128k --memory 16GiB",
    );
    assert!(found["fit"]["runtime"] == "llama.cpp" && text.contains("-ctk q8_0"), "{text}");
}

#[test]
fn a_failure_at_a_long_context_does_not_contradict_a_shorter_one() {
    let (found, text) =
        explain("recent/vllm-v1-kv-needed.log", "--model qwen3-30b-a3b --seq 32k --memory 80GiB");
    assert!(found["contradicted"] == false && found["fit"]["fits"] == true, "{text}");
    assert!(text.contains("had a context of 262144 tokens"), "{text}");
}

#[test]
fn ctrl_ran_out_of_host_ram_on_its_embedding_table() {
    let (found, text) = explain("tf-ctrl-host-ram.log", "");
    assert_eq!((&found["cause"], &found["advice"]), (&json!("host_ram"), &json!([])));
    assert!(
        text.contains("embedding table (246534 x 1280)")
            && text.contains("no batch size helps")
            && text.contains("12.2 GiB"),
        "{text}"
    );
}

#[test]
fn a_simulation_gets_no_model() {
    let (found, text) = explain("tf-not-a-transformer.log", "");
    assert_eq!(
        [&found["cause"], &found["tensor"], &found["model"]],
        [&json!("pool_full"), &json!(null), &json!(null)]
    );
    assert!(text.contains("last straw") && text.contains("matches none"), "{text}");
}

#[test]
fn with_the_model_a_size_alone_gives_the_batch() {
    let (found, _) = explain("cuda-old-gpt2.log", "--model gpt2");
    assert_eq!(found["tensor"], "attention scores of batch 8 at 1024 tokens, in gpt2");
    assert_eq!(found["fit"]["fits"], false);
}

#[test]
fn a_log_with_no_failure_exits_with_1_and_a_missing_one_with_2() {
    assert!(run(vramceil("explain").arg(path("Cargo.toml")), 1).stdout.contains("no memory failure"));
    let echo = path("tests/fixtures/oom-logs/recent/not-oom-cublas-after-assert.log");
    assert!(run(vramceil("explain").arg(echo), 1).stdout.contains("assertion failed"));
    assert!(run(&mut vramceil("explain gone.log"), 2).stderr.contains("standard input"));
}

#[test]
fn the_estimate_gives_no_second_figure_for_what_the_logs_buffers_decide() {
    let (found, text) = explain("2026/ggml-rocm-kv-named-model.log", "");
    assert!(text.contains("use -ngl 54") && text.contains("--weights iq3_m"), "{text}");
    assert!(!text.contains("--gpu-layers") && !text.contains("Longest sequence"), "{text}");
    assert!(found["advice"].to_string().contains("--gpu-layers 53"), "{found}");
}
