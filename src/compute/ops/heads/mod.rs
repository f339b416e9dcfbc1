//! Moving values between a tensor by token and a tensor by head, with rotary positions on the way.

pub(super) mod reference;

use std::sync::LazyLock;

use super::stream;
use crate::compute::graph::{Backward, Case, ColumnUse, Definition, Dim, Graph, Node, Op, Reduction, Step};
use crate::compute::kernels::{Shader, Tile};
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::{Loop, Region, TensorId};

pub static DEFINITION: Definition = Definition {
    folder: "heads",
    columns: ColumnUse::Coupled,
    tuning_class: stream::minor_class,
    variants: LazyLock::new(|| stream::variants(|lanes, _| Tile::Block { rows: lanes / 16, cols: 64 })),
    cases: &[
        Case::in_every_dtype("heads", |graph| round_trip(graph, 72, 0)),
        Case::in_every_dtype("rotary heads", |graph| round_trip(graph, 24, 16)),
        Case::in_every_dtype("heads of odd sizes", |graph| {
            for (head, rotated) in [(1, 0), (7, 0), (67, 0), (10, 6)] {
                round_trip(graph, head, rotated);
            }
        }),
    ],
};

/// Splits six heads and merges them again.
fn round_trip(graph: &mut Graph, head: u64, rotated: u64) {
    let rotary = Rotary::of_width(rotated);
    let x = graph.noise("x", &[2, 27, 6 * head]);
    let by_head = graph.split_heads(x, 2, 3, rotary);
    graph.merge_heads(by_head, rotary);
}

/// Rotary positions on the first `width` elements of each head.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rotary {
    pub width: u64,
    /// Only this many of the pairs turn. Gemma 4 leaves the slower ones still.
    pub pairs: u64,
    pub base: f32,
}

impl Rotary {
    /// For cases and trials, with a pair that is left still.
    pub(super) fn of_width(width: u64) -> Option<Self> {
        (width > 0).then(|| Self { width, pairs: width / 2 - 1, base: 10_000.0 })
    }

    /// What shaders/heads/rotary.wgsl needs.
    pub(super) fn specialise(rotary: Option<Self>, node: &Node, shader: Shader) -> Shader {
        let half = rotary.map_or(0, |rotary| rotary.width / 2);
        let is_aligned = node.space[Loop::Col].len().is_multiple_of(4) && half.is_multiple_of(4);
        shader.with("ROTARY", half > 0).with("ALIGNED", is_aligned)
    }

    /// `Options.rotated`, `Options.pairs` and `Options.log2_base` in the shaders.
    pub(super) fn uniform(rotary: Option<Self>) -> [u32; 3] {
        let Self { width, pairs, base } = rotary.unwrap_or(Self { width: 0, pairs: 0, base: 1.0 });
        [width as u32, pairs as u32, base.log2().to_bits()]
    }
}

#[derive(Debug)]
pub struct Heads {
    /// The input is by head and the output is by token. Otherwise it is the other way round.
    merge: bool,
    rotary: Option<Rotary>,
}

const BY_TOKEN: [Dim; 3] = [Dim::BATCH, Dim::ROW, Dim::Heads { first: 0, group: Some(Loop::Group) }];

impl Graph {
    /// Turns `[batch, seq, width]` into `[batch, kv_heads, group, seq, head]`.
    pub fn split_heads(
        &mut self,
        x: TensorId,
        kv_heads: u64,
        group: u64,
        rotary: Option<Rotary>,
    ) -> TensorId {
        let shape = &self[x].shape;
        let out =
            self.result("by_head", &[shape[0], kv_heads, group, shape[1], shape[2] / (kv_heads * group)]);
        let operands =
            vec![self.matrices("out", out, [Dim::ROW, Dim::COL]).written(), self.operand("x", x, &BY_TOKEN)];
        self.push(&DEFINITION, Heads { merge: false, rotary }, Reduction::Dense, operands);
        out
    }

    /// The reverse of `split_heads`, which also turns the rotary positions back.
    pub fn merge_heads(&mut self, x: TensorId, rotary: Option<Rotary>) -> TensorId {
        let shape = &self[x].shape;
        let out = self.result("by_token", &[shape[0], shape[3], shape[1] * shape[2] * shape[4]]);
        let operands =
            vec![self.operand("out", out, &BY_TOKEN).written(), self.matrices("x", x, [Dim::ROW, Dim::COL])];
        self.push(&DEFINITION, Heads { merge: true, rotary }, Reduction::Dense, operands);
        out
    }
}

impl Op for Heads {
    fn form(&self, _: &Node) -> Option<&'static str> {
        Some(if self.merge { "merge_heads" } else { "split_heads" })
    }

    fn specialise(&self, node: &Node, shader: Shader) -> Shader {
        Rotary::specialise(self.rotary, node, shader).with("MERGE", self.merge)
    }

    fn uniform(&self, node: &Node, piece: &Region, _: Step) -> Vec<u32> {
        let (heads, position) = (node.heads_uniform(piece, Loop::Group), piece[Loop::Row].start as u32);
        [&heads[..], &[position], &Rotary::uniform(self.rotary)].concat()
    }

    fn gradient(&self, node: &Node, d_out: TensorId, backward: &mut Backward) {
        let x = node.tensor("x");
        backward.give(x, |Backward { graph, .. }| match self.merge {
            true => graph.split_heads(d_out, graph[x].shape[1], graph[x].shape[2], self.rotary),
            false => graph.merge_heads(d_out, self.rotary),
        });
    }

    fn reference(&self, _: &Node, region: &Region, _: Step, inputs: &Inputs) -> Vec<Vec<Expected>> {
        vec![reference::heads(self, region[Loop::Row].start, &inputs["x"])]
    }
}
