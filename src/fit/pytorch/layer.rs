//! One transformer layer. Each tensor is dropped at the point where transformers' own variable releases it.

use super::autograd::TorchTensor;
use super::modules::TorchModel;

impl TorchModel<'_> {
    pub fn layer(&mut self, x: &TorchTensor) -> TorchTensor {
        let (model, behaviour, hidden) = (self.model, self.behaviour, self.model.hidden);
        let normed = if model.pre_norm { self.norm(x, hidden) } else { x.clone() };
        let (attended, _probabilities) = self.attention(&normed);
        let _normed = Some(normed).filter(|_| behaviour.keeps_normed_input);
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
        self.residual(&stream, &output)
    }

    fn residual(&mut self, stream: &TorchTensor, branch: &TorchTensor) -> TorchTensor {
        let sum = self.tape.add(stream, branch);
        if self.model.pre_norm { sum } else { self.norm(&sum, self.model.hidden) }
    }

    /// Returns the output, and also the activation if this family's layer keeps that alive.
    fn feed_forward(&mut self, x: TorchTensor) -> (TorchTensor, Option<TorchTensor>) {
        let model = self.model;
        let (hidden, ffn, function) = (model.hidden, model.ffn_width(), model.activation);
        let mut inner = self.linear(&x, [hidden, ffn], model.ffn_bias);
        let x = Some(x).filter(|_| model.gated || !self.behaviour.frees_ffn_input);
        inner = if model.composed_activation {
            self.tape.composed_gelu(&inner, self.promoted(&inner))
        } else {
            self.tape.activate(&inner, function)
        };
        if let Some(x) = x.as_ref().filter(|_| model.gated) {
            let up = self.linear(x, [hidden, ffn], model.ffn_bias);
            inner = self.tape.multiply(&inner, &up);
        }
        let activation = self.behaviour.keeps_activation.then(|| inner.clone());
        inner = self.linear(&inner, [ffn, hidden], model.ffn_bias);
        (self.dropout(inner, model.residual_dropout), activation)
    }
}
