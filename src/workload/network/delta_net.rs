//! Gated DeltaNet: a short convolution, the delta rule, and a gated norm of each head.

use super::Network;
use super::modules::{Input, Linear};
use crate::compute::ops::delta::Recurrence;
use crate::compute::ops::norm::{Ending, Norm};
use crate::compute::tensor::TensorId;
use crate::model::DeltaNet;

impl Network<'_> {
    pub(super) fn delta_net(&mut self, own: &DeltaNet, x: Input, residual: Option<TensorId>) -> TensorId {
        let [qkv, z, gates, out] = own.projections(self.model.hidden);
        let [qkv, z] = self.side_by_side([qkv, z], x);
        let gates = self.linear(Linear::of(gates), x);
        let recalled = self.recall(own, qkv, gates);
        // Unlike the model's other norms, this one stores its weights as they are.
        let norm = Norm { centered: false, weight_offset: 0.0, ..self.norm_options() };
        let weight = self.vector("delta_norm.weight", &[1, own.value_len], 1);
        let normed = self.graph.norm_with(
            norm,
            recalled,
            (weight, None),
            Ending { gate: Some(z), ..Ending::default() },
        );
        self.linear(Linear { residual, ..Linear::of(out) }, normed)
    }

    /// Takes the tokens through the layer's two states. `qkv` is a tensor and its first column.
    pub(super) fn recall(&mut self, own: &DeltaNet, qkv: (TensorId, u64), gates: TensorId) -> TensorId {
        let &DeltaNet { taps, key_heads, key_len, value_heads, value_len } = own;
        let weight = self.vector("convolution.weight", &[taps, own.channels()], taps);
        let earlier = self.recurrence("inputs", &[taps - 1, own.channels()]);
        let convolved = self.graph.convolve(qkv, weight, earlier);

        let decay =
            ["log_rate.weight", "step_bias.weight"].map(|name| self.vector(name, &[1, value_heads], 1));
        let earlier = self.recurrence("state", &[key_heads, value_heads / key_heads, value_len, key_len]);
        self.graph.delta(convolved, gates, decay, earlier)
    }

    /// A state with this shape for each sequence.
    fn recurrence(&mut self, name: &str, shape: &[u64]) -> Recurrence {
        let shape = [&[self.step.batch], shape].concat();
        let state = self.lasting(name, |graph, name| graph.state(name, &shape));
        Recurrence { state, sequences: self.tokens.sequences, is_fresh: self.tokens.positions.start == 0 }
    }
}
