//! A decoder as a server holds it: a list of tensors, and what each layer caches. That is enough to estimate its
//! memory, even if the benchmark cannot run it.

mod architecture;

pub use architecture::{Architecture, is_decoder, other_decoder};

use super::{Model, Storage};
use crate::tensor::Dtype;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inventory {
    pub tensors: Vec<StoredTensor>,
    /// One for each layer.
    pub caches: Vec<LayerCache>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredTensor {
    pub layer: Option<u64>,
    /// Its module as models/families.json names it. A matrix that fuses several counts as the last of them.
    pub module: &'static str,
    /// It ends in the length of a row. Anything that is never quantised has one length.
    pub shape: Vec<u64>,
    pub is_of_experts: bool,
    /// Its size in a GGUF file.
    pub listed_bytes: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LayerCache {
    /// Keys and values, which together have `width` values for each head and token.
    Tokens {
        heads: u64,
        width: u64,
        window: Option<u64>,
    },
    /// Latent attention keeps one vector for each token, which all heads share.
    Latent {
        width: u64,
    },
    /// A recurrent layer keeps this many f32 values for each sequence, whatever its length.
    State {
        values: u64,
    },
    None,
}

impl StoredTensor {
    pub fn count(&self) -> f64 {
        self.shape.iter().map(|&length| length as f64).product()
    }

    /// Whether it is a table that is only looked up, and never multiplied.
    pub fn is_table(&self) -> bool {
        matches!(self.module, "tokens" | "layer_tokens" | "positions")
    }
}

impl Inventory {
    pub fn params(&self) -> u64 {
        self.tensors.iter().map(StoredTensor::count).sum::<f64>() as u64
    }

    /// The bytes of each tensor in a GGUF file.
    pub fn gguf_bytes(&self, model: &Model, storage: &Storage) -> Vec<f64> {
        // llama-quantize counts a V matrix's place among the V matrices, and some layers have none.
        let values = self.tensors.iter().filter(|tensor| tensor.module == "v").count() as u64;
        let (of_values, mut places) = (Model { layers: values, ..model.clone() }, 0..);
        let bytes = |tensor: &StoredTensor| {
            let dtype = match (tensor.listed_bytes, storage, tensor.module) {
                (Some(bytes), Storage::Listed { .. } | Storage::Unmodelled(_), _) => return bytes,
                _ if tensor.shape.len() == 1 => Dtype::F32,
                (.., "v") => storage.dtype_of(&of_values, places.next(), "v", &tensor.shape),
                (.., module) => storage.dtype_of(model, tensor.layer, module, &tensor.shape),
            };
            tensor.count() * dtype.bytes_per_value()
        };
        self.tensors.iter().map(bytes).collect()
    }

    /// Adds a tensor, unless it is empty, to the layer whose cache was added last.
    fn add(&mut self, module: &'static str, shape: &[u64]) {
        let layer = (self.caches.len() as u64).checked_sub(1);
        let is_of_experts =
            matches!((module, shape.len()), ("gate" | "up" | "down", 3) | ("expert_biases", _));
        if !shape.contains(&0) {
            self.tensors.push(StoredTensor {
                layer,
                module,
                shape: shape.into(),
                is_of_experts,
                listed_bytes: None,
            });
        }
    }

    fn add_vectors(&mut self, values: u64) {
        self.add("vectors", &[values]);
    }

    fn add_ends(&mut self, model: &Model) {
        let (hidden, width) = (model.hidden, model.embedding_width.unwrap_or(model.hidden));
        self.add("tokens", &[model.vocab, width]);
        self.add("head", &[model.vocab * u64::from(!model.tied), width]);
        self.add("project", &[2 * model.embedding_width.unwrap_or(0), hidden]);
        if model.position_kind == super::PositionKind::Learned {
            self.add("positions", &[model.positions + model.extra_positions, hidden]);
        }
        let has_final_norm = model.pre_norm && !model.no_final_norm;
        self.add_vectors(
            norm_size(model) * u64::from(has_final_norm) + model.vocab * u64::from(model.head_bias),
        );
        let by_layer = model.architecture.layer_embedding_width * model.layers;
        self.add("layer_tokens", &[model.vocab, by_layer]);
        self.add("project", &[by_layer, hidden]);
    }

    fn add_attention(&mut self, model: &Model, number: u64) {
        let (own, hidden, window) = (&model.architecture, model.hidden, model.layer(number).mask.window);
        let is_global = window.is_none() && own.global_head > 0;
        let (kv_heads, head) = match is_global {
            true => (own.global_kv_heads, own.global_head),
            false => (model.kv_head_count(), model.head_size()),
        };
        let is_shared = number + own.layers_sharing_caches >= model.layers;
        let (queries, keys) = (model.heads * head, if is_shared { 0 } else { kv_heads * head });
        let cache = LayerCache::Tokens { heads: kv_heads, width: 2 * head, window };
        self.caches.push(if is_shared { LayerCache::None } else { cache });
        self.add("q", &[queries << u32::from(own.gates_attention), hidden]);
        self.add("k", &[keys, hidden]);
        self.add("v", &[if is_global && own.global_keys_are_values { 0 } else { keys }, hidden]);
        self.add("out", &[hidden, queries]);
        let vectors = [
            (model.qkv_bias, queries + 2 * keys),
            (model.out_bias, hidden),
            (model.qk_norm, 2 * head),
            (model.sinks, model.heads),
        ];
        self.add_vectors(vectors.into_iter().filter_map(|(has, size)| has.then_some(size)).sum());
    }

    fn add_latent_attention(&mut self, model: &Model) {
        let Architecture { kv_rank, q_rank, plain_head, rotary_head, value_head, .. } = model.architecture;
        let (hidden, heads) = (model.hidden, model.heads);
        self.caches.push(LayerCache::Latent { width: kv_rank + rotary_head });
        self.add("q", &[q_rank, hidden]);
        self.add("q", &[heads * (plain_head + rotary_head), if q_rank > 0 { q_rank } else { hidden }]);
        self.add("latent", &[kv_rank + rotary_head, hidden]);
        self.add("latent", &[heads, kv_rank, plain_head]);
        self.add("latent", &[heads, value_head, kv_rank]);
        self.add("out", &[hidden, heads * value_head]);
        self.add_vectors(kv_rank + q_rank);
    }

    fn add_delta_net(&mut self, model: &Model) {
        let Architecture { taps, key_heads, key_head, value_heads, value_head, .. } = model.architecture;
        let values = value_heads * value_head;
        let channels = 2 * key_heads * key_head + values;
        let state =
            (taps.saturating_sub(1).saturating_mul(channels)).saturating_add(values.saturating_mul(key_head));
        self.caches.push(LayerCache::State { values: state });
        self.add("v", &[channels, model.hidden]);
        self.add("recurrent", &[values + 2 * value_heads, model.hidden]);
        self.add("recurrent", &[model.hidden, values]);
        self.add_vectors(taps.saturating_mul(channels).saturating_add(2 * value_heads + value_head));
    }

    /// `experts` is empty for one FFN, and otherwise has their number.
    fn add_ffn(&mut self, model: &Model, experts: &[u64], width: u64) {
        let (hidden, inputs) = (model.hidden, 1 + u64::from(model.gated));
        self.add("gate", &[experts, &[width * (inputs - 1), hidden]].concat());
        self.add("up", &[experts, &[width, hidden]].concat());
        self.add("down", &[experts, &[hidden, width]].concat());
        let biases = u64::from(model.ffn_bias) * (inputs * width + hidden);
        match experts {
            [experts] => self.add("expert_biases", &[experts * biases]),
            _ => self.add_vectors(if width > 0 { biases } else { 0 }),
        }
    }

    fn add_layer(&mut self, model: &Model, number: u64) {
        let own = &model.architecture;
        match () {
            () if own.is_recurrent(number) => self.add_delta_net(model),
            () if own.kv_rank > 0 => self.add_latent_attention(model),
            () => self.add_attention(model, number),
        }
        match model.experts {
            Some(experts) if number >= own.dense_layers => {
                self.add("router", &[experts, model.hidden]);
                self.add_vectors(experts * u64::from(model.router_bias));
                self.add_ffn(model, &[experts], model.ffn_width());
                self.add_ffn(model, &[], own.shared_ffn);
                // Qwen gates its shared expert too.
                self.add_vectors(model.hidden * u64::from(own.gates_attention));
            }
            Some(_) => self.add_ffn(model, &[], own.dense_ffn),
            None => {
                let is_doubled =
                    own.doubles_sharing_ffns && number + own.layers_sharing_caches >= model.layers;
                self.add_ffn(model, &[], model.ffn_width() << u32::from(is_doubled));
            }
        }
        self.add("project", &[2 * own.layer_embedding_width, model.hidden]);
        self.add_vectors(norm_size(model) * if model.branch_norms { 4 } else { 2 });
    }
}

fn norm_size(model: &Model) -> u64 {
    model.hidden << u32::from(!model.rms_norm && model.norm_bias)
}

impl Model {
    /// What its GGUF header lists, or else what its sizes imply.
    pub fn inventory(&self) -> std::sync::Arc<Inventory> {
        self.listed.clone().unwrap_or_else(|| {
            let mut inventory = Inventory::default();
            inventory.add_ends(self);
            (0..self.layers).for_each(|number| inventory.add_layer(self, number));
            inventory.into()
        })
    }

    /// The inner width of all the FFNs that one token goes through in a layer.
    pub fn active_ffn_width(&self) -> f64 {
        let routed = self.ffn_width() as f64 * self.experts.map_or(1, |_| self.active_experts) as f64;
        (routed + self.architecture.shared_ffn as f64).max(self.architecture.dense_ffn as f64)
    }
}
