//! Logs that come with a command line, a model's name, a card, or the buffers that were loaded.

use serde_json::{Value, json};

use super::settings::{Key, Settings};
use super::tool_tests::{explain, rows};
use super::*;
use crate::base::units::GIB;

const FULL_24_GIB: &str = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 150.00 MiB. GPU 0 has a total \
                           capacity of 23.64 GiB of which 20.00 MiB is free.";
const NO_BLOCKS: &str = "ValueError: No available memory for the cache blocks.";
const NO_CACHE: &str = "allocating 16384.00 MiB on device 0: cudaMalloc failed: out of memory\n\
                        llama_init_from_model: failed to initialize the context: failed to allocate buffer for kv cache";

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/fixtures/oom-logs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn explained(log: &str) -> Explanation {
    with_flags(log, None, None)
}

fn with_flags(log: &str, model: Option<&str>, gib: Option<u64>) -> Explanation {
    let model = model.map(|name| Request::named_for_estimates(name).unwrap());
    let known = Known { model: model.as_ref(), ..Known::default() };
    let given =
        Given { known, memory_bytes: gib.map(|gib| gib * GIB), runtime: None, flags: &Default::default() };
    Explanation::new(&Facts::read(log.as_bytes()).unwrap().unwrap(), &given).unwrap()
}

/// The first lines of the text.
fn lead(found: &Explanation) -> String {
    format!("{} {}", found.summary, found.notes[..found.cure_count].join(" "))
}

fn run_of(found: &Explanation) -> String {
    found.fit.as_ref().unwrap_or_else(|| panic!("no estimate: {:?}", found.notes)).setup.settings().join(", ")
}

fn settings(text: &str) -> Settings {
    let mut settings = Settings::default();
    settings.read(text);
    settings
}

#[track_caller]
fn assert_words(text: &str, present: &[&str], absent: &[&str]) {
    assert!(present.iter().all(|word| text.contains(word)), "not all of {present:?} are in: {text}");
    assert!(!absent.iter().any(|word| text.contains(word)), "one of {absent:?} is in: {text}");
}

#[test]
fn each_log_of_2026_gets_its_answer_in_the_first_lines_however_it_is_pasted() {
    let rows = rows("2026");
    assert_eq!(rows.len(), 24);
    for row in rows {
        let (name, log) = (&row["file"], fixture(&format!("2026/{}", row["file"])));
        let prefixed = log.lines().map(|line| format!("llm-1  | \x1b[0m{line}\r\n")).collect();
        let in_json = log.split_inclusive('\n').map(|line| format!("{}\n", json!({"log": line}))).collect();
        for log in [log, prefixed, in_json] {
            let (is_of_memory, found) = explain(&log);
            let text = |value: &Value| value.as_str().unwrap_or_default().to_string();
            let facts = [is_of_memory.to_string(), text(&found["memory"]), text(&found["cause"])];
            assert_eq!(facts, ["is_oom", "memory", "cause"].map(|key| row[key].clone()), "{name}");
            assert_words(&lead(&explained(&log)).to_lowercase(), &[&row["must_say"]], &[]);
        }
    }
}

#[test]
fn no_cure_is_offered_that_the_log_rules_out() {
    let cases: [(&str, &[&str], &[&str]); 8] = [
        ("ggml-rocm-kv-named-model", &["leave only 907 MiB", "-ngl 54"], &["-c "]),
        ("ggml-rocm-compute-buffer", &["--ubatch-size 64"], &["last straw", "lash", "-fa"]),
        ("ggml-vulkan-one-weight-over-limit", &["one weight"], &["-c ", "ubatch", "lash"]),
        ("ggml-windows-spill", &["13.9 GiB"], &["-ctk"]),
        ("ggml-b9222-verbose", &["-ctk q8_0"], &["num_ctx"]),
        ("trl-eval-logits", &["eval_accumulation_steps=1"], &["smaller batch"]),
        ("axolotl-packing-341g", &["fused already"], &["go away"]),
        ("transformersjs-bad-alloc", &["4 GiB"], &["more RAM", "workers"]),
    ];
    for (name, present, absent) in cases {
        assert_words(&lead(&explained(&fixture(&format!("2026/{name}.log")))), present, absent);
    }
}

