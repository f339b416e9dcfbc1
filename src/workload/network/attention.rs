//! Self-attention, on the step's own keys or on those of a cache.

use super::modules::{Input, Linear};
use super::{Network, Tokens};
use crate::compute::ops::append::{CacheRows, NewTokens};
use crate::compute::ops::attention::{FusedAttention, Qkv};
use crate::compute::ops::attention_decode::MAX_HEAD;
use crate::compute::ops::combine::Ending;
use crate::compute::ops::matmul::{Factors, Matmul};
use crate::compute::tensor::{Role, Span, TensorId};
use crate::model::{Projection, SelfAttention};

fn fused(own: &SelfAttention) -> FusedAttention {
    let scale = own.query_scalar.unwrap_or(own.key_len as f32).sqrt().recip();
    FusedAttention { cap: own.cap, ..FusedAttention::new(own.mask(), scale) }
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
        let merged = if self.cache.is_some() {
            let projected = self.projected(own, [q, k, v], x);
            self.attend_to_cache(own, projected)
        } else {
            let [q, k, v] = [q, k, v].map(|projection| self.by_head(own, projection, x));
            self.attend_and_merge(own, Qkv { q, k, v, key_lengths })
        };
        self.linear(Linear { residual, ..Linear::of(out) }, merged)
    }

    /// As in [`NewTokens`].
    fn projected(
        &mut self,
        own: &SelfAttention,
        [q, k, v]: [Projection; 3],
        x: Input,
    ) -> [(TensorId, u64); 3] {
        if own.shares_cache {
            [(self.linear(Linear::of(q), x), 0); 3]
        } else if own.keys_are_values {
            let [q, k] = self.side_by_side([q, k], x);
            [q, k, k]
        } else if own.norms_projections {
            let modules = [q, k, v].map(|module| (module, self.linear(Linear::of(module), x)));
            modules.map(|(module, x)| (self.normed_projection(own, module, x), 0))
        } else {
            self.side_by_side([q, k, v], x)
        }
    }

    fn normed_projection(
        &mut self,
        own: &SelfAttention,
        Projection { module, .. }: Projection,
        x: TensorId,
    ) -> TensorId {
        if own.norms_projections && module != "v" { self.norm(&format!("{module}_norm"), x) } else { x }
    }

    /// Gives `[batch, kv_heads, group, seq, head]`.
    fn by_head(&mut self, own: &SelfAttention, projection: Projection, x: Input) -> TensorId {
        let (module, group) = (projection.module, projection.outputs / own.key_len / own.kv_heads);
        let projected = self.linear(Linear::of(projection), x);
        let mut projected = self.normed_projection(own, projection, projected);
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
            let (attended, sinks) = (self.graph.attention(fused(own), inputs), self.sinks(own));
            return self.graph.combine(attended, Ending { sinks, gate: None });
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
    pub(super) fn attend_to_cache(
        &mut self,
        own: &SelfAttention,
        projected: [(TensorId, u64); 3],
    ) -> TensorId {
        let Tokens { sequences, positions } = self.tokens;
        // The first token of a chunk still sees its whole window when the last one has been stored.
        let before = own.window.map_or(self.step.seq, |window| window - 1);
        let capacity = self.step.seq.min(before + self.cache.map_or(0, |cache| cache.chunk));
        let owner = self.model.cache_owner(self.layer.unwrap_or(0)).expect("the model has no missing part");
        let tensors = ["keys", "values"]
            .map(|name| self.cache_tensor(format!("{owner}.{name}"), [own.kv_heads, capacity, own.key_len]));
        let norm = own.norms_keys.then(|| {
            let names = ["q_norm.weight", if own.shares_cache { "q_norm.weight" } else { "k_norm.weight" }];
            (self.norm_options(), names.map(|name| self.vector(name, &[1, own.key_len], 1)))
        });
        let (attention, cache) = (fused(own), CacheRows { tensors, sequences, positions });
        let tokens = NewTokens {
            cache,
            projected,
            group: own.heads / own.kv_heads,
            rotary: own.rotary(),
            norm,
            norms_values: own.norms_values,
            is_stored: own.shares_cache,
        };
        // The gates follow the queries.
        let gate = own.is_gated.then_some((projected[0].0, projected[0].1 + own.heads * own.key_len));
        let ending = Ending { sinks: self.sinks(own), gate };
        let visible = Span::new(positions.start.saturating_sub(before), positions.end);
        if positions.len() == 1 && own.key_len <= MAX_HEAD && !own.shares_cache {
            let runs = self.graph.attention_decode(attention, tokens, visible.len());
            return self.graph.append_combine(attention, tokens, runs, ending);
        }
        let q = self.graph.append(tokens);
        self.attend_to_stored(attention, q, CacheRows { positions: visible, ..cache }, ending)
    }

    /// Attention of queries by head, whose own keys are the last of `visible`.
    pub(super) fn attend_to_stored(
        &mut self,
        attention: FusedAttention,
        q: TensorId,
        visible: CacheRows,
        ending: Ending,
    ) -> TensorId {
        if self.tokens.positions.len() == 1 {
            let runs = self.graph.attention_in_runs(attention, q, visible);
            return self.graph.combine_runs(runs, ending);
        }
        let attended = self.graph.attention_on_cache(attention, q, visible);
        self.graph.combine(attended, ending)
    }

    fn sinks(&mut self, own: &SelfAttention) -> Option<TensorId> {
        own.has_sinks.then(|| self.vector("attention.sinks", &[1, own.heads], 1))
    }
}
