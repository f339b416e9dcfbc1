//! The ops and their options.

use serde::{Deserialize, Serialize};

use super::AdamW;

/// A function of one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Function {
    Gelu,
    GeluTanh,
    Relu,
    Silu,
    Tanh,
}

/// An op on tensors of one shape, element by element.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(test, derive(strum::IntoStaticStr, strum::VariantNames))]
pub enum Map {
    /// `x` to `out`.
    Activate(Function),
    /// `d_out` and `x` to `d_x`.
    ActivateBackward(Function),
    /// `gate` and `up` to `function(gate) * up`.
    Gate(Function),
    /// `d_out`, `gate` and `up` to `d_gate` and `d_up`.
    GateBackward(Function),
    Add,
    /// No workload has this. It shows how fast memory can be moved.
    Copy,
    /// A gradient into its weight, at this rate.
    Sgd(f32),
    /// A gradient into its weight and the two moments.
    AdamW(AdamW),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Matmul {
    /// The first input is stored as `[depth, row]`.
    pub transposed_a: bool,
    /// The second input is stored as `[col, depth]`.
    pub transposed_b: bool,
    pub scale: f32,
    pub bias: bool,
    pub activation: Option<Function>,
    /// The result is multiplied by a last input, which follows the bias.
    pub gated: bool,
}

impl Matmul {
    pub const PLAIN: Self = Self {
        transposed_a: false,
        transposed_b: false,
        scale: 1.0,
        bias: false,
        activation: None,
        gated: false,
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Norm {
    /// LayerNorm, with a mean and a bias; otherwise RMSNorm.
    pub centered: bool,
    pub eps: f32,
    /// Added to every weight.
    pub weight_offset: f32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Masking {
    pub causal: bool,
    /// Of the scores.
    pub scale: f32,
}

/// Rotary positions on the first `width` elements of each head.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rotary {
    pub width: u64,
    pub base: f32,
}

/// Which row of a table each token takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lookup {
    /// Ids come from a tensor, as the whole part of each value's magnitude. Otherwise token `t` takes row
    /// `t % period * stride + offset`.
    pub given: bool,
    pub period: u64,
    pub stride: u64,
    pub offset: u64,
    pub scale: f32,
    /// Adds the sines and cosines of the position, `t % period`.
    pub sinusoidal: bool,
}

impl Lookup {
    pub const GIVEN: Self =
        Self { given: true, period: 1, stride: 1, offset: 0, scale: 1.0, sinusoidal: false };
    pub const FIRST_ROW: Self = Self { given: false, ..Self::GIVEN };
}

/// Each op has a shader, an f64 twin and a test of its name.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(test, derive(strum::IntoStaticStr, strum::VariantNames))]
pub enum Op {
    Map(Map),
    /// `a`, `b`, and perhaps `bias` and `gate`, to `out`.
    Matmul(Matmul),
    /// `scores` and `key_lengths` to `out`.
    Softmax {
        causal: bool,
    },
    /// `d_out` and `out` to `d_scores`.
    SoftmaxBackward,
    /// `q`, `k`, `v` and `key_lengths` to `out` and `stats`.
    Attention(Masking),
    /// `d_out`, `out` and `stats` to `terms`.
    AttentionTerms,
    /// `q`, `k`, `v`, `key_lengths`, `d_out` and `terms` to `d_q`, or with `keys` to `d_k` and `d_v`.
    AttentionBackward {
        masking: Masking,
        keys: bool,
    },
    /// `x`, `weight` and perhaps `bias` to `out`.
    Norm(Norm),
    /// `d_out`, `x` and `weight` to `d_x` and the terms of `d_weight`.
    NormBackward(Norm),
    /// `logits` and `labels` to `losses` and `d_logits`. Every `skip_every`th row has no loss, unless that is 0.
    CrossEntropy {
        scale: f32,
        skip_every: u64,
    },
    /// `[batch, seq, width]` to a tensor by head, or with `merge` back.
    Heads {
        merge: bool,
        rotary: Option<Rotary>,
    },
    /// `table` and perhaps `ids` to `out`.
    Embed(Lookup),
    /// `d_out` and perhaps `ids` to `d_table`.
    EmbedBackward(Lookup),
    /// Over the depth.
    Sum,
}

impl Op {
    pub fn name(self) -> &'static str {
        match self {
            Self::Map(Map::Activate(_)) => "activate",
            Self::Map(Map::ActivateBackward(_)) => "activate_backward",
            Self::Map(Map::Gate(_)) => "gate",
            Self::Map(Map::GateBackward(_)) => "gate_backward",
            Self::Map(Map::Add) => "add",
            Self::Map(Map::Copy) => "copy",
            Self::Map(Map::Sgd(_)) => "sgd",
            Self::Map(Map::AdamW(_)) => "adamw",
            Self::Matmul(Matmul { transposed_a: true, .. }) => "matmul_at_b",
            Self::Matmul(Matmul { transposed_b: true, .. }) => "matmul_a_bt",
            Self::Matmul(_) => "matmul",
            Self::Softmax { .. } => "softmax",
            Self::SoftmaxBackward => "softmax_backward",
            Self::Attention(_) => "attention",
            Self::AttentionTerms => "attention_terms",
            Self::AttentionBackward { keys: false, .. } => "attention_d_q",
            Self::AttentionBackward { keys: true, .. } => "attention_d_kv",
            Self::Norm(_) => "norm",
            Self::NormBackward(_) => "norm_backward",
            Self::CrossEntropy { .. } => "cross_entropy",
            Self::Heads { merge: false, .. } => "split_heads",
            Self::Heads { merge: true, .. } => "merge_heads",
            Self::Embed(_) => "embed",
            Self::EmbedBackward(_) => "embed_backward",
            Self::Sum => "sum",
        }
    }

    /// The FLOPs in one step of the innermost loop, for the ops that are made of matmuls.
    pub fn flops_per_step(self) -> Option<f64> {
        match self {
            Self::Matmul(_) => Some(2.0),
            Self::Attention(_) => Some(4.0),
            Self::AttentionBackward { keys, .. } => Some(if keys { 8.0 } else { 6.0 }),
            _ => None,
        }
    }

    /// Whether the outputs exist already, and are read as well as written.
    pub fn updates(self) -> bool {
        matches!(self, Self::Map(Map::Sgd(_) | Map::AdamW(_)))
    }

    /// Whether a piece may have only some of the columns.
    pub fn splits_cols(self) -> bool {
        matches!(self, Self::Matmul(_) | Self::Sum | Self::EmbedBackward(_))
    }
}
