//! One transformer layer. Each tensor is dropped at the point where transformers' own variable releases it.

use super::autograd::TorchTensor;
use super::modules::{Matrix, TorchModel};

impl TorchModel<'_> {
    pub fn layer(&mut self, number: u64, x: &TorchTensor) -> TorchTensor {
        let (model, behaviour, hidden) = (self.model, self.behaviour, self.model.hidden);
        let normed =
            if model.pre_norm && model.layer(number).norms_input { self.norm(x, hidden) } else { x.clone() };
        let (attended, _probabilities) = self.attention(number, &normed);
        let _normed = Some(normed).filter(|_| behaviour.keeps_normed_input);
        let attended = self.branch_norm(attended);
        let attended = self.dropout(
            attended,
            if behaviour.no_dropout_after_attention { 0.0 } else { model.residual_dropout },
        );
        if model.parallel {
            let normed = self.norm(x, hidden);
            let mut sum = self.feed_forward(normed).0;
            sum = self.tape.add(&sum, &attended);
            return self.tape.add(&sum, x);
        }
        let stream = self.residual(x, &attended);
        let _attended = Some(attended).filter(|_| behaviour.keeps_attention_output);
        let normed = if model.pre_norm { self.norm(&stream, hidden) } else { stream.clone() };
        let (output, _activation) = self.feed_forward(normed);
        let output = self.branch_norm(output);
        self.residual(&stream, &output)
    }

    fn branch_norm(&mut self, x: TorchTensor) -> TorchTensor {
        if self.model.branch_norms { self.norm(&x, self.model.hidden) } else { x }
    }

    fn residual(&mut self, stream: &TorchTensor, branch: &TorchTensor) -> TorchTensor {
        let sum = self.tape.add(stream, branch);
        if self.model.pre_norm { sum } else { self.norm(&sum, self.model.hidden) }
    }

    /// Returns the output, and also the activation if this family's layer keeps that alive.
    fn feed_forward(&mut self, x: TorchTensor) -> (TorchTensor, Option<TorchTensor>) {
        let model = self.model;
        if let Some(experts) = model.experts {
            return (self.mixture(&x, experts), None);
        }
        let (hidden, ffn) = (model.hidden, model.ffn_width());
        let matrix = |modules, shape| Matrix::new(modules, shape, model.ffn_bias);
        if model.gated && self.family.fuses_gate() {
            let both = self.linear(matrix(&["gate", "up"], [hidden, 2 * ffn]), &x);
            let inner = self.gate_halves(&both);
            let output = self.linear(matrix(&["down"], [ffn, hidden]), &inner);
            return (self.dropout(output, model.residual_dropout), None);
        }
        let mut inner = self.linear(matrix(if model.gated { &["gate"] } else { &["up"] }, [hidden, ffn]), &x);
        let x = Some(x).filter(|_| model.gated || !self.behaviour.frees_ffn_input);
        inner = self.activate(&inner);
        if let Some(x) = x.as_ref().filter(|_| model.gated) {
            let up = self.linear(matrix(&["up"], [hidden, ffn]), x);
            inner = self.tape.multiply(&inner, &up);
        }
        let activation = self.behaviour.keeps_activation.then(|| inner.clone());
        inner = self.linear(matrix(&["down"], [ffn, hidden]), &inner);
        (self.dropout(inner, model.residual_dropout), activation)
    }

    fn activate(&mut self, x: &TorchTensor) -> TorchTensor {
        match self.model.composed_activation {
            true => self.tape.composed_gelu(x, self.promoted(x)),
            false => self.tape.activate(x, self.model.activation),
        }
    }

    /// Multiplies one half of `both` by the activation of the other. The halves' gradients are joined in one step.
    pub fn gate_halves(&mut self, both: &TorchTensor) -> TorchTensor {
        let [gate, up] = self.tape.halves(both);
        let activated = self.activate(&gate);
        self.tape.multiply(&activated, &up)
    }
}
