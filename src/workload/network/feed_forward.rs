//! The FFN, which may be a mixture of experts.

use super::Network;
use super::modules::{Input, Linear};
use crate::compute::graph::Routing;
use crate::compute::ops::Function;
use crate::compute::ops::embed::Embed;
use crate::compute::tensor::{Lookup, TensorId};
use crate::model::{Dense, Experts, Ffn};

/// From this many rows for each expert on, it pays to sort the rows, so that they share the reads of its weights.
const ROWS_TO_SORT: u64 = 2;

impl Network<'_> {
    /// Takes `[.., hidden]` to `[.., ffn]` and back, and adds `residual`.
    pub fn feed_forward(&mut self, ffn: &Ffn, x: Input, residual: Option<TensorId>) -> TensorId {
        match ffn {
            Ffn::Experts(experts) => {
                let x = self.computed(x);
                self.mixture(experts, x, residual)
            }
            Ffn::Dense(dense) => self.up_and_down(dense, x, None, residual),
        }
    }

    fn up_and_down(
        &mut self,
        ffn: &Dense,
        x: Input,
        experts: Option<(TensorId, Routing)>,
        residual: Option<TensorId>,
    ) -> TensorId {
        let [gate, up, down] =
            ffn.projections(self.model.hidden).map(|projection| Linear { experts, ..Linear::of(projection) });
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

    /// Each token gets a row for each of its experts. The rows go through the FFN, and are then blended.
    fn mixture(&mut self, ffn: &Experts, x: TensorId, residual: Option<TensorId>) -> TensorId {
        let (shape, experts, active) = (self.graph[x].shape.clone(), ffn.count, ffn.active);
        let by_choice = [self.graph[x].rows(), active];
        let useful_rows = by_choice[0].saturating_mul(active);
        let (chosen, sorted) = *self.choices.get_or_insert_with(|| {
            let chosen = self.graph.expert_ids(&by_choice);
            (
                chosen,
                (useful_rows >= ROWS_TO_SORT * experts).then(|| self.graph.room_to_sort(chosen, experts)),
            )
        });
        let logits = self.linear(Linear::of(ffn.router(self.model.hidden)), x);
        let shares = self.graph.route(logits, chosen, ffn.normalises_shares);
        let outputs = if let Some(sorted) = sorted {
            self.graph.sort(chosen, sorted);
            let (given, count) = (Embed::plain(Lookup::Given), self.graph[sorted.tokens].rows());
            let rows = self.graph.embed(given, x, Some(sorted.tokens), &[count]);
            let outputs =
                self.up_and_down(&ffn.each, rows.into(), Some((sorted.experts, sorted.routing)), None);
            self.graph.embed(given, outputs, Some(sorted.places), &by_choice)
        } else {
            let rows = self.graph.embed(Embed::plain(Lookup::Repeated(active)), x, None, &by_choice);
            self.up_and_down(
                &ffn.each,
                rows.into(),
                Some((chosen, Routing { block: 1, useful_rows, active })),
                None,
            )
        };
        self.graph.blend(outputs, shares, residual, &shape)
    }
}
