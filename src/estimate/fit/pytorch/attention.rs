//! transformers' self-attention, eager or through `scaled_dot_product_attention`.

use super::autograd::{F32, Rule, TorchTensor};
use super::modules::TorchModel;
use crate::compute::tensor::Role;
use crate::model::{Projection, SelfAttention, SoftmaxPrecision};
use crate::workload::Attention;

/// transformers lets PyTorch share keys among heads only up to this head size.
const MAX_GROUPED_HEAD: u64 = 256;

impl TorchModel<'_> {
    /// Returns the output and, for eager attention, the probabilities, which the caller keeps alive.
    pub fn attention(
        &mut self,
        number: u64,
        own: &SelfAttention,
        x: &TorchTensor,
    ) -> (TorchTensor, Option<TorchTensor>) {
        let [q, k, v, out] = own.projections(self.model.hidden);
        let ([q, k, v], _fused) = self.queries_keys_and_values(own, [q, k, v], x);
        let [k, v] = self.cached(number, own.window, [k, v]);
        let mask = self.masks[usize::from(own.window.is_some())].clone();
        self.weight((own.heads * u64::from(own.has_sinks)) as f64);
        let (attended, probabilities) = match self.workload.attention {
            Attention::Naive => self.eager(own, [&q, &k, &v], mask),
            _ => (self.sdpa(own, [&q, &k, &v], mask.is_some()), None),
        };
        (self.linear(out, &attended), probabilities)
    }

    /// How many keys a layer has in this call.
    pub fn key_count(&self, window: Option<u64>) -> u64 {
        self.seq + window.map_or(self.past, |window| self.past.min(window - 1))
    }

    /// Joins the new keys and values to the layer's cache, which copies all of them.
    fn cached(&mut self, number: u64, window: Option<u64>, new: [TorchTensor; 2]) -> [TorchTensor; 2] {
        if !(self.config.caches || self.workload.serves()) || self.workload.checkpoint {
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
    fn score_count(&self, own: &SelfAttention, k: &TorchTensor) -> f64 {
        k.len / (own.kv_heads * own.key_len) as f64 * (own.heads * self.seq) as f64
    }

    /// Returns q, k and v. If one fused projection made them, it also returns that projection's result, which
    /// a Python variable keeps alive.
    fn queries_keys_and_values(
        &mut self,
        own: &SelfAttention,
        parts: [Projection; 3],
        x: &TorchTensor,
    ) -> ([TorchTensor; 3], Option<TorchTensor>) {
        let fused = own.fuses_qkv.then(|| self.fused_linear(&parts, None, x));
        let [mut q, mut k, v] = parts.map(|part| {
            let mut projected = match &fused {
                Some(fused) => self.tape.slice(fused, self.tokens() * part.outputs as f64),
                None => self.linear(part, x),
            };
            if own.norms_keys && part.module != "v" {
                projected = self.norm(&projected, own.key_len);
            }
            TorchTensor { strided: true, ..projected }
        });
        if let Some((rope, angles)) = own.rope.zip(self.angles.clone()) {
            [q, k] = [&q, &k].map(|x| self.rotated(x, rope.share, &angles));
        }
        ([q, k, v], fused)
    }

    fn rotated(&mut self, x: &TorchTensor, share: f64, angles: &TorchTensor) -> TorchTensor {
        if self.behaviour.rotates_in_f32 {
            let wide = self.tape.cast(x, F32);
            let turned = self.tape.rotate(&wide, angles);
            return self.tape.cast(&turned, x.width);
        }
        if !self.behaviour.rotates_a_slice {
            return self.tape.rotate(x, angles);
        }
        let part = self.tape.slice(x, (x.len * share).ceil());
        let part = self.tape.rotate(&part, angles);
        self.tape.record(self.tape.empty(x.len, part.width), Rule::Compute(0.0), &[&part, x], &[])
    }

    /// Repeats keys or values for every query head. A single KV head can be repeated without a copy.
    fn repeated(&mut self, own: &SelfAttention, x: &TorchTensor) -> TorchTensor {
        let len = x.len * (own.heads / own.kv_heads) as f64;
        match own.kv_heads {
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
        own: &SelfAttention,
        [q, k, v]: [&TorchTensor; 3],
        mask: Option<TorchTensor>,
    ) -> (TorchTensor, Option<TorchTensor>) {
        let count = self.score_count(own, k);
        let [k, v] = [k, v].map(|x| self.repeated(own, x));
        let mut scores = self.batched_matmul(q, &k, count);
        scores = self.tape.scale(&scores);
        if own.cap.is_some() {
            scores = self.tape.soft_cap(scores);
        }
        if let Some(mask) = mask {
            scores = self.tape.add(&scores, &mask);
        }
        // The sinks are joined to the scores, and the largest of each row is subtracted.
        let _without_sinks = own.has_sinks.then(|| scores.clone());
        if own.has_sinks {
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
        let _scores = Some(scores).filter(|_| own.has_sinks);
        probabilities = self.dropout(probabilities, self.config.attention_dropout);
        let attended = self.batched_matmul(&probabilities, &v, q.len);
        // `scale` stands for a copy of the output. The output's gradient comes back with the heads
        // interleaved, so the backward pass makes a copy too.
        (self.tape.scale(&attended), Some(probabilities))
    }

    fn sdpa(&mut self, own: &SelfAttention, [q, k, v]: [&TorchTensor; 3], is_masked: bool) -> TorchTensor {
        let repeats = is_masked || own.key_len > MAX_GROUPED_HEAD;
        let pairs = if is_masked { self.score_count(own, k) / own.heads as f64 } else { 0.0 };
        let [k, v] = [k, v].map(|x| if repeats { self.repeated(own, x) } else { x.clone() });
        let [q, k, v] = [q, &k, &v].map(|x| self.autocast(x));
        let bias = self.tape.empty(pairs, q.width);
        let sums = self.tape.empty(self.tokens() * own.heads as f64, F32);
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
