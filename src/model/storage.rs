//! Which type each matrix of a model is stored in.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::gguf::block_of;
use super::weights::kind_of;
use super::{Format, Model, Weight, mix};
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
            Self::Format(format) => format.has_kernels() || *format == Format::Mxfp4,
            other => matches!(other, Self::Listed { .. }),
        }
    }

    /// The type that the benchmark gives a matrix. `shape` ends in the length of its rows.
    pub fn dtype_of(&self, model: &Model, layer: u64, module: &str, shape: &[u64]) -> Dtype {
        let name = match self {
            Self::Listed { types, .. } => {
                let of_layers = types.get(module).or(types.get(kind_of(module)));
                let listed = of_layers.map_or(Dtype::F32, |of| of[layer as usize % of.len()]);
                mix::in_whole_blocks(&listed.to_string(), shape).to_string()
            }
            _ => {
                let mix = self.format().unwrap_or(Format::Bf16);
                mix::type_of(mix, model, mix::place_of(mix, model, layer, module), kind_of(module), shape)
                    .into()
            }
        };
        Dtype::named(&name).unwrap_or(Dtype::F16)
    }

    /// The bytes of each of `weights` in a GGUF file.
    pub fn gguf_bytes(&self, model: &Model, weights: &[Weight]) -> Vec<f64> {
        // llama-quantize counts a V matrix's place among the V matrices, and some layers have none.
        let (values, mut places) = (weights.iter().filter(|weight| weight.module == "v").count() as u64, 0..);
        // Below 3 bits, a shared expert takes a place of its own.
        let (mix, mut downs) = (self.format().unwrap_or(Format::Bf16), 0..);
        let bytes = |weight: &Weight| {
            let (place, count) = match (weight.listed_bytes, weight.module) {
                (Some(bytes), _) if self.format().is_none() => return bytes,
                _ if weight.shape.len() == 1 => return weight.count() * Dtype::F32.bytes_per_value(),
                (_, "v") => (places.next(), values),
                (_, "down") if mix::is_below_3_bits(mix) => (downs.next(), model.depth()),
                _ => (weight.layer, model.depth()),
            };
            let name = mix::type_of(mix, model, [place.unwrap_or(0), count], weight.module, &weight.shape);
            block_of(name).map_or(0.0, |(len, bytes)| weight.count() / len as f64 * bytes as f64)
        };
        weights.iter().map(bytes).collect()
    }
}
