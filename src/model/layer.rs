//! A layer: a mixer, which lets tokens see each other, and then an FFN.

use serde::{Deserialize, Serialize};

use crate::compute::ops::Function;
use crate::compute::ops::heads::Rotary;
use crate::compute::ops::route::Router;
use crate::compute::tensor::Mask;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layer {
    pub mixer: Mixer,
    pub ffn: Ffn,
    pub norms: Norms,
    /// Its output is multiplied by a learned number.
    pub is_scaled: bool,
}

/// Where a layer has its norms.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Norms {
    /// Before the mixer and before the FFN.
    Before,
    BeforeFfnOnly,
    /// Before each, and both read the layer's input.
    Parallel,
    /// Before each, and on each one's output.
    Around,
    /// Only on each one's output.
    OnOutputs,
    /// After each residual.
    After,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mixer {
    Attention(SelfAttention),
    Latent(Latent),
    DeltaNet(DeltaNet),
    Mamba(Mamba),
    /// LFM2's gated convolution over `taps` tokens.
    Convolution {
        taps: u64,
        channels: u64,
    },
    /// None at all, or any other kind, which keeps this many values for each sequence. Only a GGUF header has its weights.
    Other {
        state_values: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SelfAttention {
    pub heads: u64,
    pub kv_heads: u64,
    pub key_len: u64,
    pub value_len: u64,
    pub is_causal: bool,
    /// A token sees only those that are fewer than this many positions away.
    pub window: Option<u64>,
    pub rope: Option<Rope>,
    /// Scores are divided by the root of this. `None` means `key_len`.
    pub query_scalar: Option<f32>,
    /// With a cap, each score becomes `cap * tanh(score / cap)`.
    pub cap: Option<f32>,
    /// Each head has a learned score that takes a share of its softmax.
    pub has_sinks: bool,
    pub has_qkv_bias: bool,
    pub has_out_bias: bool,
    /// Checkpoints hold the queries', keys' and values' matrices as one.
    pub fuses_qkv: bool,
    /// Each head's queries and keys are normed.
    pub norms_keys: bool,
    /// The queries and the keys are normed before they are split into heads.
    pub norms_projections: bool,
    pub norms_values: bool,
    /// The queries' matrix also makes a gate for the output.
    pub is_gated: bool,
    pub keys_are_values: bool,
    /// The layer has no keys and values of its own, and reads those of an earlier one.
    pub shares_cache: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rope {
    /// The share of each head that is rotated.
    pub share: f64,
    /// The share of that part's pairs that really turn.
    pub turning: f64,
    pub base: f32,
}

/// DeepSeek's attention. A key's head has a plain and a rotary part.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latent {
    pub heads: u64,
    pub kv_rank: u64,
    pub q_rank: Option<u64>,
    pub plain_len: u64,
    pub rotary_len: u64,
    pub value_len: u64,
    pub rotary_base: f32,
    /// The heads of an indexer that picks the tokens to attend to, and the length of the one key that it keeps for each.
    pub index_heads: u64,
    pub index_len: u64,
}

/// Qwen3.5's gated DeltaNet, with the convolution before it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeltaNet {
    pub taps: u64,
    pub key_heads: u64,
    pub key_len: u64,
    pub value_heads: u64,
    pub value_len: u64,
}

/// Mamba 2, with the convolution before it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mamba {
    pub taps: u64,
    pub groups: u64,
    pub state_len: u64,
    pub heads: u64,
    pub head_len: u64,
}

