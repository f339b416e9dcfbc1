//! Fused attention: `softmax(scale * q kT) v` by online softmax, without storing the scores.

pub(super) mod cases;
pub(super) mod reference;
pub(super) mod variants;

use std::sync::LazyLock;

use super::append::CacheRows;
use super::{TRIAL_SHORTFALL, trial_widening};
use crate::compute::graph::{
    Backward, ColumnUse, Cost, Definition, Dim, Graph, Node, Op, Operand, Reduction, Step, TuningClass,
};
use crate::compute::kernels::Shader;
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::{Band, Dtype, Loop, Mask, Region, TensorId};

pub static DEFINITION: Definition = Definition {
    folder: "attention",
    columns: ColumnUse::Coupled,
    tuning_class: class,
    variants: LazyLock::new(variants::all),
    cases: cases::ALL,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FusedAttention {
    pub mask: Mask,
    /// The factor of the scores.
    pub scale: f32,
    /// If this is given, each scaled score becomes `cap * tanh(score / cap)`.
    pub cap: Option<f32>,
}

/// Attention over some keys, with what is needed to weigh it against attention over others.
#[derive(Clone, Copy)]
pub struct Attended {
    pub out: TensorId,
    /// Each query's largest score in base 2, and the sum of its softmax's numerators.
    pub stats: TensorId,
}

#[derive(Clone, Copy)]
pub struct Qkv {
    /// `[batch, kv_heads, group, queries, head]`
    pub q: TensorId,
    /// `[batch, kv_heads, 1, keys, head]`
    pub k: TensorId,
    /// The same shape as `k`.
    pub v: TensorId,
    /// `[batch, 1]`: how many of each sequence's keys are not padding.
    pub key_lengths: TensorId,
}

impl Qkv {
    /// The inputs of a node whose `query` and `key` loops are as given.
    pub(super) fn operands(self, graph: &Graph, query: Dim, key: Dim) -> [Operand; 4] {
        [
            graph.matrices("q", self.q, [query, Dim::COL]),
            graph.matrices("k", self.k, [key, Dim::COL]),
            graph.matrices("v", self.v, [key, Dim::COL]),
            graph.operand("key_lengths", self.key_lengths, &[Dim::BATCH, Dim::Whole]),
        ]
    }
}

impl FusedAttention {
    pub(super) const TRIAL: Self = Self { mask: Mask::NONE, scale: 0.125, cap: None };

    /// The cap for scores in base 2.
    pub(super) fn shader_cap(self) -> f32 {
        self.cap.unwrap_or(0.0) * std::f32::consts::LOG2_E
    }

    pub(super) fn specialise_head(self, node: &Node, shader: Shader) -> Shader {
        shader.with("HEAD4", node.space[Loop::Col].len().div_ceil(4)).with("CAPPED", self.cap.is_some())
    }

    /// The shader's `Options`, for a kernel whose rows meet its depth in `band`.
    pub(super) fn uniform_for(self, band: Band, piece: &Region) -> Vec<u32> {
        let [start, end] = band.uniform(piece[Loop::Row], piece[Loop::Depth]).map(i32::cast_unsigned);
        vec![start, end, self.scale.to_bits(), self.shader_cap().to_bits()]
    }

    /// The useful FLOPs of two matmuls over the visible pairs.
    pub(super) fn flops(self, node: &Node, queries: Loop, keys: Loop) -> u128 {
        let area = self.mask.doubled_area(node.space[queries].len(), node.space[keys].len());
        area.saturating_mul(2 * u128::from(node.space[Loop::Col].len()) * u128::from(node.space.outer_len()))
    }
}

/// Attention is tuned by its head size, rounded up to a power of two.
pub(super) fn trial_head(node: &Node) -> u64 {
    node.space[Loop::Col].len().next_power_of_two().max(32)
}

pub(super) fn trial_inputs(graph: &mut Graph, size: u64, head: u64) -> Qkv {
    let (widening, heads) = trial_widening(size);
    let [q, k, v] =
        ["q", "k", "v"].map(|name| graph.noise(name, &[1, heads, 1, 512 * widening - TRIAL_SHORTFALL, head]));
    Qkv { q, k, v, key_lengths: graph.key_lengths(1) }
}

impl Graph {
    pub fn attention(&mut self, attention: FusedAttention, inputs: Qkv) -> Attended {
        self.attend(attention, inputs.operands(self, Dim::ROW, Dim::DEPTH))
    }

    /// A chunk's queries attend to `cache`, whose last positions are their own.
    pub fn attention_on_cache(
        &mut self,
        mut attention: FusedAttention,
        q: TensorId,
        cache: CacheRows,
    ) -> Attended {
        attention.mask.query_offset = cache.positions.len() - self[q].shape[3];
        let key_lengths = self.key_lengths(cache.sequences.len());
        let [k, v] = cache.tensors;
        let [q, _, _, key_lengths] = Qkv { q, k, v, key_lengths }.operands(self, Dim::ROW, Dim::DEPTH);
        let [k, v] = cache.operands(self, ["k", "v"], Loop::Depth);
        self.attend(attention, [q, k, v, key_lengths])
    }

    fn attend(&mut self, attention: FusedAttention, inputs: [Operand; 4]) -> Attended {
        let out = self.result_like("attended", inputs[0].tensor);
        let stats = self.result("softmax_stats", &[&self[out].shape[..4], &[2]].concat());
        self.in_f32(stats);
        let outputs = [
            self.matrices("out", out, [Dim::ROW, Dim::COL]).accumulated(),
            self.matrices("stats", stats, [Dim::ROW, Dim::Whole]).written(),
        ];
        // Matrix units take the keys as they are stored.
        let dtype = if inputs[1].dtype.is_quantised() { Dtype::F32 } else { inputs[1].dtype };
        let operands = outputs.into_iter().chain(inputs).collect();
        self.push(&DEFINITION, attention, Reduction::Banded(attention.mask.keys()), operands).dtype = dtype;
        Attended { out, stats }
    }
}

fn class(node: &Node) -> TuningClass {
    let head = trial_head(node);
    TuningClass::new(format!("attention {head}"), move |graph, size| {
        let inputs = trial_inputs(graph, size, head);
        graph.attention(FusedAttention::TRIAL, inputs);
    })
}

impl Op for FusedAttention {
    fn cost(&self, node: &Node) -> Cost {
        Cost::Flops { per_step: 4, useful: self.flops(node, Loop::Row, Loop::Depth) }
    }

    fn specialise(&self, node: &Node, shader: Shader) -> Shader {
        self.specialise_head(node, shader)
    }

    fn uniform(&self, _: &Node, piece: &Region, _: Step) -> Vec<u32> {
        self.uniform_for(self.mask.keys(), piece)
    }

    fn gradient(&self, node: &Node, d_out: TensorId, backward: &mut Backward) {
        let [q, k, v, key_lengths, out, stats] =
            ["q", "k", "v", "key_lengths", "out", "stats"].map(|name| backward.saved(node.tensor(name)));
        let (inputs, graph) = (Qkv { q, k, v, key_lengths }, &mut *backward.graph);
        let terms = graph.attention_terms(d_out, out, stats);
        let [d_q] = graph.attention_gradients(*self, ["d_q"], inputs, d_out, terms);
        let [d_k, d_v] = graph.attention_gradients(*self, ["d_k", "d_v"], inputs, d_out, terms);
        backward.give(node.tensor("q"), |_| d_q);
        backward.give(node.tensor("k"), |backward| backward.graph.sum_groups(d_k));
        backward.give(node.tensor("v"), |backward| backward.graph.sum_groups(d_v));
    }

    fn reference(&self, _: &Node, region: &Region, _: Step, inputs: &Inputs) -> Vec<Vec<Expected>> {
        reference::attention(*self, region, &inputs["q"], inputs).into()
    }
}
