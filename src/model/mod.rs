//! Models as data. A name, a `config.json` or a GGUF header becomes a `Model`, from which one shared builder makes the
//! graph.

mod config;
#[cfg(feature = "hub")]
mod download;
mod family;
mod gguf;
mod hub;
mod inventory;
mod network;
mod source;
mod storage;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use config::MAX_COUNT;
#[cfg(test)]
pub use config::parse as parse_config;
pub use family::{Family, SoftmaxPrecision, TorchBehaviour};
pub use inventory::{Architecture, Inventory, LayerCache, StoredTensor};
pub use network::{CacheShape, Network, StepShape, Tokens};
pub use source::{BLOCKS, PRESETS, from_path, is_built_in, load};
pub use storage::{Storage, Weights};

use crate::ops::Function;
use crate::ops::heads::Rotary;
use crate::tensor::{Dtype, Mask};
use crate::text::fingerprint;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PositionKind {
    Learned,
    Sinusoidal,
    Rotary,
}

/// What an encoder classifies: its first token, or the mean of all.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pooling {
    Cls,
    Mean,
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
    /// How the model's checkpoint stores its matrices, if that is known.
    pub stored: Option<Storage>,
    /// How many parameters a GGUF header lists.
    pub listed_params: Option<u64>,

    // Only estimates use the next four fields, so neither a worker nor the hash sees them.
    /// The tensors and caches that a GGUF header lists.
    #[serde(skip)]
    pub listed: Option<Arc<Inventory>>,
    /// The config's own dtype.
    #[serde(skip)]
    pub published_dtype: Option<Dtype>,
    /// Why the benchmark cannot run the model, if only its sizes are known.
    #[serde(skip)]
    pub refusal: Option<String>,
    #[serde(skip)]
    pub architecture: Architecture,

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
    /// The gate and what it multiplies are clamped, as in gpt-oss. This replaces `activation`.
    pub clamps_gate: bool,

    /// How many FFNs each layer has for its router to choose from.
    pub experts: Option<u64>,
    pub active_experts: u64,
    /// Whether the shares of a token's experts add up to one.
    pub normalises_routing: bool,
    pub router_bias: bool,

    /// Scores are divided by the root of this. `None` means the head size.
    pub query_scalar: Option<f32>,
    /// With a cap, each value becomes `cap * tanh(value / cap)`.
    pub score_cap: Option<f32>,
    pub logit_cap: Option<f32>,
    /// Each head has a learned score that takes a share of its softmax.
    pub sinks: bool,

    pub rms_norm: bool,
    pub eps: f32,
    pub norm_weight_offset: f32,
    /// Whether LayerNorm has a bias. RMSNorm never has one.
    pub norm_bias: bool,
    /// The outputs of attention and of the FFN are normed too.
    pub branch_norms: bool,
    /// The first layer's attention has no norm before it.
    pub no_first_norm: bool,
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
    /// The base in layers with a window, if they have their own.
    pub local_rotary_base: Option<f32>,
    /// Whether the config scales its rotary angles. Scaling changes neither the memory nor the work, so
    /// vramceil does not apply it.
    pub scales_rotary: bool,
    /// How many positions that scaling is meant for.
    pub scaled_positions: u64,
    /// Whether each token sees only itself and earlier ones. `None` means that it does, unless the model has
    /// a `classifier`.
    pub causal: Option<bool>,
    /// In a layer with a window, a token sees only those that are fewer than this many positions away.
    pub window: Option<u64>,
    pub uses_window: bool,
    /// Which layers have the window, if the config lists them. Otherwise the next three fields decide.
    pub windowed_layers: Vec<bool>,
    /// This many of the first layers have no window.
    pub full_layers: u64,
    /// In each run of this many layers, one has no window. That is the last, unless `first_is_full` is set.
    pub full_every: Option<u64>,
    pub first_is_full: bool,

    /// The dropout rates affect only the estimate of PyTorch's memory. The benchmark has no dropout.
    pub attention_dropout: f32,
    pub residual_dropout: f32,
    pub embedding_dropout: f32,
    /// Whether transformers writes the activation in Python, as several operators.
    pub composed_activation: bool,
    /// Whether transformers builds a KV cache, which it then does even in training.
    pub caches: bool,

    /// This is set for an encoder, which classifies its pooled tokens through a layer with this activation.
    /// With `None`, the model is a causal decoder with a language-model head.
    pub classifier: Option<Function>,
    pub pooling: Pooling,
    pub pooler_bias: bool,
    pub pooler_norm: bool,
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
            stored: None,
            listed_params: None,
            listed: None,
            published_dtype: None,
            refusal: None,
            architecture: Architecture::default(),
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
            clamps_gate: false,
            experts: None,
            active_experts: 2,
            normalises_routing: true,
            router_bias: false,
            query_scalar: None,
            score_cap: None,
            logit_cap: None,
            sinks: false,
            rms_norm: false,
            eps: 1e-5,
            norm_weight_offset: 0.0,
            norm_bias: true,
            branch_norms: false,
            no_first_norm: false,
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
            local_rotary_base: None,
            scales_rotary: false,
            scaled_positions: 0,
            causal: None,
            window: None,
            uses_window: true,
            windowed_layers: Vec::new(),
            full_layers: 0,
            full_every: None,
            first_is_full: false,
            attention_dropout: 0.0,
            residual_dropout: 0.0,
            embedding_dropout: 0.0,
            composed_activation: false,
            caches: true,
            classifier: None,
            pooling: Pooling::Cls,
            pooler_bias: true,
            pooler_norm: false,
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
    pub rotary: Option<Rotary>,
    /// Whether a pre-norm layer's attention has its norm.
    pub norms_input: bool,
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

    /// Whether a GGUF file of the model has its types without anyone choosing a mix.
    pub fn has_gguf_types(&self) -> bool {
        self.listed_params.is_some() || self.stored == Some(Storage::Mxfp4Experts)
    }

    pub fn is_causal(&self) -> bool {
        self.causal.unwrap_or(self.classifier.is_none())
    }

    /// Describes each layer, in order.
    pub fn layer_list(&self) -> impl Iterator<Item = Layer> {
        (0..self.layers).map(|number| self.layer(number))
    }

    pub fn layer(&self, number: u64) -> Layer {
        let is_windowed = match self.windowed_layers.len() {
            0 => {
                let is_full = |every| (number + u64::from(!self.first_is_full)).is_multiple_of(every);
                number >= self.full_layers && !self.full_every.is_some_and(is_full)
            }
            listed => self.windowed_layers[number as usize % listed],
        };
        let window = self.window.filter(|_| self.uses_window && is_windowed);
        Layer {
            mask: Mask { causal: self.is_causal(), window, ..Mask::NONE },
            rotary: (self.position_kind == PositionKind::Rotary).then(|| Rotary {
                width: (self.head_size() as f64 * self.rotary_share) as u64 / 2 * 2,
                base: self.local_rotary_base.filter(|_| is_windowed).unwrap_or(self.rotary_base),
            }),
            norms_input: number > 0 || !self.no_first_norm,
        }
    }

    /// Gives the model another window. If none of its layers had one, all get it.
    pub fn with_window(self, window: u64) -> Self {
        let had_one = self.layer_list().any(|layer| layer.mask.window.is_some());
        let windowed_layers = if had_one { self.windowed_layers } else { vec![true] };
        Self { window: Some(window), uses_window: true, windowed_layers, ..self }
    }

    /// Hashes only the settings that differ from their defaults, so that adding a setting changes no existing
    /// hash. For the same reason it leaves out what a config can say beyond its hashed settings.
    fn hash_of_settings(&self) -> String {
        let unnamed = Self {
            name: String::new(),
            config_hash: None,
            notes: Vec::new(),
            stored: self.stored.clone().filter(|_| self.listed_params.is_some()),
            scaled_positions: 0,
            windowed_layers: Vec::new(),
            full_layers: 0,
            ..self.clone()
        };
        let [own, default] = [unnamed, Self::default()].map(|model| serde_json::json!(model));
        let changed = own.as_object().into_iter().flatten().filter(|&(name, value)| default[name] != *value);
        let mut settings: Vec<_> = changed.map(|(name, value)| format!("{name}={value};")).collect();
        settings.sort();
        // The letter keeps a spreadsheet from reading the digits as a number.
        format!("c{:08x}", fingerprint(settings) as u32)
    }

    /// The longest sequence that the model takes.
    pub fn last_position(&self) -> u64 {
        (self.positions + self.extra_positions)
            .saturating_sub(self.position_offset)
            .max(self.scaled_positions)
    }
}
