//! One transformer layer. Each tensor is dropped at the point where transformers' own variable releases it.

use super::autograd::TorchTensor;
use super::modules::TorchModel;
use crate::model::{Dense, Ffn, Norms};

impl TorchModel<'_> {
    pub fn layer(&mut self, number: u64, x: &TorchTensor) -> TorchTensor {
        let (layer, behaviour, hidden) =
            (&self.model.layers[number as usize], self.behaviour, self.model.hidden);
        let normed = if matches!(layer.norms, Norms::After | Norms::BeforeFfnOnly) {
            x.clone()
        } else {
            self.norm(x, hidden)
        };
        let own = layer.attention().expect("only attention is simulated");
        let (attended, _probabilities) = self.attention(number, own, &normed);
        let _normed = Some(normed).filter(|_| behaviour.keeps_normed_input);
        let attended = self.norm_if(layer.norms == Norms::Around, attended);
        let attended = self.dropout(
            attended,
            if behaviour.no_dropout_after_attention { 0.0 } else { self.config.residual_dropout },
        );
        if layer.norms == Norms::Parallel {
            let normed = self.norm(x, hidden);
            let mut sum = self.feed_forward(&layer.ffn, normed).0;
            sum = self.tape.add(&sum, &attended);
            return self.tape.add(&sum, x);
        }
        let stream = self.residual(layer.norms, x, &attended);
        let _attended = Some(attended).filter(|_| behaviour.keeps_attention_output);
        let normed = self.norm_if(layer.norms != Norms::After, stream.clone());
        let (output, _activation) = self.feed_forward(&layer.ffn, normed);
        let output = self.norm_if(layer.norms == Norms::Around, output);
        self.residual(layer.norms, &stream, &output)
    }

    pub fn norm_if(&mut self, has_norm: bool, x: TorchTensor) -> TorchTensor {
        if has_norm { self.norm(&x, self.model.hidden) } else { x }
    }

    fn residual(&mut self, norms: Norms, stream: &TorchTensor, branch: &TorchTensor) -> TorchTensor {
        let sum = self.tape.add(stream, branch);
        self.norm_if(norms == Norms::After, sum)
    }

    /// Returns the output, and also the activation if this family's layer keeps that alive.
    fn feed_forward(&mut self, ffn: &Ffn, x: TorchTensor) -> (TorchTensor, Option<TorchTensor>) {
        let ffn = match ffn {
            Ffn::Experts(experts) => return (self.mixture(experts, &x), None),
            Ffn::Dense(dense) => dense,
        };
        let [gate, up, down] = ffn.projections(self.model.hidden);
        if ffn.is_gated && self.family.fuses("gate", "up") {
            let both = self.fused_linear(&[gate, up], None, &x);
            let inner = self.gate_halves(ffn, &both);
            let output = self.linear(down, &inner);
            return (self.dropout(output, self.config.residual_dropout), None);
        }
        let mut inner = self.linear(if ffn.is_gated { gate } else { up }, &x);
        let x = Some(x).filter(|_| ffn.is_gated || !self.behaviour.frees_ffn_input);
        inner = self.activate(ffn, &inner);
        if let Some(x) = x.as_ref().filter(|_| ffn.is_gated) {
            let up = self.linear(up, x);
            inner = self.tape.multiply(&inner, &up);
        }
        let activation = self.behaviour.keeps_activation.then(|| inner.clone());
        inner = self.linear(down, &inner);
        (self.dropout(inner, self.config.residual_dropout), activation)
    }

    fn activate(&mut self, ffn: &Dense, x: &TorchTensor) -> TorchTensor {
        match self.config.composes_activation && ffn.activation == self.workload.own_model().ffn().activation
        {
            true => self.tape.composed_gelu(x, self.promoted(x)),
            false => self.tape.activate(x, ffn.activation),
        }
    }

    /// Multiplies one half of `both` by the activation of the other. The halves' gradients are joined in one step.
    pub fn gate_halves(&mut self, ffn: &Dense, both: &TorchTensor) -> TorchTensor {
        let [gate, up] = self.tape.halves(both);
        let activated = self.activate(ffn, &gate);
        self.tape.multiply(&activated, &up)
    }
}
