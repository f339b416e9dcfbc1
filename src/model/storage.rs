//! Which type each matrix of a model is stored in.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Format, Model, Weight};
use crate::compute::tensor::Dtype;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Storage {
    Format(Format),
    /// As a GGUF file lists them.
    Listed {
        /// The name of the file's mix.
        name: String,
        /// The types of each module's matrices, by layer. A module outside the layers has one.
        types: BTreeMap<String, Vec<Dtype>>,
    },
    /// A quantisation that is no `Format`, or a block format that has no kernels here, by its name.
    Unmodelled(String),
}

/// The type that llama-quantize would like for a matrix, which is number `place` of `count` of its kind. It spends more
/// bits where errors matter most.
fn in_mix(mix: Format, model: &Model, [place, count]: [u64; 2], module: &str) -> Option<Dtype> {
    let is_fused = model.attentions().next().is_some_and(|attention| attention.fuses_qkv);
    let module = if is_fused && matches!(module, "q" | "k") { "v" } else { module };
    let (first, last) = (count / 8, 7 * count / 8);
    let is_favoured = place < first || place >= last || (place - first) % 3 == 2;
    let has_eight_experts = || model.experts().is_some_and(|experts| experts.count == 8);
    Some(match (mix, module) {
        _ if !mix.is_mix() || mix.dtype() == Some(Dtype::Q8_0) => mix.dtype()?,
        (_, "k" | "v") if has_eight_experts() => Dtype::Q8_0,
        (_, "head") => Dtype::Q6K,
        (_, "tokens") if model.is_tied() => Dtype::Q6K,
        (Format::Q4KM | Format::Q5KM, "v" | "down") if is_favoured => Dtype::Q6K,
        (Format::Q4KM, "out") if has_eight_experts() => Dtype::Q5K,
        // This is how it recognises Llama 70B.
        (Format::Q4KM, "v") if count == 80 && model.kv_heads() < model.heads() => Dtype::Q5K,
        _ => mix.dtype()?,
    })
}

impl Storage {
    /// What results call it.
    pub fn name(&self) -> String {
        match self {
            Self::Format(format) => format.to_string(),
            Self::Listed { name, .. } | Self::Unmodelled(name) => name.clone(),
        }
    }

    pub fn format(&self) -> Option<Format> {
        if let Self::Format(format) = self { Some(*format) } else { None }
    }

    pub fn is_quantised(&self) -> bool {
        match self {
            Self::Format(format) => format.plain().is_none(),
            Self::Listed { types, .. } => types.values().flatten().any(|dtype| dtype.is_quantised()),
            Self::Unmodelled(_) => true,
        }
    }

    pub fn has_kernels(&self) -> bool {
        match self {
            Self::Format(format) => !format.is_method() || *format == Format::Mxfp4,
            other => matches!(other, Self::Listed { .. }),
        }
    }

    /// The type of a module's matrix, which is number `place` of `count` of its kind. `shape` ends in the length of its rows,
    /// and has three lengths for experts.
    pub fn dtype_of(&self, model: &Model, [place, count]: [u64; 2], module: &str, shape: &[u64]) -> Dtype {
        let wanted = match self {
            Self::Listed { types, .. } => {
                types.get(module).map_or(Dtype::F32, |of| of[place as usize % of.len()])
            }
            _ if matches!(module, "router" | "positions" | "token_types") => Dtype::F32,
            Self::Format(Format::Mxfp4Moe | Format::Mxfp4) if shape.len() == 3 => Dtype::Mxfp4,
            _ => self
                .format()
                .and_then(|mix| in_mix(mix, model, [place, count], module))
                .unwrap_or(Dtype::Bf16),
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

    /// The bytes of each of `weights` in a GGUF file.
    pub fn gguf_bytes(&self, model: &Model, weights: &[Weight]) -> Vec<f64> {
        // llama-quantize counts a V matrix's place among the V matrices, and some layers have none.
        let (values, mut places) = (weights.iter().filter(|weight| weight.module == "v").count() as u64, 0..);
        let bytes = |weight: &Weight| {
            let (place, count) = match (weight.listed_bytes, weight.module) {
                (Some(bytes), _) if self.format().is_none() => return bytes,
                _ if weight.shape.len() == 1 => return weight.count() * Dtype::F32.bytes_per_value(),
                (_, "v") => (places.next(), values),
                _ => (weight.layer, model.depth()),
            };
            let dtype = self.dtype_of(model, [place.unwrap_or(0), count], weight.module, &weight.shape);
            weight.count() * dtype.bytes_per_value()
        };
        weights.iter().map(bytes).collect()
    }
}
