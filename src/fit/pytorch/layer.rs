//! One transformer layer. A tensor is dropped where transformers' own variable lets go of it.

use super::autograd::Tensor;
use super::modules::Network;

impl Network<'_> {
    pub fn layer(&mut self, x: &Tensor) -> Tensor {
        let (model, habits, hidden) = (self.model, self.habits, self.workload.hidden);
        let normed = if model.pre_norm { self.norm(x, hidden) } else { x.clone() };
        let (attended, _probabilities) = self.attention(&normed);
        let _normed = Some(normed).filter(|_| habits.keeps_normed_input);
        let attended = self
            .dropout(attended, if habits.no_dropout_after_attention { 0.0 } else { model.residual_dropout });
        if model.parallel {
            let normed = self.norm(x, hidden);
            let mut sum = self.feed_forward(normed).0;
            sum = self.tape.add(&sum, &attended);
            return self.tape.add(&sum, x);
        }
        let stream = self.residual(x, &attended);
        let _attended = Some(attended).filter(|_| habits.keeps_attention_output);
        let normed = if model.pre_norm { self.norm(&stream, hidden) } else { stream.clone() };
        let (output, _activation) = self.feed_forward(normed);
        self.residual(&stream, &output)
    }

    fn residual(&mut self, stream: &Tensor, branch: &Tensor) -> Tensor {
        let sum = self.tape.add(stream, branch);
        if self.model.pre_norm { sum } else { self.norm(&sum, self.workload.hidden) }
    }

    /// The output, and the activation if the caller holds that.
    fn feed_forward(&mut self, x: Tensor) -> (Tensor, Option<Tensor>) {
        let (model, workload) = (self.model, self.workload);
        let (hidden, ffn, function) = (workload.hidden, workload.ffn, workload.activation.function());
        let mut inner = self.linear(&x, [hidden, ffn], model.ffn_bias);
        let x = Some(x).filter(|_| workload.is_gated() || !self.habits.frees_ffn_input);
        inner = if model.composed_activation && function == model.activation {
            self.tape.composed_gelu(&inner, self.promoted(&inner))
        } else {
            self.tape.activate(&inner, function)
        };
        if let Some(x) = x.as_ref().filter(|_| workload.is_gated()) {
            let up = self.linear(x, [hidden, ffn], model.ffn_bias);
            inner = self.tape.multiply(&inner, &up);
        }
        let activation = self.habits.keeps_activation.then(|| inner.clone());
        inner = self.linear(&inner, [ffn, hidden], model.ffn_bias);
        (self.dropout(inner, model.residual_dropout), activation)
    }
}