/// A layer without an FFN has a dense one of no width.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ffn {
    Dense(Dense),
    Experts(Experts),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dense {
    pub width: u64,
    pub activation: Function,
    /// It has a third matrix.
    pub is_gated: bool,
    /// The gate and what it multiplies are clamped, as in gpt-oss. This replaces `activation`.
    pub clamps_gate: bool,
    pub has_bias: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Experts {
    pub count: u64,
    pub active: u64,
    pub each: Dense,
    pub router: Router,
    pub has_router_bias: bool,
    /// The FFN that every token goes through as well, and whether that has a gate of its own.
    pub shared: Option<Dense>,
    pub gates_shared: bool,
    /// As in Gemma 4, the router, the experts and the shared FFN each have norms of their own, and each expert has a scale.
    pub has_own_norms: bool,
    /// The width that tokens are projected to before the experts, and back from after them.
    pub latent_width: Option<u64>,
}

/// What a layer keeps from one step to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LayerCache {
    /// Keys and values, each with their length for a head and a token.
    Tokens { heads: u64, lens: [u64; 2], window: Option<u64> },
    /// One vector for each token, which all heads share.
    Latent { len: u64 },
    /// This many f32 values for each sequence, whatever its length.
    State { values: u64 },
}

impl Layer {
    pub fn attention(&self) -> Option<&SelfAttention> {
        if let Mixer::Attention(attention) = &self.mixer { Some(attention) } else { None }
    }

    pub fn cache(&self) -> LayerCache {
        match self.mixer {
            Mixer::Attention(attention) => attention.cache(),
            Mixer::Latent(latent) => {
                LayerCache::Latent { len: latent.kv_rank + latent.rotary_len + latent.index_len }
            }
            Mixer::DeltaNet(net) => {
                state(net.taps, net.channels(), [net.value_heads * net.value_len, net.key_len])
            }
            Mixer::Mamba(own) => state(own.taps, own.channels(), [own.heads * own.head_len, own.state_len]),
            Mixer::Convolution { taps, channels } => state(taps, channels, [0; 2]),
            Mixer::Other { state_values } => LayerCache::State { values: state_values },
        }
    }
}

/// The last inputs of a convolution, and a matrix.
fn state(taps: u64, channels: u64, [rows, cols]: [u64; 2]) -> LayerCache {
    LayerCache::State {
        values: taps.saturating_sub(1).saturating_mul(channels).saturating_add(rows.saturating_mul(cols)),
    }
}

impl LayerCache {
    pub fn values_per_token(self) -> u64 {
        match self {
            Self::Tokens { heads, lens: [key, value], .. } => heads * (key + value),
            Self::Latent { len } => len,
            Self::State { .. } => 0,
        }
    }
}

impl SelfAttention {
    /// The KV heads that the layer computes and keeps itself.
    pub fn own_kv_heads(&self) -> u64 {
        if self.shares_cache { 0 } else { self.kv_heads }
    }

    pub fn cache(&self) -> LayerCache {
        LayerCache::Tokens {
            heads: self.own_kv_heads(),
            lens: [self.key_len, self.value_len],
            window: self.window,
        }
    }

    pub fn mask(&self) -> Mask {
        Mask { causal: self.is_causal, window: self.window, ..Mask::NONE }
    }

    pub fn rotary(&self) -> Option<Rotary> {
        let Rope { share, turning, base } = self.rope?;
        let half = (self.key_len as f64 * share) as u64 / 2;
        Some(Rotary { width: 2 * half, pairs: (half as f64 * turning) as u64, base })
    }
}

impl Latent {
    pub fn rotary(&self) -> Rotary {
        Rotary { width: self.rotary_len, pairs: self.rotary_len / 2, base: self.rotary_base }
    }
}

impl DeltaNet {
    /// The queries, keys and values that go through the convolution.
    pub fn channels(&self) -> u64 {
        2 * self.key_heads * self.key_len + self.value_heads * self.value_len
    }
}

impl Mamba {
    /// The inputs, and the two vectors of each group, that go through the convolution.
    pub fn channels(&self) -> u64 {
        self.heads * self.head_len + 2 * self.groups * self.state_len
    }
}

impl Ffn {
    /// The one FFN, or that of each expert.
    pub fn each(&self) -> &Dense {
        let (Self::Dense(each) | Self::Experts(Experts { each, .. })) = self;
        each
    }

    pub(super) fn active_width(&self) -> f64 {
        match self {
            Self::Dense(dense) => dense.width as f64,
            Self::Experts(Experts { active, each, shared, .. }) => {
                *active as f64 * each.width as f64 + shared.map_or(0.0, |shared| shared.width as f64)
            }
        }
    }
}
