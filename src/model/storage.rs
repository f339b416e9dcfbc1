//! Which type each matrix of a model is stored in.

use std::collections::BTreeMap;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::{Family, Model};
use crate::status::word;
use crate::tensor::Dtype;

/// How a model's matrices are stored: in one type, or in one of llama.cpp's mixes of block formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Weights {
    /// 32 bits a weight
    #[value(alias = "float32")]
    F32,
    /// 16 bits a weight
    #[value(alias = "float16", alias = "fp16")]
    F16,
    /// 16 bits a weight
    #[value(alias = "bfloat16")]
    Bf16,
    /// 8.5 bits a weight
    #[serde(rename = "q8_0")]
    #[value(name = "q8_0")]
    Q8_0,
    /// About 6.6 bits a weight
    #[serde(rename = "q6_k")]
    #[value(name = "q6_k")]
    Q6K,
    /// About 6 bits a weight
    #[serde(rename = "q5_1")]
    #[value(name = "q5_1")]
    Q5_1,
    /// About 5.7 bits a weight
    #[serde(rename = "q5_k_m")]
    #[value(name = "q5_k_m", alias = "q5_k")]
    Q5KM,
    /// About 5.6 bits a weight
    #[serde(rename = "q5_0")]
    #[value(name = "q5_0")]
    Q5_0,
    /// About 4.9 bits a weight
    #[serde(rename = "q4_k_m")]
    #[value(name = "q4_k_m", alias = "q4_k")]
    Q4KM,
    /// About 4.6 bits a weight
    #[serde(rename = "q4_0")]
    #[value(name = "q4_0")]
    Q4_0,
    /// 4.25 bits a weight in experts, and 8.5 in the other matrices
    Mxfp4Moe,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Storage {
    Mix(Weights),
    /// MXFP4 in the experts and bf16 in the other matrices, as gpt-oss is published.
    Mxfp4Experts,
    /// As a GGUF file lists them.
    Listed {
        /// The name of the file's mix.
        name: String,
        /// The types of each module's matrices, by layer. A module outside the layers has one.
        types: BTreeMap<String, Vec<Dtype>>,
    },
    /// A quantisation that has no kernels here, by its name.
    Unmodelled(String),
}

impl From<Dtype> for Weights {
    fn from(dtype: Dtype) -> Self {
        Self::value_variants().iter().copied().find(|weights| weights.base() == dtype).unwrap_or(Self::F32)
    }
}

impl Weights {
    /// The type of most matrices.
    fn base(self) -> Dtype {
        match self {
            Self::F32 => Dtype::F32,
            Self::F16 => Dtype::F16,
            Self::Bf16 => Dtype::Bf16,
            Self::Q8_0 | Self::Mxfp4Moe => Dtype::Q8_0,
            Self::Q6K => Dtype::Q6K,
            Self::Q5_1 => Dtype::Q5_1,
            Self::Q5KM => Dtype::Q5K,
            Self::Q5_0 => Dtype::Q5_0,
            Self::Q4KM => Dtype::Q4K,
            Self::Q4_0 => Dtype::Q4_0,
        }
    }

    /// The type that llama-quantize would like for a matrix. It spends more bits where errors matter most.
    fn wanted(self, model: &Model, layer: u64, module: &str) -> Dtype {
        let fuses_qkv = Family::named(&model.family).is_some_and(Family::fuses_qkv);
        let module = if fuses_qkv && matches!(module, "q" | "k") { "v" } else { module };
        let (first, last) = (model.layers / 8, 7 * model.layers / 8);
        let is_favoured = layer < first || layer >= last || (layer - first) % 3 == 2;
        let has_eight_experts = model.experts == Some(8);
        let is_70b = model.layers == 80 && model.kv_head_count() < model.heads;
        match (self, module) {
            (Self::F32 | Self::F16 | Self::Bf16 | Self::Q8_0 | Self::Mxfp4Moe, _) => self.base(),
            (_, "k" | "v") if has_eight_experts => Dtype::Q8_0,
            (_, "head") => Dtype::Q6K,
            (_, "tokens") if model.tied => Dtype::Q6K,
            (Self::Q4KM | Self::Q5KM, "v" | "down") if is_favoured => Dtype::Q6K,
            (Self::Q4KM, "out") if has_eight_experts => Dtype::Q5K,
            (Self::Q4KM, "v") if is_70b => Dtype::Q5K,
            _ => self.base(),
        }
    }
}

impl Storage {
    /// What results call it.
    pub fn name(&self) -> String {
        match self {
            Self::Mix(weights) => word(weights),
            Self::Mxfp4Experts => "mxfp4".into(),
            Self::Listed { name, .. } | Self::Unmodelled(name) => name.clone(),
        }
    }

    pub fn is_quantised(&self) -> bool {
        match self {
            Self::Mix(weights) => weights.base().is_quantised(),
            Self::Listed { types, .. } => types.values().flatten().any(|dtype| dtype.is_quantised()),
            Self::Mxfp4Experts | Self::Unmodelled(_) => true,
        }
    }

    /// The type of a module's matrix. `shape` ends in the length of its rows, and has three lengths for experts.
    pub fn dtype_of(&self, model: &Model, layer: Option<u64>, module: &str, shape: &[u64]) -> Dtype {
        let (layer, has_experts) = (layer.unwrap_or(0), shape.len() == 3);
        let wanted = match self {
            Self::Listed { types, .. } => {
                types.get(module).map_or(Dtype::F32, |of| of[layer as usize % of.len()])
            }
            _ if matches!(module, "router" | "positions" | "token_types") => Dtype::F32,
            Self::Mix(Weights::Mxfp4Moe) | Self::Mxfp4Experts if has_experts => Dtype::Mxfp4,
            Self::Mix(weights) => weights.wanted(model, layer, module),
            Self::Mxfp4Experts | Self::Unmodelled(_) => Dtype::Bf16,
        };
        // A row must be whole blocks. If it is not, llama-quantize takes a type with shorter blocks, and then f16.
        let with_short_blocks = match wanted {
            Dtype::Q4K => Dtype::Q5_0,
            Dtype::Q5K => Dtype::Q5_1,
            Dtype::Q6K => Dtype::Q8_0,
            other => other,
        };
        let fits =
            |dtype: &Dtype| !dtype.is_quantised() || shape[shape.len() - 1].is_multiple_of(dtype.row_align());
        [wanted, with_short_blocks].into_iter().find(fits).unwrap_or(Dtype::F16)
    }
}