#[test]
fn no_length_is_advised_above_the_one_that_vllm_measured() {
    let log = fixture("2026/vllm-v0-profile-lines.log");
    for longest in [23_648, 23_616, 8191, 1000] {
        let fit = explained(&log.replace("23648", &longest.to_string())).fit.unwrap();
        assert!((longest - 64..=longest).contains(&fit.max_seq), "{} for {longest}", fit.max_seq);
        assert!(fit.table.iter().all(|limit| limit.max_batch * limit.seq <= longest));
    }
}

#[test]
fn a_failed_warm_up_contradicts_an_estimate_that_fits() {
    let found = with_flags(&fixture("2026/vllm-sampler-warmup.log"), None, Some(80));
    assert!(found.contradicted && found.model.as_deref() == Some("gpt-oss-120b"));
    assert_words(&lead(&found), &["--max-num-seqs 256"], &["--max-model-len"]);
}

#[test]
fn no_run_is_assumed_whose_weights_could_not_have_loaded() {
    let log = fixture("2026/peft-loss.log");
    let found = with_flags(&log, Some("llama-3.1-8b"), None);
    assert_words(&lead(&found), &["use_liger_kernel=True"], &["already 1"]);
    assert_words(&run_of(&found), &["LoRA", "bf16", "4096 tokens"], &["f32", "nf4"]);
    assert_words(&run_of(&with_flags(&log, Some("qwen3-32b"), None)), &["LoRA", "nf4"], &[]);
    let found = with_flags(&log, Some("llama-3.1-70b"), None);
    assert!(found.fit.is_none());
    assert_words(&found.notes.concat(), &["could not have loaded", "use_liger_kernel"], &[]);
}

#[test]
fn a_command_line_gives_the_run() {
    let trainer = "python sft.py --model_name_or_path meta-llama/Llama-3.1-8B-Instruct --per_device_train_batch_size 4 \\\n  \
                   --per_device_eval_batch_size 9 --max_length=2048 --use_peft --lora_r 32 --load_in_4bit \
                   --gradient_checkpointing --optim paged_adamw_8bit";
    let yaml = "base_model: Qwen/Qwen3-8B\nsequence_len: 8192\nmicro_batch_size: 2\nadapter: lora\nlora_r: 8\n\
                gradient_checkpointing: false\nload_in_4bit: false";
    let vllm = "vllm serve Qwen/Qwen3-32B-AWQ --max-model-len 32K -tp 2 --kv-cache-dtype fp8 --gpu-memory-utilization 0.5";
    let llama_cpp =
        "llama-server -m /m/Meta-Llama-3.1-8B-Instruct-Q8_0.gguf -c 131072 -np 2 -ngl 30 -ctk q8_0 -ctv q8_0";
    let cases: [(_, _, _, &[&str], &[&str]); 4] = [
        (
            trainer,
            FULL_24_GIB,
            "llama-3.1-8b",
            &["8-bit AdamW", "batch 4,", "2048 tokens", "nf4", "rank 32", "checkpointing"],
            &[],
        ),
        (yaml, FULL_24_GIB, "qwen3-8b", &["batch 2,", "8192 tokens", "rank 8"], &["nf4", "checkpointing"]),
        (vllm, NO_BLOCKS, "qwen3-32b", &["32768 tokens", "awq", "fp8 cache", "2 cards"], &[]),
        (
            llama_cpp,
            NO_CACHE,
            "llama-3.1-8b",
            &["batch 2,", "65536 tokens", "q8_0 weights", "q8_0 cache", "-ngl 30,"],
            &[],
        ),
    ];
    for (command, error, model, present, absent) in cases {
        let found = explained(&format!("GPU 0: NVIDIA GeForce RTX 4090\n$ {command}\n{error}"));
        assert_eq!(found.model.as_deref(), Some(model));
        assert_words(&run_of(&found), present, absent);
    }
}

