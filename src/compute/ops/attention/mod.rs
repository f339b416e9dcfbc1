//! Fused attention: `softmax(scale * q kT) v` by online softmax, without storing the scores.

pub(super) mod cases;
pub(super) mod reference;
mod runs;
pub(super) mod variants;

use std::sync::LazyLock;

pub use self::runs::InRuns;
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
    /// If this is given, a value is only this much of the start of its row. That is a whole number of vec4s.
    pub value_len: Option<u64>,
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
    pub(super) const TRIAL: Self = Self::new(Mask::NONE, 0.125);

    pub const fn new(mask: Mask, scale: f32) -> Self {
        Self { mask, scale, cap: None, value_len: None }
    }

    fn value_len(self, node: &Node) -> u64 {
        self.value_len.unwrap_or(node.space[Loop::Col].len())
    }

    /// The cap for scores in base 2.
    pub(super) fn shader_cap(self) -> f32 {
        self.cap.unwrap_or(0.0) * std::f32::consts::LOG2_E
    }

    pub(super) fn specialise_head(self, node: &Node, shader: Shader) -> Shader {
        shader
            .with("HEAD4", node.space[Loop::Col].len().div_ceil(4))
            .with("VALUE4", self.value_len(node).div_ceil(4))
            .with("CAPPED", self.cap.is_some())
            .with("IN_RUNS", runs::run_of(node).is_some())
    }

    /// The shader's `Options`, for a kernel whose rows meet its depth in `band`.
    pub(super) fn uniform_for(self, band: Band, piece: &Region) -> Vec<u32> {
        let [start, end] = band.uniform(piece[Loop::Row], piece[Loop::Depth]).map(i32::cast_unsigned);
        vec![start, end, self.scale.to_bits(), self.shader_cap().to_bits()]
    }

    /// The useful FLOPs of two matmuls over the visible pairs.
    pub(super) fn flops(self, node: &Node, queries: Loop, keys: Loop) -> u128 {
        let area = self.mask.doubled_area(node.space[queries].len(), node.space[keys].len());
        let runs = runs::run_of(node).map_or(1, |_| node.space[Loop::Group].len());
        let lens = node.space[Loop::Col].len() + self.value_len(node);
        area.saturating_mul(u128::from(lens) * u128::from(node.space.outer_len() / runs))
    }
}

/// Attention is tuned by its head size, rounded up to a power of two unless it is very wide.
pub(super) fn trial_head(node: &Node) -> u64 {
    let head = node.space[Loop::Col].len();
    if head > 256 { head.next_multiple_of(32) } else { head.next_power_of_two().max(32) }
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
        let (shape, reduction) =
            (self[inputs[0].tensor].shape.clone(), Reduction::Banded(attention.mask.keys()));
        let out =
            self.result("attended", &[&shape[..4], &[attention.value_len.unwrap_or(shape[4])]].concat());
        let stats = self.result("softmax_stats", &[&shape[..4], &[2]].concat());
        self.in_f32(stats);
        let outputs = [("out", out), ("stats", stats)]
            .map(|(name, id)| self.matrices(name, id, [Dim::ROW, Dim::Whole]));
        self.push_attention(attention, reduction, outputs, inputs);
        Attended { out, stats }
    }

    fn push_attention(
        &mut self,
        op: FusedAttention,
        reduction: Reduction,
        [out, stats]: [Operand; 2],
        inputs: [Operand; 4],
    ) {
        // Matrix units take the keys as they are stored.
        let dtype = if inputs[1].dtype.is_quantised() { Dtype::F32 } else { inputs[1].dtype };
        let operands = [out.accumulated(), stats.written()].into_iter().chain(inputs).collect();
        self.push(&DEFINITION, op, reduction, operands).dtype = dtype;
    }
}

fn class(node: &Node) -> TuningClass {
    let head = trial_head(node);
    if runs::run_of(node).is_some() {
        return runs::class(node, head);
    }
    TuningClass::new(format!("attention {head}"), move |graph, size| {
        let inputs = trial_inputs(graph, size, head);
        graph.attention(FusedAttention::TRIAL, inputs);
    })
}

impl Op for FusedAttention {
    fn form(&self, node: &Node) -> Option<&'static str> {
        runs::run_of(node).map(|_| "attention_runs")
    }

    fn cost(&self, node: &Node) -> Cost {
        Cost::Flops { per_step: 4, useful: self.flops(node, Loop::Row, Loop::Depth) }
    }

    fn specialise(&self, node: &Node, shader: Shader) -> Shader {
        self.specialise_head(node, shader)
    }

    fn uniform(&self, node: &Node, piece: &Region, _: Step) -> Vec<u32> {
        let runs =
            runs::run_of(node).into_iter().flat_map(|run| [run, piece[Loop::Group].start].map(|n| n as u32));
        self.uniform_for(self.mask.keys(), piece).into_iter().chain(runs).collect()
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
