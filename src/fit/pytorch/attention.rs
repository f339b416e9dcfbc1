//! transformers' self-attention, eager or through `scaled_dot_product_attention`.

use super::autograd::{F32, Rule, TorchTensor};
use super::modules::{Matrix, TorchModel};
use crate::model::SoftmaxPrecision;
use crate::tensor::Role;
use crate::workload::Attention;

/// transformers lets PyTorch share keys among heads only up to this head size.
const MAX_GROUPED_HEAD: u64 = 256;
const QKV: &[&str] = &["q", "k", "v"];

impl TorchModel<'_> {
    /// Returns the output and, for eager attention, the probabilities, which the caller keeps alive.
    pub fn attention(&mut self, number: u64, x: &TorchTensor) -> (TorchTensor, Option<TorchTensor>) {
        let (model, window) = (self.model, self.model.layer(number).mask.window);
        let ([q, k, v], _fused) = self.queries_keys_and_values(x);
        let [k, v] = self.cached(number, window, [k, v]);
        let mask = self.masks[usize::from(window.is_some())].clone();
        self.weight((model.heads * u64::from(model.sinks)) as f64);
        let (attended, probabilities) = match self.workload.attention {
            Attention::Naive => self.eager([&q, &k, &v], mask),
            Attention::Fused => (self.sdpa([&q, &k, &v], mask.is_some()), None),
        };
        let shape = [model.heads * model.head_size(), model.hidden];
        (self.linear(Matrix::new(&["out"], shape, model.out_bias), &attended), probabilities)
    }

    /// How many keys a layer has in this call.
    pub fn key_count(&self, window: Option<u64>) -> u64 {
        self.seq + window.map_or(self.past, |window| self.past.min(window - 1))
    }

    /// Joins the new keys and values to the layer's cache, which copies all of them.
    fn cached(&mut self, number: u64, window: Option<u64>, new: [TorchTensor; 2]) -> [TorchTensor; 2] {
        if !(self.model.caches || self.workload.serves()) || self.workload.checkpoint {
            return new;
        }
        // The cache stores the values in the dtype of the keys.
        let (len, width) = (new[0].len / self.seq as f64 * self.key_count(window) as f64, new[0].width);
        self.tape.role = Role::KvCache;
        let joined = [0, 1].map(|part| {
            let whole = self.tape.record(self.tape.empty(len, width), Rule::Pass, &[&new[part]], &[]);
            self.caches[number as usize][part].insert(whole).clone()
        });
        self.tape.role = Role::Activation;
        joined
    }

    /// The scores of all heads, for keys that are not yet repeated.
    fn score_count(&self, k: &TorchTensor) -> f64 {
        k.len / (self.model.kv_head_count() * self.model.head_size()) as f64
            * (self.model.heads * self.seq) as f64
    }

    /// Returns q, k and v. If one fused projection made them, it also returns that projection's result, which
    /// a Python variable keeps alive.
    fn queries_keys_and_values(&mut self, x: &TorchTensor) -> ([TorchTensor; 3], Option<TorchTensor>) {
        let model = self.model;
        let (head, hidden, kv_heads) = (model.head_size(), model.hidden, model.kv_head_count());
        let widths = [model.heads, kv_heads, kv_heads].map(|heads| heads * head);
        let matrix = |modules, cols| Matrix::new(modules, [hidden, cols], model.qkv_bias);
        let fused = self.family.fuses_qkv().then(|| self.linear(matrix(QKV, widths.iter().sum()), x));
        let [mut q, mut k, v] = [0, 1, 2].map(|part| {
            let mut projected = match &fused {
                Some(fused) => self.tape.slice(fused, self.tokens() * widths[part] as f64),
                None => self.linear(matrix(&QKV[part..=part], widths[part]), x),
            };
            if model.qk_norm && part < 2 {
                projected = self.norm(&projected, head);
            }
            TorchTensor { strided: true, ..projected }
        });
        if let Some(angles) = self.angles.clone() {
            [q, k] = [&q, &k].map(|x| self.rotated(x, &angles));
        }
        ([q, k, v], fused)
    }

    fn rotated(&mut self, x: &TorchTensor, angles: &TorchTensor) -> TorchTensor {
        if self.behaviour.rotates_in_f32 {
            let wide = self.tape.cast(x, F32);
            let turned = self.tape.rotate(&wide, angles);
            return self.tape.cast(&turned, x.width);
        }
        if !self.behaviour.rotates_a_slice {
            return self.tape.rotate(x, angles);
        }
        let part = self.tape.slice(x, (x.len * self.model.rotary_share).ceil());
        let part = self.tape.rotate(&part, angles);
        self.tape.record(self.tape.empty(x.len, part.width), Rule::Compute(0.0), &[&part, x], &[])
    }

    /// Repeats keys or values for every query head. A single KV head can be repeated without a copy.
    fn repeated(&mut self, x: &TorchTensor) -> TorchTensor {
        let len = x.len * (self.model.heads / self.model.kv_head_count()) as f64;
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
        [q, k, v]: [&TorchTensor; 3],
        mask: Option<TorchTensor>,
    ) -> (TorchTensor, Option<TorchTensor>) {
        let count = self.score_count(k);
        let [k, v] = [k, v].map(|x| self.repeated(x));
        let mut scores = self.batched_matmul(q, &k, count);
        scores = self.tape.scale(&scores);
        if self.model.score_cap.is_some() {
            scores = self.tape.soft_cap(scores);
        }
        if let Some(mask) = mask {
            scores = self.tape.add(&scores, &mask);
        }
        // The sinks are joined to the scores, and the largest of each row is subtracted.
        let _without_sinks = self.model.sinks.then(|| scores.clone());
        if self.model.sinks {
            scores = self.tape.copy(&scores, count);
            scores = self.tape.record(
                self.tape.empty(count, scores.width),
                Rule::Compute(scores.bytes()),
                &[&scores],
                &[],
            );
        }
        let (inner, outer) = match self.behaviour.softmax {
            SoftmaxPrecision::Plain => (self.promoted(&scores), self.promoted(&scores)),
            SoftmaxPrecision::AsValues => (self.promoted(&scores), v.width),
            SoftmaxPrecision::InF32 => (F32, q.width),
        };
        let mut probabilities = self.tape.cast(&scores, inner);
        probabilities = self.tape.of_output(&probabilities, inner);
        probabilities = self.tape.cast(&probabilities, outer);
        let _scores = Some(scores).filter(|_| self.model.sinks);
        probabilities = self.dropout(probabilities, self.model.attention_dropout);
        let attended = self.batched_matmul(&probabilities, &v, q.len);
        // `scale` stands for a copy of the output. The output's gradient comes back with the heads
        // interleaved, so the backward pass makes a copy too.
        (self.tape.scale(&attended), Some(probabilities))
    }

    fn sdpa(&mut self, [q, k, v]: [&TorchTensor; 3], is_masked: bool) -> TorchTensor {
        let repeats = is_masked || self.model.head_size() > MAX_GROUPED_HEAD;
        let pairs = if is_masked { self.score_count(k) / self.model.heads as f64 } else { 0.0 };
        let [k, v] = [k, v].map(|x| if repeats { self.repeated(x) } else { x.clone() });
        let [q, k, v] = [q, &k, &v].map(|x| self.autocast(x));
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
        let is_flash = q.width != F32 && !is_masked;
        if is_flash && !q.strided { self.tape.copy(&attended, q.len) } else { attended }
    }
}
