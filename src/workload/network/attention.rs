//! Self-attention, on the step's own keys or on those of a cache.

use super::modules::{Input, Linear};
use super::{CacheShape, Network, Tokens};
use crate::compute::ops::UNIT_NOISE;
use crate::compute::ops::append::{CacheRows, NewTokens};
use crate::compute::ops::attention::{Attended, FusedAttention, Qkv};
use crate::compute::ops::matmul::{Factors, Matmul};
use crate::compute::tensor::{Lifetime, Role, Span, TensorId};
use crate::model::{Projection, SelfAttention};

fn fused(own: &SelfAttention) -> FusedAttention {
    let scale = own.query_scalar.unwrap_or(own.key_len as f32).sqrt().recip();
    FusedAttention { mask: own.mask(), scale, cap: own.cap }
}

impl Network<'_> {
    /// The input and the output are both `[sequences, tokens, hidden]`.
    pub(super) fn self_attention(
        &mut self,
        own: &SelfAttention,
        x: Input,
        key_lengths: TensorId,
        residual: Option<TensorId>,
    ) -> TensorId {
        let [q, k, v, out] = own.projections(self.model.hidden);
        let merged = if let Some(cache) = self.step.cache {
            let projected = self.side_by_side([q, k, v], x);
            self.attend_to_cache(own, cache, projected)
        } else {
            let [q, k, v] = [q, k, v].map(|projection| self.by_head(own, projection, x));
            self.attend_and_merge(own, Qkv { q, k, v, key_lengths })
        };
        self.linear(Linear { residual, ..Linear::of(out) }, merged)
    }

    /// Gives `[batch, kv_heads, group, seq, head]`.
    fn by_head(&mut self, own: &SelfAttention, projection: Projection, x: Input) -> TensorId {
        let (module, group) = (projection.module, projection.outputs / own.key_len / own.kv_heads);
        let mut projected = self.linear(Linear::of(projection), x);
        if module != "v" && own.norms_keys {
            let by_head = self.graph.split_heads(projected, own.kv_heads, group, None);
            let normed = self.norm(&format!("{module}_norm"), by_head);
            projected = self.graph.merge_heads(normed, None);
        }
        self.graph.split_heads(projected, own.kv_heads, group, own.rotary().filter(|_| module != "v"))
    }

    fn attend_and_merge(&mut self, own: &SelfAttention, inputs: Qkv) -> TensorId {
        if self.step.keeps_kv_cache {
            for cached in [inputs.k, inputs.v] {
                self.graph.keep(cached, "kv_cache");
                self.graph.tensors[cached.0].role = Role::KvCache;
            }
        }
        if own.has_sinks {
            let attended = self.graph.attention(fused(own), inputs);
            return self.combine(own, attended);
        }
        let attended = self.attend(own, inputs);
        self.graph.merge_heads(attended, None)
    }

    pub fn attend(&mut self, own: &SelfAttention, inputs: Qkv) -> TensorId {
        let attention @ FusedAttention { mask, .. } = fused(own);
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

    /// Adds the tokens' keys and values to the layer's cache, and attends to that. `projected` is as in
    /// [`NewTokens`], and the result is `[sequences, tokens, width]`.
    pub fn attend_to_cache(
        &mut self,
        own: &SelfAttention,
        shape: CacheShape,
        projected: [(TensorId, u64); 3],
    ) -> TensorId {
        let Tokens { sequences, positions } = self.tokens;
        // The first token of a chunk still sees its whole window when the last one has been stored.
        let before = own.window.map_or(self.step.seq, |window| window - 1);
        let dims =
            [self.step.batch, own.own_kv_heads(), 1, self.step.seq.min(before + shape.chunk), own.key_len];
        let tensors = ["keys", "values"].map(|name| {
            self.lasting(name, |graph, name| {
                let cache = graph.add(name, &dims, Role::KvCache, Lifetime::Always, UNIT_NOISE);
                graph.stored_as(shape.dtype, cache)
            })
        });
        let norm = own.norms_keys.then(|| {
            (
                self.norm_options(),
                ["q_norm.weight", "k_norm.weight"].map(|name| self.vector(name, &[1, own.key_len], 1)),
            )
        });
        let (attention, cache) = (fused(own), CacheRows { tensors, sequences, positions });
        let tokens =
            NewTokens { cache, projected, group: own.heads / own.kv_heads, rotary: own.rotary(), norm };
        let visible = Span::new(positions.start.saturating_sub(before), positions.end);
        if positions.len() == 1 {
            let (runs, sinks) =
                (self.graph.attention_decode(attention, tokens, visible.len()), self.sinks(own));
            return self.graph.append_combine(attention, tokens, runs, sinks);
        }
        let q = self.graph.append(tokens);
        let attended = self.graph.attention_on_cache(attention, q, CacheRows { positions: visible, ..cache });
        self.combine(own, attended)
    }

    fn sinks(&mut self, own: &SelfAttention) -> Option<TensorId> {
        own.has_sinks.then(|| self.vector("attention.sinks", &[1, own.heads], 1))
    }

    fn combine(&mut self, own: &SelfAttention, attended: Attended) -> TensorId {
        let sinks = self.sinks(own);
        self.graph.combine(attended, sinks)
    }
}
