//! The one type of `--dtype`, `--weights` and `--kv-dtype`, with the one set of its spellings.

use std::fmt;

use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::{Deserialize, Serialize};

use super::mix::base_type;
use crate::compute::tensor::Dtype;

/// How many weights share a scale in AWQ and GPTQ.
const GROUP: u64 = 128;

/// A plain type, one of llama.cpp's mixes of block formats, or a method of PyTorch and vLLM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// 32 bits a value
    #[value(aliases = ["float32", "fp32"])]
    F32,
    /// 16 bits a value
    #[value(aliases = ["float16", "fp16"])]
    F16,
    /// 16 bits a value, with the range of f32
    #[value(alias = "bfloat16")]
    Bf16,
    /// 8.5 bits a value
    #[value(name = "q8_0")]
    Q8_0,
    /// About 6.6 bits a value
    #[value(name = "q6_k")]
    Q6K,
    /// About 6 bits a value
    #[value(name = "q5_1")]
    Q5_1,
    /// About 5.7 bits a value
    #[value(name = "q5_k_m", alias = "q5_k")]
    Q5KM,
    /// About 5.6 bits a value
    #[value(name = "q5_k_s")]
    Q5KS,
    /// About 5.6 bits a value
    #[value(name = "q5_0")]
    Q5_0,
    /// About 5.1 bits a value
    #[value(name = "q4_1")]
    Q4_1,
    /// About 4.9 bits a value
    #[value(name = "q4_k_m", alias = "q4_k")]
    Q4KM,
    /// About 4.7 bits a value
    #[value(name = "q4_k_s")]
    Q4KS,
    /// About 4.5 bits a value
    #[value(name = "q4_0")]
    Q4_0,
    /// About 4.7 bits a value
    #[value(name = "iq4_nl")]
    Iq4Nl,
    /// About 4.4 bits a value
    #[value(name = "iq4_xs")]
    Iq4Xs,
    /// About 4.3 bits a value
    #[value(name = "q3_k_l")]
    Q3KL,
    /// About 4 bits a value
    #[value(name = "q3_k_m", alias = "q3_k")]
    Q3KM,
    /// About 3.8 bits a value
    #[value(name = "iq3_m")]
    Iq3M,
    /// About 3.7 bits a value
    #[value(name = "iq3_s")]
    Iq3S,
    /// About 3.6 bits a value
    #[value(name = "q3_k_s")]
    Q3KS,
    /// About 3.5 bits a value
    #[value(name = "iq3_xs")]
    Iq3Xs,
    /// About 3.3 bits a value
    #[value(name = "iq3_xxs")]
    Iq3Xxs,
    /// About 3.2 bits a value
    #[value(name = "q2_k")]
    Q2K,
    /// About 3 bits a value
    #[value(name = "q2_k_s")]
    Q2KS,
    /// About 2.9 bits a value
    #[value(name = "iq2_m")]
    Iq2M,
    /// About 2.7 bits a value
    #[value(name = "iq2_s")]
    Iq2S,
    /// About 2.6 bits a value
    #[value(name = "iq2_xs")]
    Iq2Xs,
    /// About 2.4 bits a value
    #[value(name = "iq2_xxs")]
    Iq2Xxs,
    /// About 2.1 bits a value
    #[value(name = "iq1_m")]
    Iq1M,
    /// About 2 bits a value
    #[value(name = "iq1_s")]
    Iq1S,
    /// 4.25 bits a weight in experts, and 8.5 in the other matrices
    #[value(name = "mxfp4_moe")]
    Mxfp4Moe,
    /// bitsandbytes' 4 bits with double quantisation, as in QLoRA
    Nf4,
    /// bitsandbytes' 8 bits
    Int8,
    /// 8-bit floats
    #[value(aliases = ["fp8_e4m3", "fp8_e5m2"])]
    Fp8,
    /// 4-bit floats in groups of 16
    Nvfp4,
    /// 4 bits in groups of 128
    Awq,
    /// 4 bits in groups of 128
    #[value(alias = "gptq")]
    GptqInt4,
    /// 8 bits in groups of 128
    GptqInt8,
    /// 4.25 bits in the experts and bf16 in the rest, as gpt-oss is published
    Mxfp4,
}

impl Format {
    pub fn named(name: &str) -> Option<Self> {
        Self::from_str(name, true).ok()
    }

    /// Parses a flag that takes the formats for which `is_taken` holds.
    pub fn parser(is_taken: fn(Self) -> bool) -> impl TypedValueParser<Value = Self> {
        let taken = Self::value_variants().iter().filter(|&&format| is_taken(format));
        PossibleValuesParser::new(taken.filter_map(Self::to_possible_value))
            .try_map(|name| Self::from_str(&name, true))
    }

    /// The type of most matrices, or of a cache. A method has none.
    pub fn dtype(self) -> Option<Dtype> {
        Dtype::named(base_type(self)?)
    }

    /// The type, if every value has it by itself.
    pub fn plain(self) -> Option<Dtype> {
        self.dtype().filter(|dtype| !dtype.is_quantised())
    }

    pub fn is_mix(self) -> bool {
        !self.is_method() && self.plain().is_none()
    }

    pub fn is_method(self) -> bool {
        base_type(self).is_none()
    }

    /// Whether the benchmark can keep any model's matrices in it.
    pub fn has_kernels(self) -> bool {
        !self.is_method() || self == Self::Nvfp4
    }

    /// Whether llama.cpp and the benchmark can keep a cache in it.
    pub fn suits_a_cache(self) -> bool {
        self.plain().is_some() || matches!(self, Self::Q8_0 | Self::Q4_0)
    }

    /// What a value takes with its scales in a large matrix of experts, if this is a method.
    pub fn bytes_per_value(self) -> Option<f64> {
        let side = f64::from(1 << 12);
        Some(self.method_bytes([side; 2], true)? / (side * side))
    }

    /// The size of one matrix with its scales, if this is a method that quantises it.
    pub fn method_bytes(self, [depth, cols]: [f64; 2], is_of_experts: bool) -> Option<f64> {
        // A group has a scale in 16 bits, and a zero in as many bits as a weight.
        let grouped = |bytes: f64| depth * cols * (bytes + (2.0 + bytes) / GROUP as f64);
        match self {
            Self::Nf4 => Some(depth * cols * (0.5 + (1.0 + 4.0 / 256.0) / 64.0)),
            Self::Int8 | Self::Fp8 => Some((depth + 4.0) * cols),
            Self::Nvfp4 => Some(depth * cols * (0.5 + 1.0 / 16.0)),
            Self::Awq => Some(grouped(0.5)),
            Self::GptqInt4 => Some(grouped(0.5) + 4.0 * depth),
            Self::GptqInt8 => Some(grouped(1.0) + 4.0 * depth),
            Self::Mxfp4 if is_of_experts => Some(depth * cols * Dtype::Mxfp4.bytes_per_value()),
            _ => None,
        }
    }
}

impl From<Dtype> for Format {
    fn from(dtype: Dtype) -> Self {
        Self::value_variants()
            .iter()
            .copied()
            .find(|format| format.dtype() == Some(dtype))
            .unwrap_or(Self::F32)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no format is skipped").get_name())
    }
}
