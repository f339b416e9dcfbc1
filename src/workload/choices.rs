//! The settings of a workload that are one of a few words.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::compute::ops::Function;
use crate::model::{DeltaNet, Dense, Latent, Mixer, SelfAttention};

/// The computation that a [`Workload`](crate::Workload) runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ValueEnum, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Block {
    /// Nothing: fills and checks bytes, to give the adapter's usable memory
    Memory,
    /// The activation on batch x seq x ffn values, into a second tensor
    Gelu,
    /// From hidden to ffn wide, the activation, and back, with biases
    Ffn,
    /// softmax(q kT / sqrt(d)) v, with no projections
    Attention,
    /// Transformer layers: norms, projections, attention, an FFN and residuals
    Layer,
    /// A whole model, from [`Workload::named`](crate::Workload::named)
    #[value(skip)]
    Model,
}

/// What a step does.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ValueEnum, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Pass {
    /// The forward pass
    #[default]
    Infer,
    /// Forward, backward, and the optimizer's update
    Train,
    /// One new token for each sequence, against a KV cache
    Decode,
    /// The last chunk of one sequence, against the same cache
    Prefill,
}

/// How training updates the weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ValueEnum, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Optimizer {
    /// Without momentum, and so without state
    Sgd,
    /// With two moments for each weight
    Adamw,
}

/// The activation of the `gelu` block, and of the FFN in the other workloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ValueEnum, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Activation {
    /// Exact GELU
    Gelu,
    /// GELU's tanh approximation, as in GPT-2
    GeluTanh,
    /// max(x, 0)
    Relu,
    /// A SiLU gate with a third matrix, as in Llama (not for gelu)
    Swiglu,
}

impl Activation {
    pub(crate) fn function(self) -> Function {
        match self {
            Self::Gelu => Function::Gelu,
            Self::GeluTanh => Function::GeluTanh,
            Self::Relu => Function::Relu,
            Self::Swiglu => Function::Silu,
        }
    }

    pub(crate) fn of(ffn: &Dense) -> Option<Self> {
        let is_its = |activation: &Self| {
            activation.function() == ffn.activation && (ffn.is_gated || *activation != Self::Swiglu)
        };
        Self::value_variants().iter().copied().find(is_its)
    }
}

/// How attention is computed.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ValueEnum,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Attention {
    /// Stores the scores and their softmax; also spelled eager
    #[value(alias = "eager")]
    Naive,
    /// Online softmax, in memory linear in the sequence; also spelled sdpa
    #[value(alias = "sdpa")]
    Fused,
    /// For blocks: all heads share one narrow cache, as in DeepSeek
    Latent,
    /// For blocks: a state of fixed size in place of a cache, as in Qwen3.5's gated DeltaNet
    Delta,
}

impl Attention {
    /// Whether it is another design, and not another way to compute the same attention.
    pub(crate) fn is_a_mixer(self) -> bool {
        matches!(self, Self::Latent | Self::Delta)
    }

    /// What a block has in place of `plain`. Heads are rounded up to a multiple of 8. A latent has DeepSeek's proportions to a
    /// head, up to DeepSeek's size.
    pub(super) fn mixer(self, plain: &SelfAttention) -> Mixer {
        let (heads, len) = (plain.heads, plain.key_len.max(1).next_multiple_of(8));
        match self {
            Self::Naive | Self::Fused => Mixer::Attention(*plain),
            Self::Latent => Mixer::Latent(Latent {
                heads,
                kv_rank: (4 * len).min(512),
                q_rank: None,
                plain_len: len,
                rotary_len: (len / 2).next_multiple_of(32).min(64),
                value_len: len,
                rotary_base: 10_000.0,
                index_heads: 0,
                index_len: 0,
            }),
            Self::Delta => Mixer::DeltaNet(DeltaNet {
                taps: 4,
                key_heads: plain.kv_heads,
                key_len: len,
                value_heads: heads,
                value_len: len,
            }),
        }
    }
}
