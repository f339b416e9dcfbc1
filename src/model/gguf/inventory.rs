//! The tensors and caches of a GGUF file of any architecture, from its header.

use super::MODULES;
use super::header::{Header, TensorInfo, Value};
use crate::model::config::MAX_COUNT;
use crate::model::{Inventory, LayerCache, Model, PositionKind, StoredTensor};

/// For each of ggml's types: its number, and the values and the bytes in one block.
#[rustfmt::skip]
const BLOCKS: [(u64, f64, f64); 34] = [
    (0, 1., 4.), (1, 1., 2.), (2, 32., 18.), (3, 32., 20.), (6, 32., 22.), (7, 32., 24.), (8, 32., 34.),
    (9, 32., 40.), (10, 256., 84.), (11, 256., 110.), (12, 256., 144.), (13, 256., 176.), (14, 256., 210.),
    (15, 256., 292.), (16, 256., 66.), (17, 256., 74.), (18, 256., 98.), (19, 256., 50.), (20, 32., 18.),
    (21, 256., 110.), (22, 256., 82.), (23, 256., 136.), (24, 1., 1.), (25, 1., 2.), (26, 1., 4.), (27, 1., 8.),
    (28, 1., 8.), (29, 256., 56.), (30, 1., 2.), (34, 256., 54.), (35, 256., 66.), (39, 32., 17.),
    (40, 64., 36.), (41, 128., 18.),
];
/// In these architectures, one layer in so many has no window.
const FULL_EVERY: [(&str, u64); 5] =
    [("cohere2", 4), ("gemma2", 2), ("gemma3", 6), ("gemma3n", 5), ("gpt-oss", 2)];
/// The architectures, besides the benchmark's, whose caches were checked against llama.cpp's.
const CHECKED: [&str; 4] = ["deepseek2", "gemma4", "qwen35", "qwen35moe"];
const MAX_LAYERS: u64 = 4096;

/// The keys of one architecture.
pub struct Keys<'a> {
    pub header: &'a Header,
    pub architecture: &'a str,
}

