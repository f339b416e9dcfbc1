//! What the keys of a GGUF header say of its model.

use serde_json::json;

use super::header::{Header, TensorInfo, Value};
use crate::model::config::{MAX_COUNT, MAX_FILE_LAYERS};
use crate::model::{Family, Ffn, Layer, Mixer};

/// Keys of the header, less their architecture, and the keys of a config that mean the same. The first three are required.
const KEYS: [(&str, &str); 20] = [
    ("block_count", "num_hidden_layers"),
    ("context_length", "max_position_embeddings"),
    ("embedding_length", "hidden_size"),
    ("feed_forward_length", "intermediate_size"),
    ("attention.head_count_kv", "num_key_value_heads"),
    ("attention.key_length", "head_dim"),
    ("attention.q_lora_rank", "q_lora_rank"),
    ("attention.shared_kv_layers", "num_kv_shared_layers"),
    ("embedding_length_per_layer_input", "hidden_size_per_layer_input"),
    ("expert_count", "num_local_experts"),
    ("expert_used_count", "num_experts_per_tok"),
    ("expert_feed_forward_length", "moe_intermediate_size"),
    ("expert_shared_count", "n_shared_experts"),
    ("expert_shared_feed_forward_length", "shared_expert_intermediate_size"),
    ("expert_group_count", "n_group"),
    ("expert_group_used_count", "topk_group"),
    ("expert_weights_scale", "routed_scaling_factor"),
    ("leading_dense_block_count", "first_k_dense_replace"),
    ("final_logit_softcapping", "logit_cap_of_header"),
    ("rope.freq_base", "rope_theta"),
];
/// Mamba has these keys too, so they are read only for a known family.
const DELTA_NET_KEYS: [(&str, &str); 5] = [
    ("full_attention_interval", "full_attention_interval"),
    ("ssm.conv_kernel", "linear_conv_kernel_dim"),
    ("ssm.group_count", "linear_num_key_heads"),
    ("ssm.state_size", "linear_key_head_dim"),
    ("ssm.time_step_rank", "linear_num_value_heads"),
];
/// In these architectures, which have no family, one layer in so many has no window.
const FULL_EVERY: [(&str, u64); 6] =
    [("afmoe", 4), ("cohere2", 4), ("gemma3n", 5), ("laguna", 4), ("llama4", 4), ("olmo2", 4)];
/// That layer is the last of them, except in this architecture.
const FIRST_IS_FULL: &str = "laguna";
/// llama.cpp keeps Llama 4's chunks as windows of this length, unless the header's window is 0.
const LLAMA_4_CHUNK: f64 = 8192.0;
/// The `model_type` for any other architecture. Its own name may be that of a family that reads other keys.
const UNFAMILIAR: &str = "gguf";

/// The keys of one architecture.
pub struct Keys<'a> {
    pub header: &'a Header,
    pub architecture: &'a str,
}

