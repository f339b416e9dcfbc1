//! What to measure: a block and its shape.

mod blocks;
mod growth;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub use growth::{Axis, Growth};

use crate::Error;
use crate::units::MIB;

/// The largest length of any dimension. Shaders index with 32 bits.
pub const MAX_LENGTH: u64 = i32::MAX as u64;
/// The widest head that fused attention handles.
const MAX_FUSED_HEAD: u64 = 256;

/// The computation that a [`Workload`] runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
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
}

/// The activation of the `gelu` and `ffn` blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Activation {
    /// Exact GELU
    Gelu,
    /// GELU's tanh approximation, as in GPT-2
    GeluTanh,
    /// max(x, 0)
    Relu,
    /// A SiLU gate with a third matrix, as in Llama (ffn only)
    Swiglu,
}

/// How attention is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Attention {
    /// Stores the scores and their softmax; also spelled eager
    #[value(alias = "eager")]
    Naive,
    /// Online softmax, in memory linear in the sequence; also spelled sdpa
    #[value(alias = "sdpa")]
    Fused,
}

/// A block at one shape. Each block ignores the fields that it has no use for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Workload {
    /// What is computed.
    pub block: Block,
    /// Sequences in a step.
    pub batch: u64,
    /// Tokens in a sequence.
    pub seq: u64,
    /// The model's width.
    pub hidden: u64,
    /// The FFN's inner width.
    pub ffn: u64,
    /// Query heads, which must divide `hidden`.
    pub heads: u64,
    /// Key and value heads, which must divide `heads`. `None` is one for each query head.
    pub kv_heads: Option<u64>,
    /// The activation of `gelu` and `ffn`.
    pub activation: Activation,
    /// Whether attention stores its scores.
    pub attention: Attention,
    /// Whether each token sees only itself and earlier ones.
    pub causal: bool,
    /// The size of `memory`.
    pub bytes: u64,
}

impl Workload {
    /// The block at BERT-base's widths, on one sequence of 512 tokens.
    pub fn new(block: Block) -> Self {
        Self {
            block,
            batch: 1,
            seq: 512,
            hidden: 768,
            ffn: 3072,
            heads: 12,
            kv_heads: None,
            activation: Activation::Gelu,
            attention: Attention::Fused,
            causal: false,
            bytes: 256 * MIB,
        }
    }

    /// The useful floating-point operations of a step, for the blocks that are rated by them.
    pub fn flops(&self) -> Option<u128> {
        let per_token = match self.block {
            Block::Memory | Block::Gelu => return None,
            Block::Ffn if self.activation == Activation::Swiglu => 6 * u128::from(self.ffn),
            Block::Ffn => 4 * u128::from(self.ffn),
            Block::Attention if self.causal => 2 * u128::from(self.seq),
            Block::Attention => 4 * u128::from(self.seq),
        };
        Some(per_token.saturating_mul(self.hidden.into()).saturating_mul(self.tokens()?.into()))
    }

    /// The bytes that a step reads and writes, for the blocks that are rated by them.
    pub fn moved_bytes(&self) -> Option<u64> {
        match self.block {
            Block::Memory => Some(self.bytes),
            Block::Gelu => Some(self.tokens()?.saturating_mul(self.ffn).saturating_mul(8)),
            Block::Ffn | Block::Attention => None,
        }
    }

    pub(crate) fn tokens(&self) -> Option<u64> {
        (self.block != Block::Memory).then(|| self.batch.saturating_mul(self.seq))
    }

    pub(crate) fn kv_head_count(&self) -> u64 {
        self.kv_heads.unwrap_or(self.heads)
    }

    /// Whether the block's shape has this axis.
    pub(crate) fn has(&self, axis: Axis) -> bool {
        match axis {
            Axis::Bytes => self.block == Block::Memory,
            Axis::Batch | Axis::Seq => self.block != Block::Memory,
            Axis::Hidden => matches!(self.block, Block::Ffn | Block::Attention),
            Axis::Ffn => matches!(self.block, Block::Gelu | Block::Ffn),
            Axis::Layers => false,
        }
    }