#[test]
fn a_tensorflow_scripts_flags_give_the_run() {
    let gpt2 = format!(
        "python train.py --dataset data.npz --model_name 345M --optimizer sgd\n{}",
        fixture("tf-gpt2-345m.log")
    );
    let found = explained(&gpt2);
    assert_words(&lead(&found), &["already 1", "tf.recompute_grad", "592"], &["Adam"]);
    assert_words(&found.notes.concat(), &[], &["guess"]);
    let bert = "run_classifier.py --bert_config_file=$DIR/uncased_L-12_H-768_A-12/bert_config.json --max_seq_length=512";
    let found = with_flags(&format!("{bert}\n{}", fixture("tf-bert-ffn.log")), None, Some(12));
    assert_words(&run_of(&found), &["batch 64,", "512 tokens"], &[]);
}

#[test]
fn code_in_a_traceback_sets_nothing() {
    let code = "out = run(model=model, batch_size=batch_size, max_length=args.max_length)\nif batch_size == 1:\n\
                eval_batch_size=3 python -m vllm --no-gradient-checkpointing --model-draft x-1b --bf16-full-eval";
    assert_eq!(settings(code), Settings::default());
    assert_eq!(settings("['train.py', '--batch_size', '8']").count(Key::Batch), Some(8));
    assert_eq!(settings("per_device_train_batch_size=2\nbatch_size: 64").count(Key::Batch), Some(2));
}

#[test]
fn a_name_is_a_preset_only_if_it_has_the_same_shape() {
    let cases = [
        ("ollama run llama3.1:8b-instruct-q4_K_M", Some("llama-3.1-8b")),
        ("-hf unsloth/Qwen3-30B-A3B-GGUF:UD-Q4_K_XL", Some("qwen3-30b-a3b")),
        ("-m \"C:\\My Models\\google_gemma-3-27b-it-Q4_0.gguf\"", Some("gemma-3-27b")),
        (
            "--model /hub/models--Qwen--Qwen3-8B/snapshots/0123456789012345678901234567890123456789/",
            Some("qwen3-8b"),
        ),
        ("--model /blobs/sha256-3b12\ngeneral.name = Llama 3.2 3B Instruct", Some("llama-3.2-3b")),
        ("model='Qwen/Qwen3-32B', speculative_config=Config(model='Qwen/Qwen3-0.6B')", Some("qwen3-32b")),
        ("AutoModel.from_pretrained(\"bert-base-uncased\")", Some("bert-base")),
        ("ollama run gemma2:2b", Some("gemma-2-2b")),
        ("--model mistralai/Mistral-7B-Instruct-v0.3", Some("mistral-7b-v0.3")),
        ("ollama run qwen3:30b", Some("qwen3-30b-a3b")),
        ("ollama run deepseek-r1:14b", Some("deepseek-r1-distill-qwen-14b")),
        ("ollama run deepseek-r1:8b", None),
        ("--model_name_or_path gpt2", Some("gpt2")),
        ("--model_name_or_path gpt2-large-ft", None),
        ("--model meta-llama/Llama-3.1-80B", None),
        ("--model Qwen/Qwen3-Embedding-8B", None),
        ("--model microsoft/Phi-4-multimodal-instruct", None),
        ("--model distil-xlm-roberta-base", None),
        ("--model bert-base-multilingual-cased", None),
        ("-m Qwen3-30B-A3B-REAP-15B.gguf\ngeneral.name = Qwen3 30B A3B", None),
    ];
    for (text, preset) in cases {
        assert_eq!(naming::preset(&settings(text), Framework::Ggml), preset, "{text}");
    }
    assert_eq!(naming::preset(&settings("ollama run deepseek-r1"), Framework::Ollama), None);
    for (preset, _) in crate::model::PRESETS {
        assert_eq!(
            naming::preset(&settings(&format!("--model maker/{preset}")), Framework::Vllm),
            Some(*preset)
        );
    }
}

