use serde_json::{Map, Value, json};

use super::config::checkpoint::Beside;
use super::config::{MAX_CONFIG_BYTES, parse, parse_beside};
use super::*;
use crate::base::units::GIB;
use crate::compute::adapter::tests::described;
use crate::compute::adapter::{AdapterKind, Backend};
use crate::compute::plan::{Layout, PlanLimits};
use crate::workload::{Attention, Optimizer, Pass, Request, Workload};

fn params(file: ModelFile) -> u64 {
    Request::of_file(file).unwrap().graph().footprint().params.unwrap()
}

fn read(config: Value) -> Result<ModelFile, String> {
    let file = parse("model", config.to_string().as_bytes());
    file.and_then(|file| Request::of_file(file.clone())?.validate_parts().map(|()| file))
        .map_err(|error| error.to_string())
}

/// The counts are transformers' own; tests/fixtures/params.py makes them.
fn counts(part: &str) -> Map<String, Value> {
    let mut all: Value = serde_json::from_str(include_str!("../../tests/fixtures/params.json")).unwrap();
    serde_json::from_value(all[part].take()).unwrap()
}

/// Names the models whose count over transformers' is further from 1 than `most`.
fn misses(counted: impl Iterator<Item = (String, f64, Value)>, most: f64) -> Vec<(String, f64)> {
    let shares = counted.map(|(name, own, theirs)| (name, own / theirs.as_f64().unwrap()));
    shares.filter(|(_, share)| (share - 1.0).abs() > most).collect()
}

fn values(file: ModelFile) -> f64 {
    assert_eq!(file.uncounted, None, "{}", file.name);
    file.model.weights().iter().map(Weight::count).sum()
}

#[test]
fn parameter_counts_are_those_of_transformers() {
    assert_eq!(counts("presets").len(), PRESETS.len());
    let (built, others): (Vec<_>, _) =
        counts("presets").into_iter().partition(|(name, _)| Request::named(name).is_ok());
    for (preset, count) in built {
        assert_eq!(params(load(&preset).unwrap()), count, "{preset}");
    }
    let others = others.into_iter().map(|(name, count)| (name.clone(), values(load(&name).unwrap()), count));
    assert_eq!(misses(others, 0.001), []);
    let families = [counts("defaults"), counts("configs")];
    assert!(Family::names().split(", ").all(|name| families.iter().any(|known| known.contains_key(name))));
    for (family, count) in counts("defaults") {
        assert_eq!(params(read(json!({"model_type": family})).unwrap()), count, "{family}");
    }
}

#[test]
fn a_family_without_default_sizes_is_exact_if_it_runs_and_otherwise_within_half_a_percent() {
    let counted = counts("configs").into_iter().map(|(family, own)| {
        let built = read(own["config"].clone());
        assert_eq!(
            built.is_err(),
            Family::named(Family::unaliased(&family)).unwrap().is_only_counted,
            "{family}"
        );
        if let Ok(file) = built {
            assert_eq!(params(file), own["params"], "{family}");
        }
        let file = parse(&family, own["config"].to_string().as_bytes()).unwrap();
        (family, values(file), own["params"].clone())
    });
    assert_eq!(misses(counted, 0.005), []);
}

#[test]
fn a_config_that_lacks_a_key_of_its_design_is_not_taken_for_a_simpler_one() {
    for (family, key) in [
        ("deepseek_v3", "kv_lora_rank"),
        ("deepseek_v3", "n_routed_experts"),
        ("qwen3_5_text", "linear_conv_kernel_dim"),
        ("gemma4_text", "sliding_window"),
    ] {
        let mut config = counts("configs")[family]["config"].take();
        config[key].take();
        let error = read(config).unwrap_err();
        assert!(error.contains("has no positive") && error.contains(key), "{error}");
    }
}

#[test]
fn towers_are_within_a_twentieth() {
    let towers =
        |(name, count): (String, _)| (name.clone(), load(&name).unwrap().towers.unwrap() as f64, count);
    assert_eq!(misses(counts("towers").into_iter().map(towers), 0.05), []);
}

fn beside(config: &Value, bytes: u64) -> ModelFile {
    let checkpoint = Some(Checkpoint { bytes, values: None });
    parse_beside("model", config.to_string().as_bytes(), Beside { checkpoint, quantisation: None }).unwrap()
}

fn llama_8b(more: Value) -> Value {
    let (_, preset) = PRESETS.iter().find(|(name, _)| *name == "llama-3.1-8b").unwrap();
    let mut config: Map<_, _> = serde_json::from_str(preset).unwrap();
    config.extend(more.as_object().unwrap().clone());
    config.into()
}

