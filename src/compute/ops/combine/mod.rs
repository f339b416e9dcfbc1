//! Finishing attention: letting each head's sink take its share of the softmax, gating the result, and laying
//! the heads side by side again.

pub(super) mod reference;

use std::sync::LazyLock;

use super::attention::{Attended, FusedAttention};
use super::stream;
use crate::compute::graph::{
    Case, ColumnUse, Cost, Definition, Dim, Graph, Node, Op, Operand, Reduction, Step,
};
use crate::compute::kernels::Tile;
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::{Contents, Loop, Region, Span, TensorId};

pub static DEFINITION: Definition = Definition {
    folder: "combine",
    columns: ColumnUse::Coupled,
    tuning_class: stream::minor_class,
    variants: LazyLock::new(|| stream::variants(|lanes, _| Tile::Block { rows: lanes / 32, cols: 128 })),
    cases: &[Case::in_every_dtype("sinks", case)],
};

fn case(graph: &mut Graph) {
    let cache = graph.noisy_cache(graph.dtype, [2, 2, 30, 20], Span::new(0, 2), Span::new(0, 30));
    let (q, sinks) =
        (graph.noise("q", &[2, 2, 3, 11, 20]), graph.input("sinks", &[1, 6], Contents::Random(8.0)));
    let attended = graph.attention_on_cache(FusedAttention::TRIAL, q, cache);
    let gate = graph.noise("gate", &[2, 11, 128]);
    for ending in [Ending::default(), Ending { sinks: Some(sinks), gate: Some((gate, 8)) }] {
        graph.combine(attended, ending);
    }
}

/// What a model may do to attention's result.
#[derive(Clone, Copy, Default)]
pub struct Ending {
    /// `[1, heads]`. It has for each head the score of one more key, whose value is zero.
    pub sinks: Option<TensorId>,
    /// A tensor of `[batch, tokens, width]`, and the first of the columns whose sigmoids multiply the result.
    pub gate: Option<(TensorId, u64)>,
}

#[derive(Debug)]
struct Combine;

impl Graph {
    /// Gives `[batch, tokens, width]`. A head must be a whole number of vec4s.
    pub fn combine(&mut self, attended: Attended, ending: Ending) -> TensorId {
        let shape = self[attended.out].shape.clone();
        let mut operands = self.operands_to_merge(&shape, Loop::Group, ending);
        operands.push(self.matrices("x", attended.out, [Dim::ROW, Dim::COL]));
        operands.push(self.matrices("stats", attended.stats, [Dim::ROW, Dim::Whole]));
        self.push(&DEFINITION, Combine, Reduction::Dense, operands).result()
    }

    /// The operands of shaders/combine/merge.wgsl, for attention of this shape by head. The first is a new result. The loop
    /// `group` walks the query heads of a KV head. If that is the rows, there is one token.
    pub(super) fn operands_to_merge(&mut self, shape: &[u64], group: Loop, ending: Ending) -> Vec<Operand> {
        let out = self.result("by_token", &[shape[0], shape[3], shape[1] * shape[2] * shape[4]]);
        let tokens = if group == Loop::Row { Dim::Whole } else { Dim::ROW };
        let by_token = |first| [Dim::BATCH, tokens, Dim::Heads { first, group: Some(group) }];
        let sinks = ending.sinks.map(|sinks| self.operand("sinks", sinks, &[Dim::Whole; 2]));
        let gate = ending.gate.map(|(gate, first)| self.operand("gate", gate, &by_token(first)));
        [self.operand("out", out, &by_token(0)).written()].into_iter().chain(sinks).chain(gate).collect()
    }
}

impl Op for Combine {
    fn cost(&self, _: &Node) -> Cost {
        Cost::Unrated
    }

    fn uniform(&self, node: &Node, piece: &Region, _: Step) -> Vec<u32> {
        node.heads_uniform(piece, Loop::Group).into()
    }

    fn reference(&self, node: &Node, region: &Region, _: Step, inputs: &Inputs) -> Vec<Vec<Expected>> {
        let rows = inputs["x"].rows().zip(inputs["stats"].rows());
        let head = node.heads(region, Loop::Group).start;
        let out = rows.flat_map(|row| reference::merged(head, inputs, &[reference::Part::of(row)]));
        vec![reference::gated(out.collect(), inputs)]
    }
}
