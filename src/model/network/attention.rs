//! Self-attention, on the step's own keys or on those of a cache.

use super::modules::Linear;
use super::{CacheShape, Network, Tokens};
use crate::model::Layer;
use crate::ops::UNIT_NOISE;
use crate::ops::attention::{Attended, FusedAttention, Qkv};
use crate::ops::cache::CacheRows;
use crate::ops::matmul::{Factors, Matmul};
use crate::tensor::{Lifetime, Mask, Role, Span, TensorId};

impl Network<'_> {
    /// The input and the output are both `[sequences, tokens, hidden]`.
    pub(super) fn self_attention(
        &mut self,
        layer: Layer,
        x: TensorId,
        key_lengths: TensorId,
        residual: Option<TensorId>,
    ) -> TensorId {
        let model = self.model;
        let merged = if let Some(cache) = self.step.cache {
            let projected = self.projections().map(|projection| self.linear(projection, x));
            self.attend_to_cache(layer, cache, projected)
        } else {
            let [q, k, v] = self.projections().map(|projection| self.by_head(layer, projection, x));
            self.attend_and_merge(layer.mask, Qkv { q, k, v, key_lengths })
        };
        self.linear(Linear { residual, ..Linear::new("out", model.hidden, model.out_bias) }, merged)
    }

    fn projections(&self) -> [Linear; 3] {
        let model = self.model;
        [("q", model.heads), ("k", model.kv_head_count()), ("v", model.kv_head_count())]
            .map(|(module, heads)| Linear::new(module, heads * model.head_size(), model.qkv_bias))
    }

    /// Gives `[batch, kv_heads, group, seq, head]`.
    fn by_head(&mut self, layer: Layer, projection: Linear, x: TensorId) -> TensorId {
        let (module, kv_heads) = (projection.module, self.model.kv_head_count());
        let group = projection.cols / self.model.head_size() / kv_heads;
        let mut projected = self.linear(projection, x);
        if module != "v" && self.model.qk_norm {
            let by_head = self.graph.split_heads(projected, kv_heads, group, None);
            let normed = self.norm(&format!("{module}_norm"), by_head);
            projected = self.graph.merge_heads(normed, None);
        }
        self.graph.split_heads(projected, kv_heads, group, layer.rotary.filter(|_| module != "v"))
    }

    fn attend_and_merge(&mut self, mask: Mask, inputs: Qkv) -> TensorId {
        if self.step.keeps_kv_cache {
            for cached in [inputs.k, inputs.v] {
                self.graph.keep(cached, "kv_cache");
                self.graph.tensors[cached.0].role = Role::KvCache;
            }
        }
        if self.model.sinks {
            let attended = self.graph.attention(self.attention_through(mask), inputs);
            return self.combine(attended);
        }
        let attended = self.attend(mask, inputs);
        self.graph.merge_heads(attended, None)
    }

    fn attention_through(&self, mask: Mask) -> FusedAttention {
        let scale = self.model.query_scalar.unwrap_or(self.model.head_size() as f32).sqrt().recip();
        FusedAttention { mask, scale, cap: self.model.score_cap }
    }

    pub fn attend(&mut self, mask: Mask, inputs: Qkv) -> TensorId {
        let attention = self.attention_through(mask);
        if self.step.fuses_attention {
            return self.graph.attention(attention, inputs).out;
        }
        let masked = Matmul { mask: Some(mask), ..Matmul::PLAIN };
        let scaled = Matmul { transposed_b: true, scale: attention.scale, ..masked };
        // [batch, kv_heads, group, seq, seq]
        let scores = self.graph.matmul("scores", scaled, Factors::of(inputs.q, inputs.k));
        let scores = attention.cap.map_or(scores, |cap| self.graph.cap("capped_scores", cap, scores));
        let probabilities = self.graph.softmax(mask, scores, inputs.key_lengths);
        self.graph.matmul("attended", masked, Factors::of(probabilities, inputs.v))
    }

    /// Adds the tokens' keys and values to the layer's cache, and attends to that. The queries, keys, values and
    /// the result are all `[sequences, tokens, width]`.
    pub fn attend_to_cache(&mut self, layer: Layer, shape: CacheShape, projected: [TensorId; 3]) -> TensorId {
        let (Tokens { sequences, positions }, head) = (self.tokens, self.model.head_size());
        // The first token of a chunk still sees its whole window when the last one has been stored.
        let before = layer.mask.window.map_or(self.step.seq, |window| window - 1);
        let dims =
            [self.step.batch, self.model.kv_head_count(), 1, self.step.seq.min(before + shape.chunk), head];
        let tensors = ["keys", "values"].map(|name| {
            self.lasting(name, |graph, name| {
                let cache = graph.add(name, &dims, Role::KvCache, Lifetime::Always, UNIT_NOISE);
                graph.stored_as(shape.dtype, cache)
            })
        });
        let norm = self.model.qk_norm.then(|| {
            (
                self.norm_options(),
                ["q_norm.weight", "k_norm.weight"].map(|name| self.vector(name, &[1, head], 1)),
            )
        });
        let q = self.graph.append(CacheRows { tensors, sequences, positions }, projected, layer.rotary, norm);

        let visible = Span::new(positions.start.saturating_sub(before), positions.end);
        let (attention, cache) =
            (self.attention_through(layer.mask), CacheRows { tensors, sequences, positions: visible });
        let attended = match positions.len() {
            1 => self.graph.attention_decode(attention, q, cache),
            _ => self.graph.attention_on_cache(attention, q, cache),
        };
        self.combine(attended)
    }

    fn combine(&mut self, attended: Attended) -> TensorId {
        let sinks = self.model.sinks.then(|| self.vector("attention.sinks", &[1, self.model.heads], 1));
        self.graph.combine(attended, sinks)
    }
}
