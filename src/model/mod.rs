//! Models as data. A name, a `config.json` or a GGUF header becomes a `Model`, which is a list of layers.

mod config;
mod family;
mod file;
mod files;
mod format;
mod gguf;
mod layer;
mod mix;
mod settings;
mod source;
mod storage;
#[cfg(test)]
mod tests;
mod weights;

use serde::{Deserialize, Serialize};

pub use config::checkpoint::Checkpoint;
#[cfg(test)]
pub use config::parse as parse_config;
pub use config::{MAX_COUNT, not_modelled};
pub use family::{Family, SoftmaxPrecision, TorchBehaviour};
pub use file::{ModelFile, TorchSettings};
pub use format::Format;
pub use layer::{DeltaNet, Dense, Experts, Ffn, Latent, Layer, LayerCache, Mixer, Norms, SelfAttention};
pub use settings::block;
pub use source::{BLOCKS, PRESETS, Preset, from_path, is_built_in, load};
pub use storage::Storage;
pub use weights::{Projection, Weight};

use crate::compute::ops::Function;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub hidden: u64,
    pub embedding: Embedding,
    pub layers: Vec<Layer>,
    pub norm: NormKind,
    pub has_final_norm: bool,
    pub head: Head,
    /// The longest sequence that the model takes.
    pub last_position: u64,
    /// Whether the size of a head is the model's own, and not `hidden` divided by the heads.
    pub fixes_head_len: bool,
    /// Something in the model that this description leaves out, as in "has the architecture mamba".
    pub unknown_part: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Embedding {
    pub vocab: u64,
    /// The width of the table, if it is not `hidden`. The embeddings are then projected in and out.
    pub width: Option<u64>,
    /// Whether they are multiplied by the square root of `hidden`.
    pub is_scaled: bool,
    pub is_normed: bool,
    pub positions: Positions,
    pub token_types: u64,
    /// Each layer has a table of its own of this width, as in Gemma 4.
    pub layer_width: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Positions {
    /// A table, whose row `first` holds the first position.
    Learned {
        rows: u64,
        first: u64,
        is_frozen: bool,
    },
    Sinusoidal,
    /// The layers rotate their queries and keys.
    Rotary,
}

/// What all of a model's norms have in common.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct NormKind {
    pub is_rms: bool,
    pub has_bias: bool,
    pub eps: f32,
    pub weight_offset: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Head {
    /// A decoder's logits for the next token. With a cap, each becomes `cap * tanh(logit / cap)`.
    Vocabulary {
        is_tied: bool,
        has_bias: bool,
        cap: Option<f32>,
    },
    Classifier(Classifier),
}

/// An encoder pools its tokens, and takes the result through one layer to its labels.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Classifier {
    pub pooling: Pooling,
    pub activation: Function,
    pub has_bias: bool,
    pub is_normed: bool,
    pub labels: u64,
}

/// What an encoder classifies: its first token, or the mean of all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pooling {
    #[default]
    Cls,
    Mean,
}

/// Where layers differ in a size, these give the largest.
impl Model {
    pub fn is_decoder(&self) -> bool {
        matches!(self.head, Head::Vocabulary { .. })
    }

    pub fn is_tied(&self) -> bool {
        matches!(self.head, Head::Vocabulary { is_tied: true, .. })
    }

    pub fn depth(&self) -> u64 {
        self.layers.len() as u64
    }

    pub fn attentions(&self) -> impl Iterator<Item = &SelfAttention> + Clone {
        self.layers.iter().filter_map(Layer::attention)
    }

    pub fn is_causal(&self) -> bool {
        self.attentions().all(|attention| attention.is_causal)
    }

    pub fn heads(&self) -> u64 {
        let heads = |layer: &Layer| match layer.mixer {
            Mixer::Latent(latent) => Some(latent.heads),
            _ => Some(layer.attention()?.heads),
        };
        self.layers
            .iter()
            .filter_map(heads)
            .max()
            .or(self.delta_net().map(|net| net.value_heads))
            .unwrap_or(1)
    }

    pub fn kv_heads(&self) -> u64 {
        let of_attention = self.attentions().map(|attention| attention.kv_heads).max();
        of_attention.or(self.delta_net().map(|net| net.key_heads)).unwrap_or_else(|| self.heads())
    }

    fn delta_net(&self) -> Option<DeltaNet> {
        self.layers
            .iter()
            .find_map(|layer| if let Mixer::DeltaNet(net) = layer.mixer { Some(net) } else { None })
    }

    /// The layer whose cache the one of this number reads: itself, or the last one with the same window that has a cache.
    pub fn cache_owner(&self, number: u64) -> Option<u64> {
        let window = self.layers[number as usize].attention()?.window;
        let is_owner =
            |layer: &Layer| layer.attention().is_some_and(|own| !own.shares_cache && own.window == window);
        self.layers[..=number as usize].iter().rposition(is_owner).map(|owner| owner as u64)
    }

    pub fn head_len(&self) -> u64 {
        self.attentions().map(|attention| attention.key_len).max().unwrap_or(0)
    }

    pub fn experts(&self) -> Option<&Experts> {
        self.layers
            .iter()
            .find_map(|layer| if let Ffn::Experts(experts) = &layer.ffn { Some(experts) } else { None })
    }

    /// One expert's FFN if there are experts, and otherwise the first that any layer has.
    pub fn ffn(&self) -> &Dense {
        let first = || self.layers.iter().find(|layer| layer.ffn.each().width > 0).unwrap_or(&self.layers[0]);
        self.experts().map_or_else(|| first().ffn.each(), |experts| &experts.each)
    }

    /// The inner width of all the FFNs that one token goes through in a layer.
    pub fn active_ffn_width(&self) -> f64 {
        self.layers.iter().map(|layer| layer.ffn.active_width()).fold(0.0, f64::max)
    }
}
