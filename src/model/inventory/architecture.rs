//! Reads the sizes of a decoder that is in none of the families.

use serde_json::Value;

use crate::model::config::{EXPERT_KEYS, MAX_COUNT};
use crate::model::{Model, PositionKind};
use crate::ops::Function;
use crate::text::abridged;

/// The values of `model_type` whose tensors and caches were checked against llama.cpp's.
const CHECKED: [&str; 5] = ["deepseek_v2", "deepseek_v3", "gemma4_text", "qwen3_5_text", "qwen3_5_moe_text"];
const KV_HEAD_KEYS: [&str; 2] = ["num_key_value_heads", "multi_query_group_num"];

/// The sizes of the parts that the benchmark has no kernels for. A size is 0 if the model lacks its part.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Architecture {
    /// With experts, this many of the first layers have one FFN, which is `dense_ffn` wide.
    pub dense_layers: u64,
    pub dense_ffn: u64,
    /// The width of the FFN that every token goes through beside its experts.
    pub shared_ffn: u64,

    /// DeepSeek's latent attention. A key's head has a plain and a rotary part.
    pub kv_rank: u64,
    pub q_rank: u64,
    pub plain_head: u64,
    pub rotary_head: u64,
    /// The size of a value's head, in latent attention or in DeltaNet.
    pub value_head: u64,

    /// Which layers are Qwen3.5's gated DeltaNet. The list repeats.
    pub recurrent_layers: Vec<bool>,
    pub taps: u64,
    pub key_heads: u64,
    pub key_head: u64,
    pub value_heads: u64,
    /// The queries' matrix also makes a gate for attention's output.
    pub gates_attention: bool,

    /// In Gemma 4, the layers without a window have heads of their own size.
    pub global_head: u64,
    pub global_kv_heads: u64,
    pub global_keys_are_values: bool,
    /// This many of the last layers use the caches of earlier ones.
    pub layers_sharing_caches: u64,
    pub doubles_sharing_ffns: bool,
    /// Each layer has a table of embeddings of this width.
    pub layer_embedding_width: u64,
}

impl Architecture {
    pub fn is_recurrent(&self, layer: u64) -> bool {
        self.recurrent_layers.iter().cycle().nth(layer as usize) == Some(&true)
    }
}

/// The first of `keys` that is a count in range.
fn count(config: &Value, keys: &[&str]) -> Option<u64> {
    keys.iter().filter_map(|&key| config[key].as_u64()).find(|count| (1..=MAX_COUNT).contains(count))
}

pub fn is_decoder(config: &Value, model_type: &str) -> bool {
    let class = config["architectures"][0].as_str().unwrap_or_default();
    let generates = class.ends_with("ForCausalLM") || class.ends_with("LMHeadModel");
    (generates || CHECKED.contains(&model_type) || count(config, &KV_HEAD_KEYS).is_some())
        && config["is_encoder_decoder"] != true
}