#[test]
fn a_type_of_unknown_size_gives_no_estimate() {
    let found = with_flags(&format!("vllm serve maker/Qwen3-8B-W3A16\n{NO_BLOCKS}"), None, Some(8));
    assert!(found.fit.is_none() && found.cause == Cause::KvCache);
    assert_words(&found.notes.concat(), &["no estimate", "w3a16", "--max-model-len"], &[]);
}

#[test]
fn the_card_is_taken_from_its_size_or_its_name_unless_the_log_has_several() {
    let gib = |card: &str| {
        let found = explained(&format!("{card}\nvllm serve Qwen/Qwen3-14B-AWQ\n{NO_BLOCKS}"));
        found.fit.map(|fit| (fit.capacity_bytes as f64 / GIB as f64).round() as u64)
    };
    assert_eq!(gib("Device 0: NVIDIA GeForce RTX 3090, compute capability 8.6\nmy RTX 3090"), Some(24));
    assert_eq!(gib("|  0%   33C    P8   38W / 390W |      3MiB / 12288MiB |"), Some(12));
    assert_eq!(gib("It works on an RTX 4090 and not on an RTX 3060"), None);
    assert_eq!(gib("msg=\"inference compute\" library=CUDA compute=8.6 total=\"16.0 GiB\""), Some(16));
    assert_eq!(gib("msg=\"inference compute\" library=cpu compute=\"\" total=\"32.0 GiB\""), None);
    assert_eq!(gib("msg=\"system memory\" total=\"64.0 GiB\""), None);
}

#[test]
fn without_a_card_the_answer_is_for_the_usual_sizes_on_which_it_would_fail() {
    let found = explained(&format!("vllm serve Qwen/Qwen3-8B\n{NO_BLOCKS}"));
    assert_eq!(Vec::from_iter(found.by_card.iter().map(|fit| fit.capacity_bytes / GIB)), [16]);
    assert!(!found.by_card[0].advice.is_empty());
}

#[test]
fn a_retry_is_a_recovery_only_if_nothing_fails_after_it() {
    let log = fixture("2026/ggml-recovered-retry.log");
    assert!(explained(&log).recovered);
    let again = "allocating 9000.00 MiB on device 1: cudaMalloc failed";
    for end in [again, "main: exiting due to model loading error", "CUDA error: out of memory"] {
        let found = explained(&format!("{log}{end}"));
        assert!(!found.recovered && found.memory == Some(Memory::Device), "{end}");
    }
}

#[test]
fn buffers_are_counted_once_wherever_they_fall_and_a_new_context_replaces_the_last() {
    let log = fixture("2026/ggml-windows-spill.log").replace("9792.00", "4000.00");
    let context = &log[log.find("llama_context: n_seq_max").unwrap()..];
    assert_eq!(Facts::read(format!("{log}{context}").as_bytes()).unwrap(), None);
    let filler = "step 12: loss 0.25\n".repeat(60_000);
    for before_end in [300, 8000, 16_384 + 500] {
        let long = |log: &str| format!("{}\n{log}{}", &filler[..(1 << 20) - before_end], &filler[..38_000]);
        assert_eq!(Facts::read(long(&log).as_bytes()).unwrap(), None);
        assert_eq!(explained(&long(&log.replace("4000.00", "9000.00"))).cause, Cause::KvCache);
    }
}

