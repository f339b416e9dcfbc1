//! Models as data. A name or a `config.json` becomes a `Model`, from which one shared builder makes the
//! graph.

mod config;
#[cfg(feature = "hub")]
mod download;
mod family;
mod hub;
mod network;
mod source;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

#[cfg(test)]
pub use config::parse as parse_config;
pub use family::{Family, SoftmaxPrecision, TorchBehaviour};
pub use network::{Network, StepShape};
pub use source::{BLOCKS, PRESETS, from_path, load};

use crate::ops::Function;
use crate::tensor::Mask;
use crate::text::fingerprint;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PositionKind {
    Learned,
    Sinusoidal,
    Rotary,
}

/// The settings that models/families.json fixes, or reads from a config. The default is a GPT-2 layer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Model {
    /// The model's name in results: a preset, a hub id, or a file's name without its folder.
    pub name: String,
    pub family: String,
    /// A hash of the settings. It is set for a config from a file, because a file's name does not identify
    /// it.
    pub config_hash: Option<String>,
    /// Notes for the user on what was assumed in finding and reading the config.
    pub notes: Vec<String>,

    pub hidden: u64,
    pub layers: u64,
    pub heads: u64,
    /// `None` means one KV head for each query head.
    pub kv_heads: Option<u64>,
    /// `None` means `hidden` divided by `heads`.
    pub head_dim: Option<u64>,
    /// `None` means four times `hidden`.
    pub ffn: Option<u64>,
    pub activation: Function,
    /// The FFN has a third matrix.
    pub gated: bool,
    pub qkv_bias: bool,
    pub out_bias: bool,
    pub ffn_bias: bool,

    pub rms_norm: bool,
    pub eps: f32,
    pub norm_weight_offset: f32,
    /// Norms come before attention and the FFN, not after their residuals.
    pub pre_norm: bool,
    /// Attention and the FFN both read the layer's input.
    pub parallel: bool,
    /// Each head's queries and keys are normed.
    pub qk_norm: bool,
    pub embedding_norm: bool,
    /// A pre-norm model has one more norm after its last layer, unless this is set.
    pub no_final_norm: bool,

    pub vocab: u64,
    pub token_types: u64,
    /// The width of the embeddings, if it is not `hidden`. They are then projected in and out.
    pub embedding_width: Option<u64>,
    /// Whether the embeddings are multiplied by the square root of `hidden`.
    pub scales_embeddings: bool,
    pub position_kind: PositionKind,
    pub positions: u64,
    /// The row of the position table that holds the first position.
    pub position_offset: u64,
    /// Rows of the position table that `positions` does not count.
    pub extra_positions: u64,
    pub frozen_positions: bool,
    pub rotary_share: f64,
    pub rotary_base: f32,
    /// Whether the config scales its rotary angles. Scaling changes neither the memory nor the work, so
    /// vramceil does not apply it.
    pub scales_rotary: bool,
    /// Whether each token sees only itself and earlier ones. `None` means that it does, unless the model has
    /// a `classifier`.
    pub causal: Option<bool>,
    pub window: Option<u64>,
    pub uses_window: bool,

    /// The dropout rates affect only the estimate of PyTorch's memory. The benchmark has no dropout.
    pub attention_dropout: f32,
    pub residual_dropout: f32,
    pub embedding_dropout: f32,
    /// Whether transformers writes the activation in Python, as several operators.
    pub composed_activation: bool,
    /// Whether transformers builds a KV cache, which it then does even in training.
    pub caches: bool,

    /// This is set for an encoder, which classifies its first token through a layer with this activation.
    /// With `None`, the model is a causal decoder with a language-model head.
    pub classifier: Option<Function>,
    pub labels: u64,
    pub tied: bool,
    pub head_bias: bool,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            name: String::new(),
            family: String::new(),
            config_hash: None,
            notes: Vec::new(),
            hidden: 768,
            layers: 1,
            heads: 12,
            kv_heads: None,
            head_dim: None,
            ffn: None,
            activation: Function::Gelu,
            gated: false,
            qkv_bias: true,
            out_bias: true,
            ffn_bias: true,
            rms_norm: false,
            eps: 1e-5,
            norm_weight_offset: 0.0,
            pre_norm: true,
            parallel: false,
            qk_norm: false,
            embedding_norm: false,
            no_final_norm: false,
            vocab: 1,
            token_types: 0,
            embedding_width: None,
            scales_embeddings: false,
            position_kind: PositionKind::Learned,
            positions: 1,
            position_offset: 0,
            extra_positions: 0,
            frozen_positions: false,
            rotary_share: 1.0,
            rotary_base: 10_000.0,
            scales_rotary: false,
            causal: None,
            window: None,
            uses_window: true,
            attention_dropout: 0.0,
            residual_dropout: 0.0,
            embedding_dropout: 0.0,
            composed_activation: false,
            caches: true,
            classifier: None,
            labels: 2,
            tied: true,
            head_bias: false,
        }
    }
}

/// What may differ from one layer of a model to the next.
#[derive(Clone, Copy)]
pub struct Layer {
    pub mask: Mask,
}

impl Model {
    pub fn kv_head_count(&self) -> u64 {
        self.kv_heads.unwrap_or(self.heads)
    }

    pub fn head_size(&self) -> u64 {
        self.head_dim.unwrap_or(self.hidden / self.heads.max(1))
    }

    pub fn ffn_width(&self) -> u64 {
        self.ffn.unwrap_or(4 * self.hidden)
    }

    pub fn is_causal(&self) -> bool {
        self.causal.unwrap_or(self.classifier.is_none())
    }

    /// Describes each layer, in order.
    pub fn layer_list(&self) -> impl Iterator<Item = Layer> + use<> {
        std::iter::repeat_n(
            Layer { mask: Mask { causal: self.is_causal(), ..Mask::NONE } },
            self.layers as usize,
        )
    }

    /// Hashes only the settings that differ from their defaults, so that adding a setting changes no existing
    /// hash.
    fn hash_of_settings(&self) -> String {
        let unnamed = Self { name: String::new(), config_hash: None, notes: Vec::new(), ..self.clone() };
        let [own, default] = [unnamed, Self::default()].map(|model| serde_json::json!(model));
        let changed = own.as_object().into_iter().flatten().filter(|&(name, value)| default[name] != *value);
        let mut settings: Vec<_> = changed.map(|(name, value)| format!("{name}={value};")).collect();
        settings.sort();
        // The letter keeps a spreadsheet from reading the digits as a number.
        format!("c{:08x}", fingerprint(settings) as u32)
    }

    pub fn last_position(&self) -> u64 {
        (self.positions + self.extra_positions).saturating_sub(self.position_offset)
    }

    /// The longest sequence that can be measured, and a description of what limits it.
    pub fn max_seq(&self) -> (u64, &'static str) {
        let positions = self.last_position();
        match self.window.filter(|&window| self.uses_window && window < positions) {
            Some(window) => (window, "its sliding window, beyond which attention is not modelled"),
            None => (positions, "its last position"),
        }
    }
}
