//! transformers' self-attention, eager or through `scaled_dot_product_attention`.

use super::autograd::{F32, Rule, TorchTensor};
use super::modules::TorchModel;
use crate::model::SoftmaxPrecision;
use crate::tensor::Role;
use crate::workload::Attention;

/// transformers lets PyTorch share keys among heads only up to this head size.
const MAX_GROUPED_HEAD: u64 = 256;

impl TorchModel<'_> {
    /// Returns the output and, for eager attention, the probabilities, which the caller keeps alive.
    pub fn attention(&mut self, x: &TorchTensor) -> (TorchTensor, Option<TorchTensor>) {
        let ([q, k, v], _fused) = self.queries_keys_and_values(x);
        let (attended, probabilities) = match self.workload.attention {
            Attention::Naive => self.eager(&q, &k, &v),
            Attention::Fused => (self.sdpa(&q, &k, &v), None),
        };
        let shape = [self.model.heads * self.model.head_size(), self.model.hidden];
        (self.linear(&attended, shape, self.model.out_bias), probabilities)
    }

    /// Returns q, k and v. If one fused projection made them, it also returns that projection's result, which
    /// a Python variable keeps alive.
    fn queries_keys_and_values(&mut self, x: &TorchTensor) -> ([TorchTensor; 3], Option<TorchTensor>) {
        let (model, workload) = (self.model, self.workload);
        let (head, hidden, kv_heads) = (model.head_size(), model.hidden, model.kv_head_count());
        let widths = [model.heads, kv_heads, kv_heads].map(|heads| heads * head);
        let is_fused = self.family.tensors["q"] == self.family.tensors["k"];
        let fused = is_fused.then(|| self.adapted(x, [hidden, widths.iter().sum()], model.qkv_bias));
        let [mut q, mut k, mut v] = [0, 1, 2].map(|part| {
            let shape = [hidden, widths[part]];
            let mut projected = match &fused {
                Some(fused) => self.tape.slice(fused, self.tokens() * widths[part] as f64),
                None if part == 1 => self.linear(x, shape, model.qkv_bias),
                None => self.adapted(x, shape, model.qkv_bias),
            };
            if model.qk_norm && part < 2 {
                projected = self.norm(&projected, head);
            }
            TorchTensor { strided: true, ..projected }
        });
        if let Some(angles) = self.angles.clone() {
            [q, k] = [&q, &k].map(|x| self.rotated(x, &angles));
        }
        if model.caches && !workload.checkpoint {
            self.tape.role = Role::KvCache;
            // The cache stores the values in the dtype of the keys.
            let width = k.width;
            [k, v] = [&k, &v].map(|x| self.tape.record(self.tape.empty(x.len, width), Rule::Pass, &[x], &[]));
            self.tape.role = Role::Activation;
            self.held.extend([k.clone(), v.clone()]);
        }
        ([q, k, v], fused)
    }

    fn rotated(&mut self, x: &TorchTensor, angles: &TorchTensor) -> TorchTensor {
        if !self.behaviour.rotates_a_slice {
            return self.tape.rotate(x, angles);
        }
        let part = self.tape.slice(x, (x.len * self.model.rotary_share).ceil());
        let part = self.tape.rotate(&part, angles);
        self.tape.record(self.tape.empty(x.len, part.width), Rule::Compute(0.0), &[&part, x], &[])
    }

    /// Repeats keys or values for every query head. A single KV head can be repeated without a copy.
    fn repeated(&mut self, x: &TorchTensor, len: f64) -> TorchTensor {
        match self.model.kv_head_count() {
            _ if x.len == len => x.clone(),
            1 => self.tape.record(TorchTensor { len, strided: true, ..x.clone() }, Rule::Pass, &[x], &[]),
            _ => self.tape.copy(x, len),
        }
    }

    fn batched_matmul(&mut self, a: &TorchTensor, b: &TorchTensor, len: f64) -> TorchTensor {
        let [a, b] = [a, b].map(|x| {
            let x = self.autocast(x);
            if x.strided && self.workload.batch > 1 { self.tape.copy(&x, x.len) } else { x }
        });
        self.tape.matmul(&a, &b, len)
    }

    fn eager(
        &mut self,
        q: &TorchTensor,
        k: &TorchTensor,
        v: &TorchTensor,
    ) -> (TorchTensor, Option<TorchTensor>) {
        let [k, v] = [k, v].map(|x| self.repeated(x, q.len));
        let mut scores =
            self.batched_matmul(q, &k, self.tokens() * self.model.heads as f64 * self.workload.seq as f64);
        scores = self.tape.scale(&scores);
        if let Some(mask) = self.mask.clone() {
            scores = self.tape.add(&scores, &mask);
        }
        let (inner, outer) = match self.behaviour.softmax {
            SoftmaxPrecision::Plain => (self.promoted(&scores), self.promoted(&scores)),
            SoftmaxPrecision::AsValues => (self.promoted(&scores), v.width),
            SoftmaxPrecision::InF32 => (F32, q.width),
        };
        let mut probabilities = self.tape.cast(&scores, inner);
        probabilities = self.tape.of_output(&probabilities, inner);
        probabilities = self.tape.cast(&probabilities, outer);
        drop(scores);
        probabilities = self.dropout(probabilities, self.model.attention_dropout);
        let attended = self.batched_matmul(&probabilities, &v, q.len);
        // `scale` stands for a copy of the output. The output's gradient comes back with the heads
        // interleaved, so the backward pass makes a copy too.
        (self.tape.scale(&attended), Some(probabilities))
    }

    fn sdpa(&mut self, q: &TorchTensor, k: &TorchTensor, v: &TorchTensor) -> TorchTensor {
        let repeats = self.mask.is_some() || self.model.head_size() > MAX_GROUPED_HEAD;
        let [k, v] = [k, v].map(|x| if repeats { self.repeated(x, q.len) } else { x.clone() });
        let [q, k, v] = [q, &k, &v].map(|x| self.autocast(x));
        let pairs = if self.mask.is_some() { self.tokens() * self.workload.seq as f64 } else { 0.0 };
        let bias = self.tape.empty(pairs, q.width);
        let sums = self.tape.empty(self.tokens() * self.model.heads as f64, F32);
        let output = self.tape.empty(q.len, q.width);
        let attended = self.tape.record(
            output.clone(),
            Rule::Compute(0.0),
            &[&q, &k, &v],
            &[&q, &k, &v, &bias, &sums, &output],
        );
        // Flash attention gives its output the layout of the queries, which may take a copy to undo. The
        // other kernel writes the layout that is needed.
        let is_flash = q.width != F32 && self.mask.is_none();
        if is_flash && !q.strided { self.tape.copy(&attended, q.len) } else { attended }
    }
}
