use super::{FusedAttention, Qkv};
use crate::compute::graph::{Case, Graph};
use crate::compute::ops::append::CacheRows;
use crate::compute::ops::{LARGE_NOISE, UNIT_NOISE};
use crate::compute::tensor::{Contents, Dtype, Mask, Span, TensorId};

pub const ALL: &[Case] = &[
    Case::in_every_dtype("masked", |graph| MASKED.forward(graph)),
    Case::in_f32("plain", |graph| PLAIN.forward(graph)),
    Case::in_every_dtype("large scores", |graph| {
        AttentionCase { queries: LARGE_NOISE, ..MASKED }.forward(graph)
    }),
    Case::in_f32("sliding window", |graph| WINDOWED.forward(graph)),
    Case::in_every_dtype("after a shared cache", after_a_shared_cache),
    Case::in_every_dtype("capped scores", |graph| CAPPED.forward(graph)),
    Case::in_f32("on an f16 cache", |graph| on_a_cache(graph, Dtype::F16)),
    Case::in_f32("on a q4_0 cache", |graph| on_a_cache(graph, Dtype::Q4_0)),
    Case::in_every_dtype("head of 128", |graph| USUAL.forward(graph)),
    Case::in_f32("wide head", |graph| WIDE.forward(graph)),
    Case::in_f32("a latent, in runs", |graph| in_runs(graph, 40)),
    Case::in_f32("a wide latent, in runs", |graph| in_runs(graph, 168)),
];

/// A problem that the gradients' cases use too.
pub struct AttentionCase {
    /// The shape of `q`.
    shape: [u64; 5],
    mask: Mask,
    /// How many keys each of the first two sequences has.
    key_lengths: [f32; 2],
    queries: Contents,
    cap: Option<f32>,
}

pub const PLAIN: AttentionCase = AttentionCase {
    shape: [2, 2, 1, 141, 10],
    mask: Mask::NONE,
    key_lengths: [141.0; 2],
    queries: UNIT_NOISE,
    cap: None,
};
pub const MASKED: AttentionCase =
    AttentionCase { shape: [2, 2, 2, 141, 10], mask: Mask::CAUSAL, key_lengths: [1.0, 99.0], ..PLAIN };
/// The last queries of the second sequence see no key at all.
pub const WINDOWED: AttentionCase =
    AttentionCase { mask: Mask { window: Some(19), ..Mask::NONE }, key_lengths: [141.0, 99.0], ..PLAIN };
pub const CAPPED: AttentionCase =
    AttentionCase { shape: [1, 1, 2, 77, 10], cap: Some(1.5), mask: Mask::CAUSAL, ..PLAIN };
pub const USUAL: AttentionCase = AttentionCase { shape: [1, 1, 1, 77, 128], ..PLAIN };
pub const WIDE: AttentionCase = AttentionCase { shape: [1, 1, 1, 37, 254], ..PLAIN };

impl AttentionCase {
    fn build(self, graph: &mut Graph) -> (Qkv, TensorId) {
        let [batch, kv_heads, _, seq, head] = self.shape;
        let q = graph.input("q", &self.shape, self.queries);
        let [k, v] = ["k", "v"].map(|name| graph.noise(name, &[batch, kv_heads, 1, seq, head]));
        let lengths = Contents::Values(self.key_lengths[..batch as usize].into());
        let inputs = Qkv { q, k, v, key_lengths: graph.integers("key_lengths", batch, lengths) };
        (
            inputs,
            graph
                .attention(
                    FusedAttention {
                        cap: self.cap,
                        ..FusedAttention::new(self.mask, (head as f32).sqrt().recip())
                    },
                    inputs,
                )
                .out,
        )
    }

    fn forward(self, graph: &mut Graph) {
        self.build(graph);
    }

    pub fn train(self, graph: &mut Graph) {
        let d_out = graph.noise("d_out", &self.shape);
        let (Qkv { q, k, v, .. }, out) = self.build(graph);
        graph.differentiate((out, d_out), &[q, k, v], &[]);
    }
}

/// Four sequences continue from two caches, through a window that hides the start of them.
fn after_a_shared_cache(graph: &mut Graph) {
    let q = graph.noise("q", &[4, 1, 2, 41, 10]);
    let [k, v] = ["k", "v"].map(|name| graph.noise(name, &[2, 1, 1, 241, 10]));
    let mask = Mask { query_offset: 200, causal: true, window: Some(90) };
    let key_lengths = graph.key_lengths(4);
    graph.attention(FusedAttention::new(mask, 0.3), Qkv { q, k, v, key_lengths });
}

/// The second of two sequences, through a window whose cache has gone round its end.
fn on_a_cache(graph: &mut Graph, dtype: Dtype) {
    let cache = graph.noisy_cache(dtype, [2, 2, 140, 32], Span::single(1), Span::new(200, 330));
    let q = graph.noise("q", &[1, 2, 2, 41, 32]);
    graph.stored_as(if dtype.is_16_bit() { dtype } else { Dtype::F32 }, q);
    let mask = Mask { window: Some(90), ..Mask::CAUSAL };
    graph.attention_on_cache(FusedAttention::new(mask, 0.2), q, cache);
}

/// The keys are also the values, and the cache goes round its end in the middle of a run.
fn in_runs(graph: &mut Graph, head: u64) {
    let cache = graph.noisy_cache(Dtype::F16, [2, 1, 210, head], Span::new(0, 2), Span::new(110, 311));
    let q = graph.noise("q", &[2, 1, 37, 1, head]);
    graph.stored_as(Dtype::F16, q);
    let attention = FusedAttention { value_len: Some(head - 32), ..FusedAttention::TRIAL };
    graph.attention_in_runs(attention, q, CacheRows { tensors: [cache.tensors[0]; 2], ..cache });
}
