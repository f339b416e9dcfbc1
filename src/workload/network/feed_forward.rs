//! The FFN, which may be a mixture of experts.

use super::Network;
use super::modules::{Input, Linear};
use crate::compute::graph::Routing;
use crate::compute::ops::Function;
use crate::compute::ops::embed::Embed;
use crate::compute::ops::route::ByExpert;
use crate::compute::tensor::{Lookup, TensorId};
use crate::model::{Dense, Experts, Ffn, Projection};

/// From this many rows for each expert on, it pays to sort the rows, so that they share the reads of its weights.
const ROWS_TO_SORT: u64 = 2;
/// A trained bias balances the experts. A random one would favour a few, unless it is as small as a weight with this fan-in.
const BIAS_FAN_IN: u64 = 1 << 20;

impl Network<'_> {
    /// Takes `[.., hidden]` to `[.., ffn]` and back, and adds `residual`.
    pub fn feed_forward(&mut self, ffn: &Ffn, x: Input, residual: Option<TensorId>) -> TensorId {
        match ffn {
            Ffn::Experts(experts) => {
                let x = self.computed(x);
                self.mixture(experts, x, residual)
            }
            Ffn::Dense(dense) => {
                self.up_and_down(dense, dense.projections(self.model.hidden), x, None, residual)
            }
        }
    }

    fn up_and_down(
        &mut self,
        ffn: &Dense,
        projections: [Projection; 3],
        x: Input,
        experts: Option<(TensorId, Routing)>,
        residual: Option<TensorId>,
    ) -> TensorId {
        let [gate, up, down] = projections.map(|projection| Linear { experts, ..Linear::of(projection) });
        let (activation, of_up) = match ffn.clamps_gate {
            true => (Some(Function::ClampedSwish), Some(Function::ClampedShift)),
            false => (Some(ffn.activation), None),
        };
        let wide = if !ffn.is_gated {
            self.linear(Linear { activation, ..up }, x)
        } else if self.step.storage.is_some() || (ffn.has_bias && !self.step.trains) {
            self.gated([Linear { activation, ..gate }, Linear { activation: of_up, ..up }], x)
        } else {
            let halves = [gate, up].map(|half| self.linear(half, x));
            self.graph.gate("gated", ffn.activation, halves)
        };
        self.linear(Linear { residual, ..down }, wide)
    }

    fn shared_ffn(&mut self, ffn: &Experts, x: Input, residual: Option<TensorId>) -> Option<TensorId> {
        Some(self.up_and_down(&ffn.shared?, ffn.shared_projections(self.model.hidden)?, x, None, residual))
    }

    fn mixture(&mut self, ffn: &Experts, x: TensorId, residual: Option<TensorId>) -> TensorId {
        let (hidden, is_sigmoid) = (self.model.hidden, ffn.router.is_sigmoid);
        let activation = is_sigmoid.then_some(Function::Sigmoid);
        let logits = self.linear(Linear { activation, ..Linear::of(ffn.router_projection(hidden)) }, x);
        let bias = is_sigmoid.then(|| self.vector("router_choice.bias", &[1, ffn.count], BIAS_FAN_IN));
        let gated = ffn.shared.and(ffn.shared_router(hidden)).and_then(|router| {
            let share = self.linear(Linear { activation: Some(Function::Sigmoid), ..Linear::of(router) }, x);
            Some([self.shared_ffn(ffn, x.into(), None)?, share])
        });
        let residual =
            if gated.is_some() { residual } else { self.shared_ffn(ffn, x.into(), residual).or(residual) };
        let routed = self.routed(ffn, x, logits, bias.map(ByExpert::Bias));
        self.graph.blend(routed, gated, residual, &self.graph[x].shape.clone())
    }

    /// Gemma 4's mixture. Only the shared FFN reads `x`, and the router and the experts norm the stream for themselves.
    pub(super) fn mixture_with_norms(&mut self, ffn: &Experts, x: Input, stream: TensorId) -> TensorId {
        let (hidden, of_router) = (self.model.hidden, self.norm_for_modules("router_norm", stream));
        let logits = self.linear(Linear::of(ffn.router_projection(hidden)), of_router);
        let of_experts = self.norm("experts_norm", stream);
        let shared = self.shared_ffn(ffn, x, None).map(|shared| self.norm("shared_out_norm", shared));
        let scales = self.vector("expert_scales.weight", &[1, ffn.count], 1);
        let routed = self.routed(
            ffn,
            of_experts,
            logits,
            Some(ByExpert::Scales(scales, (hidden as f32).sqrt().recip())),
        );
        let blended = self.graph.blend(routed, None, None, &self.graph[stream].shape.clone());
        match shared {
            Some(shared) => self.normed_sum("experts_out_norm", blended, shared, None),
            None => self.norm("experts_out_norm", blended),
        }
    }

    /// Each token gets a row for each of its experts. Gives what the FFN makes of those rows, and their shares.
    fn routed(
        &mut self,
        ffn: &Experts,
        x: TensorId,
        logits: TensorId,
        own: Option<ByExpert>,
    ) -> [TensorId; 2] {
        let (experts, active, projections) = (ffn.count, ffn.active, ffn.each.projections(self.model.hidden));
        let by_choice = [self.graph[x].rows(), active];
        let useful_rows = by_choice[0].saturating_mul(active);
        let (chosen, sorted) = *self.choices.get_or_insert_with(|| {
            let chosen = self.graph.expert_ids(&by_choice);
            (
                chosen,
                (useful_rows >= ROWS_TO_SORT * experts).then(|| self.graph.room_to_sort(chosen, experts)),
            )
        });
        let shares = self.graph.route(ffn.router, logits, chosen, own);
        let outputs = if let Some(sorted) = sorted {
            self.graph.sort(chosen, sorted);
            let (given, count) = (Embed::plain(Lookup::Given), self.graph[sorted.tokens].rows());
            let rows = self.graph.embed(given, x, Some(sorted.tokens), &[count]);
            let outputs = self.up_and_down(
                &ffn.each,
                projections,
                rows.into(),
                Some((sorted.experts, sorted.routing)),
                None,
            );
            self.graph.embed(given, outputs, Some(sorted.places), &by_choice)
        } else {
            let rows = self.graph.embed(Embed::plain(Lookup::Repeated(active)), x, None, &by_choice);
            let routing = Routing { block: 1, useful_rows, active };
            self.up_and_down(&ffn.each, projections, rows.into(), Some((chosen, routing)), None)
        };
        [outputs, shares]
    }
}