impl Keys<'_> {
    pub fn value(&self, key: &str) -> Option<&Value> {
        self.header.values.get(&format!("{}.{key}", self.architecture))
    }

    /// A key's value, or the largest of them if it has one for each layer. Zero counts as none.
    pub fn number(&self, key: &str) -> Option<f64> {
        let largest = match self.value(key)? {
            Value::Numbers(list) => list.iter().copied().reduce(f64::max),
            Value::Number(number) => Some(*number),
            _ => None,
        };
        largest.filter(|&number| number != 0.0)
    }

    /// A key's count for one layer.
    fn at(&self, key: &str, layer: u64) -> Option<u64> {
        let number = match self.value(key)? {
            Value::Numbers(list) => list.get(layer as usize)?,
            Value::Number(number) => number,
            _ => return None,
        };
        Some(*number as u64).filter(|&count| count <= MAX_COUNT)
    }

    pub fn is_zero(&self, key: &str) -> bool {
        matches!(self.value(key), Some(Value::Number(0.0)))
    }

    pub fn tensor(&self, layer: u64, name: &str) -> Option<&TensorInfo> {
        self.header.tensor(&format!("blk.{layer}.{name}.weight"))
    }

    pub fn kv_heads(&self, layer: u64) -> u64 {
        self.at("attention.head_count_kv", layer).or(self.at("attention.head_count", layer)).unwrap_or(0)
    }

    pub fn window(&self) -> Option<f64> {
        const WINDOW: &str = "attention.sliding_window";
        match self.architecture {
            "llama4" => (!self.is_zero(WINDOW)).then_some(LLAMA_4_CHUNK),
            _ => self.number(WINDOW),
        }
    }

    pub fn family(&self) -> Option<&'static str> {
        let has_router_bias = self.header.tensors.iter().any(|tensor| tensor.name.contains(".exp_probs_b"));
        Family::of_gguf(self.architecture, self.number("expert_count").is_some(), has_router_bias)
    }

    /// The config that transformers would have for this model. An error says what the header lacks.
    pub fn config(&self) -> Result<serde_json::Value, String> {
        let (header, lacks) =
            (self.header, |key| format!("has no positive number for {}.{key}", self.architecture));
        let vocab = header.tensor("token_embd.weight").and_then(|table| table.shape.get(1));
        let heads = self.number("attention.head_count").or(self.family().is_none().then_some(1.0));
        let heads = heads.ok_or_else(|| lacks("attention.head_count"))?;
        let mut config = json!({
            "model_type": self.family().unwrap_or(UNFAMILIAR),
            "architectures": ["ForCausalLM"],
            "num_attention_heads": heads,
            "vocab_size": vocab.ok_or("has no table of embeddings")?,
            "tie_word_embeddings": header.tensor("output.weight").is_none(),
            "attention_bias": header.tensor("blk.0.attn_output.bias").is_some(),
            "use_qk_norm": self.tensor(0, "attn_q_norm").is_some(),
            "use_qkv_bias": header.tensor("blk.0.attn_q.bias").is_some(),
            "sliding_window": self.window(),
            "norm_topk_prob": true,
            "rmsnorm": true,
        });
        if let Some((key, _)) = KEYS[..3].iter().find(|(key, _)| self.number(key).is_none()) {
            return Err(lacks(key));
        }
        let of_delta_net = DELTA_NET_KEYS.into_iter().filter(|_| self.family().is_some());
        KEYS.into_iter()
            .chain(of_delta_net)
            .for_each(|(key, in_config)| config[in_config] = json!(self.number(key)));
        let ratio =
            |key, whole: Option<f64>| json!(self.number(key).zip(whole).map(|(part, whole)| part / whole));
        config["linear_value_head_dim"] = ratio("ssm.inner_size", config["linear_num_value_heads"].as_f64());
        let head = self
            .number("attention.key_length")
            .or(self.number("embedding_length").map(|hidden| hidden / heads));
        config["rope_parameters"] = json!({"partial_rotary_factor": ratio("rope.dimension_count", head)});
        if let Some(Value::Number(is_parallel)) = self.value("use_parallel_residual") {
            config["use_parallel_residual"] = json!(*is_parallel != 0.0);
        }
        // Files from before llama.cpp had latent attention lack these, and get a whole cache.
        let latent = ["key_length_mla", "kv_lora_rank", "key_length"]
            .map(|key| self.number(&format!("attention.{key}")));
        if let [Some(key_len), Some(rank), Some(cached)] = latent {
            config["kv_lora_rank"] = json!(rank);
            config["qk_rope_head_dim"] = json!(cached - rank);
            config["qk_nope_head_dim"] = json!(key_len - (cached - rank));
            config["v_head_dim"] = json!(self.number("attention.value_length_mla"));
            (config["num_key_value_heads"], config["head_dim"]) = (json!(null), json!(null));
        }
        config["layer_types"] = json!(self.layer_types());
        Ok(config)
    }

    /// Which layers have the window, unless the family knows.
    pub fn layer_types(&self) -> Option<Vec<&str>> {
        const PATTERN: &str = "attention.sliding_window_pattern";
        let usual = FULL_EVERY.iter().find(|(name, _)| *name == self.architecture).map(|&(_, every)| every);
        let shift = u64::from(self.architecture != FIRST_IS_FULL);
        let kind = |layer: u64| {
            let is_windowed = match self.value(PATTERN) {
                Some(Value::Numbers(_)) => self.at(PATTERN, layer) > Some(0),
                _ => !(layer + shift).is_multiple_of(self.at(PATTERN, 0).or(usual)?),
            };
            Some(if is_windowed { "sliding_attention" } else { "full_attention" })
        };
        (0..self.at("block_count", 0)?.min(MAX_FILE_LAYERS)).map(kind).collect()
    }

    /// Gives a layer what the header says of that one alone.
    pub fn refine(&self, number: u64, layer: &mut Layer) {
        let (at, tensor) = (|key: &str| self.at(key, number), |name| self.tensor(number, name));
        if let (Ffn::Dense(dense), Some(Value::Numbers(_))) =
            (&mut layer.ffn, self.value("feed_forward_length"))
        {
            dense.width = at("feed_forward_length").unwrap_or(0).max(1);
        }
        if let Some(state_values) = self.state(number).filter(|_| !matches!(layer.mixer, Mixer::DeltaNet(_)))
        {
            layer.mixer = Mixer::Other { state_values };
        }
        let Mixer::Attention(attention) = &mut layer.mixer else { return };
        let length = |key: &str| {
            let windowed = attention.window.and(at(&format!("attention.{key}_length_swa")));
            windowed
                .or(at(&format!("attention.{key}_length")))
                .filter(|&length| length > 0)
                .unwrap_or(attention.key_len)
        };
        (attention.key_len, attention.value_len) = (length("key"), length("value"));
        attention.heads = at("attention.head_count").unwrap_or(0);
        attention.kv_heads = self.kv_heads(number);
        attention.keys_are_values = tensor("attn_k").is_some() && tensor("attn_v").is_none();
        if attention.heads.min(attention.kv_heads) == 0 {
            layer.mixer = Mixer::Other { state_values: 0 };
        }
    }

    /// The values that llama.cpp keeps for each sequence in a recurrent layer: its last inputs, and its state.
    fn state(&self, layer: u64) -> Option<u64> {
        let (at, tensor) = (|key| self.at(key, layer), |name| self.tensor(layer, name));
        let [inputs, state] = if let Some(convolution) = tensor("ssm_conv1d") {
            let inputs = (convolution.shape[0] - 1) * convolution.shape.get(1)?;
            [inputs, at("ssm.inner_size")? * at("ssm.state_size")?]
        } else if tensor("ssm_conv1d_q").is_some() {
            let (head, taps) = (at("kda.head_dim")?, at("ssm.conv_kernel").unwrap_or(4));
            let width = at("attention.head_count")? * head;
            [3 * taps.saturating_sub(1), head].map(|rows| rows.saturating_mul(width))
        } else if tensor("shortconv.conv").is_some() {
            [at("embedding_length")? * at("shortconv.l_cache")?.saturating_sub(1), 0]
        } else {
            let width = tensor("time_mix_key").and(at("embedding_length"))?;
            [at("token_shift_count").unwrap_or(2), at("wkv.head_size")?].map(|rows| rows * width)
        };
        Some(inputs.saturating_add(state))
    }
}