#[test]
fn the_stage_that_failed_decides_the_cure() {
    let cases = [
        ("File \"torch/optim/adamw.py\", line 128, in _init_group", "adamw_bnb_8bit"),
        ("File \"trainer.py\", line 4, in prediction_step", "per_device_eval_batch_size=1"),
        ("File \"modeling_llama.py\", line 4, in eager_attention_forward", "sdpa"),
        ("File \"peft/utils/other.py\", line 4, in prepare_model_for_kbit_training", "Leave it out"),
        ("File \"generation/utils.py\", line 4, in generate", "max_new_tokens"),
        ("File \"modeling_utils.py\", line 4, in _load_pretrained_model", "BitsAndBytesConfig"),
        ("Instantaneous batch size per device = 1\nFile \"trainer.py\"", "already 1"),
    ];
    for (frame, cure) in cases {
        assert_words(&lead(&explained(&format!("{frame}\n{FULL_24_GIB}"))), &[cure], &[]);
    }
}

#[test]
fn no_figure_in_a_setting_or_a_buffer_is_too_large_or_too_small() {
    let logs = [
        "2026/ggml-rocm-kv-named-model.log",
        "2026/ggml-rocm-compute-buffer.log",
        "2026/vllm-v0-profile-lines.log",
    ];
    let trainer = format!("--model gpt2 --batch_size 12 --max_seq_length 128 --lora_r 16\n{FULL_24_GIB}");
    let number = crate::base::text::regex(r"[ (=][0-9]{2,}");
    for log in logs.map(fixture).into_iter().chain([trainer]) {
        for found in number.find_iter(&log) {
            for extreme in ["0", "18446744073709551615"] {
                let changed = [&log[..=found.start()], extreme, &log[found.end()..]].concat();
                assert!(explained(&changed).cure_count > 0, "{changed}");
            }
        }
    }
}

const IN_STEP: &str = "File \"trainer.py\", line 3, in training_step";
const ON_3060: &str = "llama-server -m Qwen3-14B-Q4_K_M.gguf -c 32768\n\
                       using device CUDA0 (NVIDIA GeForce RTX 3060) - 11500 MiB free\n\
                       CUDA0 model buffer size = 8161.75 MiB\n\
                       allocating 5120.00 MiB on device 0: cudaMalloc failed\nfailed to allocate buffer for kv cache";

#[test]
fn a_size_alone_does_not_rule_out_a_smaller_batch() {
    for size in ["112.00", "540.00", "896.00"] {
        let error = FULL_24_GIB.replace("150.00", size);
        for sign in [IN_STEP, "train.py --per_device_train_batch_size 8"] {
            let found = explained(&format!("{sign}\n{error}"));
            assert!(found.model.is_none() && found.cause == Cause::PoolFull, "{sign}");
            assert_words(&lead(&found), &["smaller batch"], &["batch size helps"]);
        }
        assert_words(&lead(&explained(&error)), &["coincidence", "smaller batch"], &[]);
        let loading = explained(&format!("--batch_size 8\nFile \"module.py\", line 8, in _apply\n{error}"));
        assert_words(&lead(&loading), &["No batch size helps"], &["smaller batch"]);
    }
}

#[test]
fn a_smaller_batch_keeps_the_logs_effective_batch() {
    let run = "--model Qwen/Qwen2.5-0.5B --per_device_train_batch_size 16 --block_size 1024 --bf16";
    let steps = |own: &str| {
        let advice = explained(&format!("{run} {own}\n{FULL_24_GIB}")).advice;
        advice.iter().find_map(|advice| advice.accumulation_steps.zip(Some(advice.in_own_words()))).unwrap()
    };
    for own in ["--gradient_accumulation_steps 3", "Gradient Accumulation steps = 3"] {
        assert_words(&steps(own).1, &[&format!("gradient_accumulation_steps={}", 3 * steps("").0)], &[]);
    }
}