    /// Checks the shape, and says how to mend it.
    pub(crate) fn validate(&self) -> Result<(), Error> {
        let lengths = [
            ("batch", self.batch),
            ("seq", self.seq),
            ("hidden", self.hidden),
            ("ffn", self.ffn),
            ("heads", self.heads),
            ("kv-heads", self.kv_head_count()),
        ];
        for (flag, length) in lengths {
            if !(1..=MAX_LENGTH).contains(&length) {
                return Err(Error::input(
                    format_args!("--{flag} {length} is out of range"),
                    format_args!("give a whole number from 1 to {MAX_LENGTH}"),
                ));
            }
        }
        match self.block {
            Block::Memory if self.bytes == 0 => {
                Err(Error::input("--bytes 0 holds nothing", "try --bytes 256MiB"))
            }
            Block::Gelu if self.activation == Activation::Swiglu => Err(Error::input(
                "--activation swiglu needs the matrices of an FFN",
                "measure the workload `ffn`, or use --activation gelu",
            )),
            Block::Attention => self.validate_heads(),
            _ => Ok(()),
        }
    }

    fn validate_heads(&self) -> Result<(), Error> {
        let Self { hidden, heads, .. } = *self;
        let kv_heads = self.kv_head_count();
        if !hidden.is_multiple_of(heads) {
            let nearest_width = ((hidden + heads / 2) / heads).max(1) * heads;
            return Err(Error::input(
                format_args!("--hidden {hidden} cannot be split into {heads} heads"),
                format_args!("try --hidden {nearest_width}, or --heads {}", divisor_up_to(hidden, heads)),
            ));
        }
        if !heads.is_multiple_of(kv_heads) {
            return Err(Error::input(
                format_args!("--heads {heads} cannot be shared among {kv_heads} KV heads"),
                format_args!("try --kv-heads {}", divisor_up_to(heads, kv_heads)),
            ));
        }
        if self.attention == Attention::Fused && hidden / heads > MAX_FUSED_HEAD {
            return Err(Error::input(
                format_args!(
                    "--hidden {hidden} with --heads {heads} gives heads {} wide, and fused attention \
                     takes up to {MAX_FUSED_HEAD}",
                    hidden / heads
                ),
                format_args!("try --hidden {}, more heads, or --attention naive", heads * MAX_FUSED_HEAD),
            ));
        }
        Ok(())
    }
}

/// The largest divisor of `number` that is at most `limit`.
fn divisor_up_to(number: u64, limit: u64) -> u64 {
    let small = (1..=number.isqrt()).filter(|&divisor| number.is_multiple_of(divisor));
    small.flat_map(|divisor| [divisor, number / divisor]).filter(|&d| d <= limit).max().unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn costs_follow_the_documented_formulas() {
        let ffn = Workload { batch: 2, seq: 10, hidden: 3, ffn: 7, ..Workload::new(Block::Ffn) };
        assert_eq!(ffn.flops(), Some(4 * 2 * 10 * 3 * 7));
        let swiglu = Workload { activation: Activation::Swiglu, ..ffn.clone() };
        assert_eq!(swiglu.flops(), Some(6 * 2 * 10 * 3 * 7));
        let attention = Workload { block: Block::Attention, ..ffn.clone() };
        assert_eq!(attention.flops(), Some(4 * 2 * 10 * 10 * 3));
        assert_eq!(Workload { causal: true, ..attention }.flops(), Some(2 * 2 * 10 * 10 * 3));
        assert_eq!(Workload { block: Block::Gelu, ..ffn }.moved_bytes(), Some(2 * 4 * 2 * 10 * 7));
    }

    #[test]
    fn heads_matter_to_attention_alone() {
        let ffn = Workload { hidden: 770, ..Workload::new(Block::Ffn) };
        assert!(ffn.validate().is_ok());
        let error = Workload { block: Block::Attention, ..ffn }.validate().unwrap_err();
        assert_eq!(
            error.to_string(),
            "--hidden 770 cannot be split into 12 heads\n  try --hidden 768, or --heads 11"
        );
    }
}
