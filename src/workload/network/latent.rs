//! Latent attention. The cache is never expanded into keys and values. Instead each head takes its query into the latent's
//! space, and its result out of that.

use super::modules::{Input, Linear};
use super::{Network, Tokens};
use crate::compute::ops::append::CacheRows;
use crate::compute::ops::append_latent::LatentTokens;
use crate::compute::ops::attention::FusedAttention;
use crate::compute::ops::combine::Ending;
use crate::compute::ops::norm::Norm;
use crate::compute::tensor::{Mask, Span, TensorId};
use crate::model::Latent;

impl Network<'_> {
    pub(super) fn latent_attention(
        &mut self,
        own: &Latent,
        x: Input,
        residual: Option<TensorId>,
    ) -> TensorId {
        let [q_down, q, latent, out] = own.projections(self.model.hidden);
        let latent = self.linear(Linear::of(latent), x);
        let of_queries = own.q_rank.map_or(x, |_| {
            let narrow = self.linear(Linear::of(q_down), x);
            self.norm_for_modules("q_down_norm", narrow)
        });
        let q = self.linear(Linear::of(q), of_queries);
        let attended = self.attend_to_latent(own, [q, latent]);
        self.linear(Linear { residual, ..Linear::of(out) }, attended)
    }

    /// Adds the tokens' latents to the layer's cache, and attends to that. Gives `[sequences, tokens, heads * value_len]`.
    pub(super) fn attend_to_latent(&mut self, own: &Latent, [q, latent]: [TensorId; 2]) -> TensorId {
        let (Tokens { sequences, positions }, head) = (self.tokens, own.plain_len + own.rotary_len);
        let [inward, outward] = own.by_head().map(|(module, shape)| self.matrix(module, &shape, shape[2]));
        let absorbed = self.graph.linear_by_head("absorbed", q, head, inward);

        let keys = self.cache_tensor(self.named("latents"), [1, self.step.seq, own.kv_rank + own.rotary_len]);
        let cache = CacheRows { tensors: [keys; 2], sequences, positions };
        let norm = (
            Norm { centered: false, ..self.norm_options() },
            self.vector("latent_norm.weight", &[1, own.kv_rank], 1),
        );
        let queries =
            self.graph.append_latent(LatentTokens { cache, q, absorbed, latent, rotary: own.rotary(), norm });

        let usual = FusedAttention::new(Mask::CAUSAL, (head as f32).sqrt().recip());
        let visible = CacheRows { positions: Span::new(0, positions.end), ..cache };
        let attention = FusedAttention { value_len: Some(own.kv_rank), ..usual };
        let attended = self.attend_to_stored(attention, queries, visible, Ending::default());
        self.graph.linear_by_head("attended", attended, own.kv_rank, outward)
    }
}