#[test]
fn a_checkpoint_confirms_a_guess_and_contradicts_a_count() {
    const BYTES: u64 = 2 * 8_030_261_248;
    let novel = llama_8b(json!({"model_type": "novel"}));
    assert!(parse("model", novel.to_string().as_bytes()).unwrap().uncounted.unwrap().contains("novel"));
    assert_eq!(
        [BYTES, BYTES / 100 * 105].map(|bytes| beside(&novel, bytes).uncounted.is_some()),
        [false, true]
    );
    assert!(
        beside(&llama_8b(json!({})), BYTES / 2 * 3).uncounted.unwrap().contains("checkpoint of 22.4 GiB")
    );
    let odd = llama_8b(json!({"model_type": "novel", "layer_types": ["compressed"]}));
    assert!(beside(&odd, BYTES).uncounted.unwrap().contains("compressed"));
    let seeing = llama_8b(json!({"vision_config": {"model_type": "novel"}}));
    assert!(parse("model", seeing.to_string().as_bytes()).unwrap().towers.is_err());
    assert_eq!(beside(&seeing, BYTES + 2000).towers, Ok(1000));
}

#[test]
fn a_quantised_checkpoint_is_sized_by_its_groups_and_by_what_it_leaves_out() {
    let bytes = |own: Value| {
        let config = llama_8b(json!({"quantization_config": own}));
        parse("model", config.to_string().as_bytes()).unwrap().stored_bytes.map(|bytes| bytes as f64)
    };
    let (attention, ffn, head) = (32.0 * 4096.0 * 10_240.0, 96.0 * 4096.0 * 14_336.0, 128_256.0 * 4096.0);
    let with = |[a, b, c]: [f64; 3]| Some(attention * a + ffn * b + head * (c + 2.0) + 2.0 * 65.0 * 4096.0);
    let fine = 0.5 + 2.5 / 32.0;
    assert_eq!(bytes(json!({"quant_method": "awq", "bits": 4, "group_size": 32})), with([fine, fine, 2.0]));
    let nvfp4 = json!({"num_bits": 4, "type": "float", "group_size": 16});
    let all_but =
        |ignore| json!({"config_groups": {"0": {"weights": nvfp4, "targets": ["Linear"]}}, "ignore": ignore});
    assert_eq!(bytes(all_but(json!(["re:.*self_attn.*", "re:.*mlp.gate$"]))), with([2.0, 0.5625, 0.5625]));
    assert_eq!(bytes(all_but(json!(["re:model.layers.[0-3].mlp.*"]))), None);
    assert_eq!(bytes(json!({"quant_method": "novel"})), None);
    let quantisation =
        Some(br#"{"quantization": {"quant_algo": "NVFP4", "exclude_modules": ["lm_head"]}}"#.into());
    let file = parse_beside(
        "model",
        llama_8b(json!({})).to_string().as_bytes(),
        Beside { checkpoint: None, quantisation },
    );
    assert_eq!(file.unwrap().stored_bytes.map(|bytes| bytes as f64), with([0.5625, 0.5625, 2.0]));
}

#[test]
fn pythons_infinity_is_read() {
    let with =
        |limit| parse("model", format!(r#"{{"model_type": "gpt2", "limit": [0.0, {limit}]}}"#).as_bytes());
    assert!(
        ["Infinity", "-Infinity", "NaN"]
            .into_iter()
            .all(|limit| with(limit).is_ok() && with(limit) == with("1"))
    );
}

#[test]
fn the_original_bert_and_gpt2_files_load() {
    let bert =
        json!({"hidden_size": 768, "num_hidden_layers": 12, "type_vocab_size": 2, "hidden_act": "gelu"});
    assert_eq!(params(read(bert).unwrap()), 109_483_778);
    let gpt2 = json!({"n_vocab": 50257, "n_ctx": 1024, "n_embd": 1024, "n_head": 16, "n_layer": 24});
    assert_eq!(params(read(gpt2).unwrap()), 354_823_168);
}

#[test]
fn a_null_key_and_an_absent_one_can_differ() {
    assert_eq!(read(json!({"model_type": "mistral"})).unwrap().model.kv_heads(), 8);
    assert_eq!(
        read(json!({"model_type": "mistral", "num_key_value_heads": null})).unwrap().model.kv_heads(),
        32
    );
    let window = |config| read(config).unwrap().model.layers[0].attention().unwrap().window;
    assert_eq!(window(json!({"model_type": "mistral"})), Some(4096));
    assert_eq!(window(json!({"model_type": "mistral", "sliding_window": null})), None);
    assert_eq!(window(json!({"model_type": "qwen2", "sliding_window": 4096})), None);
}

fn windows(request: &Request) -> String {
    request.model().attentions().map(|attention| attention.window.map_or('-', |_| 'w')).collect()
}

#[test]
fn each_family_has_its_windows_in_its_own_layers_and_more_layers_follow_the_pattern() {
    for (mut config, expected, more) in [
        (json!({"model_type": "gemma2"}), "w-w-w-w", "-w-w-"),
        (json!({"model_type": "gemma3_text"}), "wwwww-w", "wwww-"),
        (json!({"model_type": "modernbert"}), "-ww-ww-", "ww-ww"),
        (
            json!({"model_type": "qwen2", "use_sliding_window": true, "max_window_layers": 5}),
            "-----ww",
            "wwwww",
        ),
        (
            json!({"model_type": "gpt_oss", "layer_types": ["full_attention", "sliding_attention"]}),
            "-w-w-w-",
            "w-w-w",
        ),
    ] {
        config["num_hidden_layers"] = json!(7);
        let mut request = Request::of_file(read(config).unwrap()).unwrap();
        assert_eq!(windows(&request), expected);
        request.sizes.layers = Some(12);
        assert_eq!(windows(&request), expected.to_owned() + more);
    }
}

#[test]
fn rope_scaling_extends_the_context_unless_the_config_has_done_so() {
    let last = |model_type, kind, factor| {
        let rope = json!({"rope_type": kind, "factor": factor, "original_max_position_embeddings": 32_768});
        read(json!({"model_type": model_type, "max_position_embeddings": 40_960, "rope_scaling": rope}))
            .unwrap()
            .model
            .last_position
    };
    assert_eq!([last("qwen3", "yarn", 4), last("qwen3", "yarn", 1)], [131_072, 40_960]);
    assert_eq!([last("llama", "llama3", 8), last("gemma3_text", "linear", 8)], [40_960; 2]);
    assert_eq!(load("roberta-base").unwrap().model.last_position, 512);
}

#[test]
fn a_multimodal_config_gives_its_text_half_and_says_so() {
    let text = json!({"hidden_size": 2560, "intermediate_size": 10_240, "num_hidden_layers": 34});
    let model = read(
        json!({"model_type": "gemma3", "torch_dtype": "bfloat16", "text_config": text, "vision_config": {"model_type": "siglip_vision_model"}}),
    )
    .unwrap();
    assert!(model.notes[0].contains("only its text half"));
    assert_eq!(model.stored, Some(Storage::Format(Format::Bf16)));
    assert_eq!(params(model), params(load("gemma-3-4b").unwrap()));
}

/// The sizes are llama-quantize's.
#[test]
fn every_mix_of_every_model_has_llama_cpps_bytes() {
    let mut table =
        csv::Reader::from_reader(&include_bytes!("../../tests/fixtures/gguf/tensor_bytes.csv")[..]);
    let rows: Vec<(String, String, u64)> = table.deserialize().map(Result::unwrap).collect();
    assert_eq!(rows.len(), 93);
    for (preset, mix, expected) in rows {
        let weights = Some(Format::named(&mix).unwrap());
        let workload = Request { pass: Pass::Decode, weights, ..Request::named(&preset).unwrap() };
        let bytes = workload.graph().footprint().weight_bytes.unwrap();
        // Llama 3's files also hold a vector of rotary frequencies.
        assert!(bytes.abs_diff(expected) <= 256, "{preset} in {mix}: {bytes}, not {expected}");
    }
}

#[test]
fn a_byte_order_mark_and_utf16_change_nothing() {
    let text = r#"{"model_type": "gpt2", "n_layer": 3, "note": "é"}"#;
    let expected = parse("model", text.as_bytes()).unwrap();
    let marked = format!("\u{feff}{text}");
    assert_eq!(parse("model", marked.as_bytes()).unwrap(), expected);
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(parse("model", &Vec::from_iter(marked.encode_utf16().flat_map(order))).unwrap(), expected);
    }
}

#[test]
fn what_is_not_modelled_or_not_valid_is_refused_by_name() {
    for (config, named) in [
        (json!({"model_type": "novel", "num_experts": 8}), "mixture of experts (novel)"),
        (json!({"model_type": "qwen3_moe", "mlp_only_layers": [0]}), "mlp_only_layers"),
        (json!({"model_type": "llama", "num_experts": 4}), "mixture of experts"),
        (json!({"model_type": "t5", "is_encoder_decoder": true}), "encoder-decoder (t5)"),
        (json!({"model_type": "gpt2", "n_layer": 5000}), "from 1 to 4096"),
        (json!({"model_type": "mamba"}), "architecture mamba"),
        (json!({"model_type": "bert", "position_embedding_type": "relative_key"}), "relative_key"),
        (json!({"model_type": "bert", "hidden_act": "mish"}), "mish"),
        (json!({"model_type": "gpt2", "n_head": 0}), "n_head = 0"),
        (json!({"model_type": "gpt2", "n_embd": "wide"}), "whole number"),
        (
            json!({"hidden_size": 8, "num_hidden_layers": 1, "type_vocab_size": 2, "embedding_size": 4}),
            "albert",
        ),
        (json!({"name": "no model"}), "no model_type"),
        (json!([1]), "not a JSON object"),
    ] {
        let error = read(config).unwrap_err();
        assert!(error.contains(named), "{error}");
    }
    assert!(
        parse("model", &vec![b' '; MAX_CONFIG_BYTES as usize + 1])
            .unwrap_err()
            .to_string()
            .contains("too large")
    );
}

fn planned_gib(workload: &Workload) -> f64 {
    let limits = PlanLimits::new(&described("card", AdapterKind::Discrete, Backend::Vulkan), None);
    Layout::new(&workload.request().graph(), limits).unwrap().planned_bytes() as f64 / GIB as f64
}

#[test]
fn training_plans_little_more_than_pytorch_holds_and_each_saving_saves() {
    let training =
        |preset, batch, seq| Workload { batch, seq, pass: Pass::Train, ..Workload::named(preset).unwrap() };
    let gpt2 = Workload { optimizer: Optimizer::Sgd, ..training("gpt2-medium", 1, 1024) };
    assert!(planned_gib(&gpt2) <= 4.77);
    assert!(
        planned_gib(&Workload { attention: Attention::Naive, ..gpt2.clone() }) > planned_gib(&gpt2) + 1.0
    );
    let bert = training("bert-base", 32, 128);
    assert!(planned_gib(&bert) <= 1.1 * 3.63);
    assert!(planned_gib(&Workload { checkpoint: true, ..bert.clone() }) < planned_gib(&bert) - 1.5);
}

#[test]
fn the_roles_add_up_to_the_peak() {
    let inference = Request { batch: 2, seq: 100, ..Request::named("smollm2-135m").unwrap() };
    let held = inference.graph().footprint();
    assert_eq!(held.kv_cache_bytes, Some(2 * 30 * 2 * 100 * 3 * 64 * 4));
    let trained = Request { pass: Pass::Train, ..inference }.graph().footprint();
    assert_eq!((trained.kv_cache_bytes, trained.optimizer_bytes), (Some(0), Some(2 * 4 * 134_515_008)));
    for at in [held, trained] {
        let roles = [
            at.weight_bytes,
            at.gradient_bytes,
            at.optimizer_bytes,
            at.activation_bytes,
            at.kv_cache_bytes,
            at.scratch_bytes,
        ];
        assert_eq!(roles.into_iter().sum::<Option<u64>>(), at.live_bytes);
    }
}

/// Result rows are matched by this hash, so a config's hash must stay the same in every release.
#[test]
fn a_configs_hash_follows_its_settings_and_nothing_else() {
    let hash = |config| read(config).unwrap().hash.unwrap();
    let tied = hash(json!({"model_type": "gpt2", "n_layer": 1}));
    assert_eq!(tied, "c0c90f61f");
    assert_eq!(hash(json!({"n_layer": 1, "model_type": "gpt2", "transformers_version": "5"})), tied);
    assert_ne!(hash(json!({"model_type": "gpt2", "n_layer": 1, "tie_word_embeddings": false})), tied);

    let [windowed, full] = ["sliding_attention", "full_attention"];
    let gemma =
        |layer_types| hash(json!({"model_type": "gemma2", "dtype": "bfloat16", "layer_types": layer_types}));
    assert_eq!([gemma(json!(null)), gemma(json!([windowed, full]))], ["ca8c3275a"; 2]);
    assert_ne!(gemma(json!([full, windowed])), gemma(json!(null)));
    let qwen = |layers| {
        hash(json!({"model_type": "qwen2", "use_sliding_window": true, "max_window_layers": layers}))
    };
    assert_ne!(qwen(4), qwen(8));
}

#[test]
fn a_size_that_a_config_leaves_out_is_noted_and_no_preset_leaves_one_out() {
    let notes =
        read(json!({"model_type": "gpt2", "n_layers": 48, "d_model": 1600, "n_head": 12})).unwrap().notes;
    assert!(notes[0].contains("width 768 (n_embd") && notes[0].contains("depth 12 (n_layer"), "{notes:?}");
    assert!(!notes[0].contains("n_head"), "{notes:?}");
    for (name, config) in PRESETS {
        assert!(
            parse(name, config.as_bytes()).unwrap().notes.iter().all(|note| note.contains("multimodal")),
            "{name}"
        );
    }
}