/// The error names a size that the config lacks, or that is out of range.
pub fn other_decoder(name: &str, config: &Value, model_type: &str) -> Result<Model, String> {
    let is_size = |key: &str| {
        ["_size", "_dim", "_rank", "_heads", "_layers", "_experts"].iter().any(|end| key.ends_with(end))
    };
    let mut entries = config.as_object().into_iter().flatten();
    if let Some((key, value)) =
        entries.find(|(key, value)| is_size(key) && value.as_f64() > Some(MAX_COUNT as f64))
    {
        return Err(format!("has {} = {value}", abridged(key)));
    }
    let required = |keys: &[&str]| count(config, keys).ok_or(format!("has no positive {}", keys[0]));
    let model_type = match model_type {
        "gemma4" | "qwen3_5" | "qwen3_5_moe" => &format!("{model_type}_text"),
        other => other,
    };
    let is_gemma = model_type == "gemma4_text";
    let hidden = required(&["hidden_size", "n_embd", "d_model"])?;
    let heads = required(&["num_attention_heads", "n_head", "n_heads"])?;
    let experts = count(config, &EXPERT_KEYS).filter(|&experts| experts > 1);
    let (dense_ffn, expert_ffn) =
        (count(config, &["intermediate_size", "ffn_hidden_size"]), count(config, &["moe_intermediate_size"]));
    let kv_heads = count(config, &KV_HEAD_KEYS).or((config["multi_query"] == true).then_some(1));
    let kinds = || config["layer_types"].as_array().into_iter().flatten();
    let activation = config["hidden_act"].as_str().or(config["hidden_activation"].as_str());
    let model = Model {
        name: name.into(),
        family: model_type.into(),
        layers: required(&["num_hidden_layers", "n_layer", "n_layers", "num_layers"])?,
        vocab: required(&["vocab_size", "padded_vocab_size"])?,
        head_dim: Some(count(config, &["head_dim"]).unwrap_or(hidden.div_ceil(heads))),
        ffn: experts.and(expert_ffn).or(dense_ffn),
        gated: CHECKED.contains(&model_type)
            || activation == Some("silu")
            || config["rms_norm_eps"].is_number()
            || config["rmsnorm"] == true,
        active_experts: count(config, &["num_experts_per_tok", "top_k_experts"]).unwrap_or(2),
        positions: count(config, &["max_position_embeddings", "n_positions", "seq_length", "max_seq_len"])
            .unwrap_or(MAX_COUNT),
        window: count(config, &["sliding_window"]).filter(|_| is_gemma || kinds().count() > 0),
        windowed_layers: kinds().map(|kind| kind == "sliding_attention").collect(),
        full_every: Some(6),
        tied: config["tie_word_embeddings"].as_bool().unwrap_or(is_gemma),
        qk_norm: is_gemma || model_type.starts_with("qwen3"),
        branch_norms: is_gemma,
        position_kind: PositionKind::Rotary,
        activation: Function::Gelu,
        rms_norm: true,
        qkv_bias: false,
        out_bias: false,
        ffn_bias: false,
        hidden,
        heads,
        kv_heads,
        experts,
        ..Model::default()
    };
    let guess = format!(
        "{name} has an architecture that is not known here. It is counted as a Llama of its sizes, with its \
         experts and windows, and any other part of it is left out. A GGUF file of it gives the exact weights"
    );
    let notes = Vec::from_iter((!CHECKED.contains(&model_type)).then_some(guess));
    Ok(Model { architecture: architecture(config, &model), notes, ..model })
}

fn architecture(config: &Value, model: &Model) -> Architecture {
    let size = |key| count(config, &[key]).unwrap_or(0);
    let is_gemma = model.family == "gemma4_text";
    let recurrent_layers = match (config["layer_types"].as_array(), size("linear_num_value_heads")) {
        (_, 0) => Vec::new(),
        (Some(kinds), _) => kinds.iter().map(|kind| kind == "linear_attention").collect(),
        (None, _) => {
            let every = count(config, &["full_attention_interval"]).unwrap_or(4).min(model.layers + 1);
            (1..=every).map(|place| place < every).collect()
        }
    };
    // transformers writes the sizes of Gemma 4's global layers once for each of them.
    let global = config["per_layer_config"].as_object().and_then(|layers| layers.values().next());
    let of_global = |key, own_key| count(config, &[key]).or_else(|| count(global?, &[own_key]));
    let global_keys_are_values = config["attention_k_eq_v"] == true;
    let shared_ffn = match is_gemma {
        true => size("intermediate_size"),
        false => size("shared_expert_intermediate_size").max(size("n_shared_experts") * model.ffn_width()),
    };
    Architecture {
        dense_layers: size("first_k_dense_replace"),
        dense_ffn: if size("first_k_dense_replace") > 0 { size("intermediate_size") } else { 0 },
        shared_ffn: model.experts.map_or(0, |_| shared_ffn),
        kv_rank: size("kv_lora_rank"),
        q_rank: size("q_lora_rank"),
        plain_head: size("qk_nope_head_dim"),
        rotary_head: size("qk_rope_head_dim"),
        value_head: size("v_head_dim").max(size("linear_value_head_dim")),
        gates_attention: !recurrent_layers.is_empty() && model.family.starts_with("qwen3"),
        recurrent_layers,
        taps: size("linear_conv_kernel_dim"),
        key_heads: size("linear_num_key_heads"),
        key_head: size("linear_key_head_dim"),
        value_heads: size("linear_num_value_heads"),
        global_head: if is_gemma { of_global("global_head_dim", "head_dim").unwrap_or(512) } else { 0 },
        global_kv_heads: of_global("num_global_key_value_heads", "num_key_value_heads")
            .filter(|_| global_keys_are_values)
            .unwrap_or(model.kv_head_count()),
        global_keys_are_values,
        layers_sharing_caches: size("num_kv_shared_layers"),
        doubles_sharing_ffns: config["use_double_wide_mlp"] == true,
        layer_embedding_width: size("hidden_size_per_layer_input"),
    }
}
