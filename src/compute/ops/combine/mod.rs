//! Finishing attention: letting each head's sink take its share of the softmax, and laying the heads side by side again.

pub(super) mod reference;

use std::sync::LazyLock;

use super::attention::{Attended, FusedAttention};
use super::heads::BY_TOKEN;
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
    for sinks in [None, Some(sinks)] {
        graph.combine(attended, sinks);
    }
}

#[derive(Debug)]
struct Combine;

impl Graph {
    /// Gives `[batch, tokens, width]`. A head must be a whole number of vec4s. `sinks` is `[1, heads]`, and has for
    /// each head the score of one more key, whose value is zero.
    pub fn combine(&mut self, attended: Attended, sinks: Option<TensorId>) -> TensorId {
        let mut operands = self.operands_to_merge(&self[attended.out].shape.clone(), sinks);
        operands.push(self.matrices("x", attended.out, [Dim::ROW, Dim::COL]));
        operands.push(self.matrices("stats", attended.stats, [Dim::ROW, Dim::Whole]));
        self.push(&DEFINITION, Combine, Reduction::Dense, operands).result()
    }

    /// The operands of shaders/combine/merge.wgsl, for attention of this shape by head. The first is a new result.
    pub(super) fn operands_to_merge(&mut self, shape: &[u64], sinks: Option<TensorId>) -> Vec<Operand> {
        let out = self.result("by_token", &[shape[0], shape[3], shape[1] * shape[2] * shape[4]]);
        let sinks = sinks.map(|sinks| self.operand("sinks", sinks, &[Dim::Whole; 2]));
        [self.operand("out", out, &BY_TOKEN).written()].into_iter().chain(sinks).collect()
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
        vec![
            rows.flat_map(|row| reference::merged(node, region, inputs, &[reference::Part::of(row)]))
                .collect(),
        ]
    }
}
