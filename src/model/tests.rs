use serde_json::{Value, json};

use super::config::{MAX_CONFIG_BYTES, parse};
use super::*;
use crate::adapter::tests::described;
use crate::adapter::{AdapterKind, Backend};
use crate::plan::{Layout, PlanLimits};
use crate::units::GIB;
use crate::workload::{Attention, Optimizer, Pass, Workload};

fn params(model: Model) -> u64 {
    Workload::of_model(model).unwrap().graph().footprint().params.unwrap()
}

fn read(config: Value) -> Result<Model, String> {
    parse("model", config.to_string().as_bytes()).map_err(|error| error.to_string())
}

/// The counts are transformers' own; tests/fixtures/params.py makes them.
#[test]
fn parameter_counts_are_those_of_transformers() {
    let counts: Value = serde_json::from_str(include_str!("../../tests/fixtures/params.json")).unwrap();
    assert_eq!(counts["presets"].as_object().unwrap().len(), 16);
    for (preset, _) in PRESETS {
        assert_eq!(params(load(preset).unwrap()), counts["presets"][preset], "{preset}");
    }
    assert_eq!(counts["defaults"].as_object().unwrap().len(), 12);
    for (family, count) in counts["defaults"].as_object().unwrap() {
        assert_eq!(params(read(json!({"model_type": family})).unwrap()), *count, "{family}");
    }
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
    assert_eq!(read(json!({"model_type": "mistral"})).unwrap().kv_heads, Some(8));
    assert_eq!(read(json!({"model_type": "mistral", "num_key_value_heads": null})).unwrap().kv_heads, None);
    assert_eq!(read(json!({"model_type": "mistral"})).unwrap().max_seq().0, 4096);
    assert_eq!(read(json!({"model_type": "mistral", "sliding_window": null})).unwrap().max_seq().0, 131_072);
    assert_eq!(read(json!({"model_type": "qwen2", "sliding_window": 4096})).unwrap().max_seq().0, 32_768);
    assert_eq!(load("roberta-base").unwrap().max_seq().0, 512);
}

#[test]
fn a_byte_order_mark_and_utf16_change_nothing() {
    let text = r#"{"model_type": "gpt2", "n_layer": 3, "note": "é"}"#;
    let expected = parse("model", text.as_bytes()).unwrap();
    for marked in [text.to_string(), format!("\u{feff}{text}")] {
        assert_eq!(parse("model", marked.as_bytes()).unwrap(), expected);
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            assert_eq!(
                parse("model", &marked.encode_utf16().flat_map(order).collect::<Vec<_>>()).unwrap(),
                expected
            );
        }
    }
}

#[test]
fn what_is_not_modelled_or_not_valid_is_refused_by_name() {
    for (config, named) in [
        (json!({"model_type": "mixtral", "num_local_experts": 8}), "mixture of experts (mixtral)"),
        (json!({"model_type": "llama", "num_experts": 4}), "mixture of experts"),
        (json!({"model_type": "t5", "is_encoder_decoder": true}), "encoder-decoder (t5)"),
        (json!({"model_type": "gemma2"}), "architecture gemma2"),
        (json!({"model_type": "llama", "quantization_config": {}}), "quantised"),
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
    Layout::new(&workload.graph(), limits).unwrap().planned_bytes() as f64 / GIB as f64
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
    let inference = Workload { batch: 2, seq: 100, ..Workload::named("smollm2-135m").unwrap() };
    let held = inference.graph().footprint();
    assert_eq!(held.kv_cache_bytes, Some(2 * 30 * 2 * 100 * 3 * 64 * 4));
    let trained = Workload { pass: Pass::Train, ..inference }.graph().footprint();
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
    let hash = |config| read(config).unwrap().hash_of_settings();
    let tied = hash(json!({"model_type": "gpt2", "n_layer": 1}));
    assert_eq!(tied, "c0c90f61f");
    assert_eq!(hash(json!({"n_layer": 1, "model_type": "gpt2", "transformers_version": "5"})), tied);
    assert_ne!(hash(json!({"model_type": "gpt2", "n_layer": 1, "tie_word_embeddings": false})), tied);
}

#[test]
fn a_size_that_a_config_leaves_out_is_noted_and_no_preset_leaves_one_out() {
    let notes =
        read(json!({"model_type": "gpt2", "n_layers": 48, "d_model": 1600, "n_head": 12})).unwrap().notes;
    assert!(notes[0].contains("width 768 (n_embd") && notes[0].contains("depth 12 (n_layer"), "{notes:?}");
    assert!(!notes[0].contains("n_head"), "{notes:?}");
    for (name, config) in PRESETS {
        assert_eq!(parse(name, config.as_bytes()).unwrap().notes, [""; 0]);
    }
}