#[test]
fn a_card_of_another_size_gets_its_own_answer() {
    let larger = with_flags(ON_3060, None, Some(24));
    assert!(!larger.contradicted && larger.advice.is_empty());
    assert_words(&lead(&larger), &["with 11.2 GiB", "card of 24.0 GiB", "fits there"], &["-c "]);
    assert_words(&lead(&with_flags(ON_3060, None, Some(8))), &["card of 8.00 GiB"], &["Going by"]);
    assert_words(&lead(&with_flags(ON_3060, None, Some(12))), &["Going by"], &["card of"]);
    let vllm = "RTX 4090\nvllm serve Qwen/Qwen3-8B\nmax seq len (32768) is larger than the maximum number of tokens \
                that can be stored in KV cache (20000)";
    assert!(with_flags(vllm, None, Some(80)).fit.unwrap().fits);
}

#[test]
fn the_logs_buffers_count_for_more_than_the_estimate_unless_another_card_is_asked_for() {
    let found = explained(ON_3060);
    assert!(found.is_measured && found.fit.is_some() && !with_flags(ON_3060, None, Some(8)).is_measured);
    assert_words(&found.notes.concat(), &["Going by the buffers"], &[]);
}

#[test]
fn a_setting_that_is_not_modelled_is_named_and_gives_no_estimate() {
    let log = |command: &str| {
        let error = if command.starts_with("llama") { NO_CACHE } else { FULL_24_GIB };
        explained(&format!("RTX 4090\n{command} --model Qwen/Qwen3-8B\n{error}"))
    };
    let cases = [
        ("llama-server -ot \"exps=CPU\"", "--override-tensor", "Lower the context"),
        ("vllm serve --cpu-offload-gb 0.5", "--cpu-offload-gb", "--gpu-memory-utilization"),
        ("train.py --deepspeed zero3.json", "DeepSpeed", "train_micro_batch_size_per_gpu"),
        ("train.py --optim adafactor", "adafactor", "smaller batch"),
        ("llama-server -md small.gguf", "a draft model", "Lower the context"),
        ("llama-server --mmproj eyes.gguf", "--mmproj", "Lower the context"),
        ("trl dpo", "DPO", "smaller batch"),
        ("File \"trl/trainer/grpo_trainer.py\"", "GRPO", "smaller batch"),
    ];
    for (command, name, cure) in cases {
        let found = log(command);
        assert!(found.fit.is_none() && found.by_card.is_empty(), "{command}");
        assert_words(&found.notes.concat(), &["no estimate", name], &[]);
        assert_words(&lead(&found), &[cure], &[]);
    }
    for command in
        ["vllm serve cpu_offload_gb=0.0,", "deepspeed=None,", "step(optimizer=opt)", "--optim adamw_hf"]
    {
        assert!(log(command).fit.is_some(), "{command}");
    }
}

#[test]
fn ollamas_card_has_only_what_was_available() {
    let banner =
        "msg=\"inference compute\" library=cuda compute=8.6 total=\"12.0 GiB\" available=\"8.0 GiB\"";
    let found = explained(&format!("{banner}\nollama run qwen3:8b\n{NO_CACHE}"));
    assert_words(&found.notes.concat(), &["Only 8.00 GiB of the card's 12.0 GiB"], &[]);
    assert_eq!(found.fit.unwrap().capacity_bytes, 8 * GIB);
}

#[test]
fn weights_that_do_not_fit_get_no_cure_that_leaves_them_as_they_are() {
    let ollama = "ollama run gemma3:27b\nllama runner process has terminated: cudaMalloc failed";
    assert_words(&lead(&with_flags(ollama, None, Some(12))), &["weights alone", "num_gpu"], &["num_ctx"]);
    let vllm = |name: &str| explained(&format!("vllm serve Qwen/{name}\n{FULL_24_GIB}")).notes.concat();
    assert_words(&vllm("Qwen2.5-72B-Instruct-AWQ"), &["a smaller model"], &["quantised checkpoint"]);
    assert_words(&vllm("Qwen2.5-72B-Instruct"), &["quantised checkpoint"], &[]);
}

#[test]
fn a_full_context_is_no_memory_failure() {
    for words in ["KV cache slot for ubatch of size 512", "a memory slot for batch of size 512"] {
        assert!(!explain(&format!("decode: failed to find {words}")).0, "{words}");
    }
}