impl Keys<'_> {
    /// A key's value for one layer. Some keys have a list, with a value for each layer.
    fn at(&self, key: &str, layer: u64) -> Option<u64> {
        let number = match self.header.values.get(&format!("{}.{key}", self.architecture))? {
            Value::Number(number) => number,
            Value::Numbers(list) => list.get(layer as usize)?,
            _ => return None,
        };
        Some(*number as u64).filter(|&count| count <= MAX_COUNT)
    }

    /// The largest value that a key has in any layer, if that is positive.
    fn count(&self, key: &str) -> Option<u64> {
        let layers = self.at("block_count", 0).filter(|&layers| layers <= MAX_LAYERS)?;
        (0..layers).filter_map(|layer| self.at(key, layer)).max().filter(|&count| count > 0)
    }

    /// Returns `None` if the header lacks the main sizes, or has a type whose size is not known.
    pub fn inventory(&self) -> Option<Inventory> {
        let layers = self.count("block_count")?;
        let tensors = self.header.tensors.iter().map(stored).collect::<Option<Vec<_>>>()?;
        let head = self.count("embedding_length")? / self.count("attention.head_count").unwrap_or(1);
        // llama.cpp does not load the layers that predict further tokens.
        let used = layers.saturating_sub(self.at("nextn_predict_layers", 0).unwrap_or(0));
        let tensors = tensors.into_iter().filter(|tensor| tensor.layer < Some(used)).collect();
        Some(Inventory { tensors, caches: (0..used).map(|layer| self.cache(layer, layers, head)).collect() })
    }

    fn cache(&self, layer: u64, layers: u64, usual_head: u64) -> LayerCache {
        let size = |key| self.at(key, layer).unwrap_or(0);
        if let Some(convolution) = self.header.tensor(&format!("blk.{layer}.ssm_conv1d.weight")) {
            let history = (convolution.shape[0] - 1) * convolution.shape.get(1).unwrap_or(&0);
            return LayerCache::State {
                values: history.saturating_add(size("ssm.inner_size") * size("ssm.state_size")),
            };
        }
        let heads = self.at("attention.head_count_kv", layer).unwrap_or(size("attention.head_count"));
        if heads == 0 || layer + size("attention.shared_kv_layers") >= layers {
            return LayerCache::None;
        }
        if size("attention.key_length_mla") > 0 {
            return LayerCache::Latent { width: size("attention.key_length") };
        }
        let pattern =
            self.header.values.get(&format!("{}.attention.sliding_window_pattern", self.architecture));
        let usual_every =
            FULL_EVERY.iter().find(|(name, _)| *name == self.architecture).map_or(1, |&(_, every)| every);
        let is_windowed = match pattern {
            Some(Value::Numbers(_)) => size("attention.sliding_window_pattern") > 0,
            _ => !(layer + 1)
                .is_multiple_of(self.at("attention.sliding_window_pattern", 0).unwrap_or(usual_every)),
        };
        let length = |key: &str| {
            let windowed = self.at(&format!("attention.{key}_length_swa"), layer).filter(|_| is_windowed);
            windowed.or(self.at(&format!("attention.{key}_length"), layer)).unwrap_or(usual_head)
        };
        let window = Some(size("attention.sliding_window")).filter(|&window| is_windowed && window > 0);
        LayerCache::Tokens { heads, width: length("key") + length("value"), window }
    }

    /// The sizes of a decoder that the benchmark cannot run.
    pub fn other_decoder(&self, name: &str) -> Option<Model> {
        let hidden = self.count("embedding_length").filter(|_| self.at("attention.causal", 0) != Some(0))?;
        let experts = self.count("expert_count");
        let guess = format!(
            "{name} has an architecture that is not known here. Its weights are exact. Its cache is counted from \
             the heads in its header, and a window or a state of a kind that is not known is left out"
        );
        Some(Model {
            name: name.into(),
            family: self.architecture.into(),
            notes: Vec::from_iter((!CHECKED.contains(&self.architecture)).then_some(guess)),
            layers: self.count("block_count")?,
            heads: self.count("attention.head_count").unwrap_or(1),
            head_dim: Some(self.count("attention.key_length").unwrap_or(1)),
            ffn: experts.and(self.count("expert_feed_forward_length")).or(self.count("feed_forward_length")),
            active_experts: self.count("expert_used_count").unwrap_or(1),
            vocab: *self.header.tensor("token_embd.weight")?.shape.get(1)?,
            tied: self.header.tensor("output.weight").is_none(),
            positions: self.count("context_length")?,
            position_kind: PositionKind::Rotary,
            gated: true,
            hidden,
            experts,
            ..Model::default()
        })
    }
}

fn stored(tensor: &TensorInfo) -> Option<StoredTensor> {
    let &(_, values, bytes) = BLOCKS.iter().find(|(number, ..)| *number == tensor.ggml_type)?;
    let in_layer = tensor.name.strip_prefix("blk.").and_then(|name| name.split_once('.'));
    let name = in_layer.map_or(&tensor.name[..], |(_, name)| name).split('.').next()?;
    let listed =
        MODULES.iter().find(|(known, _)| *known == name.trim_end_matches("_exps").trim_end_matches("_shexp"));
    let count: f64 = tensor.shape.iter().map(|&length| length as f64).product();
    let is_matrix = tensor.name.ends_with(".weight") && tensor.shape.len() > 1 && !name.contains("conv1d");
    Some(StoredTensor {
        layer: in_layer.and_then(|(layer, _)| layer.parse().ok()),
        module: match listed {
            _ if name == "per_layer_token_embd" => "layer_tokens",
            Some((_, modules)) if is_matrix => modules.last()?,
            _ => "other",
        },
        shape: if is_matrix { tensor.shape.iter().rev().copied().collect() } else { vec![count as u64] },
        is_of_experts: name.ends_with("_exps"),
        listed_bytes: Some(count / values * bytes),
    })
}
