//! `combine` for one token whose attention was computed in runs of keys.

use std::sync::LazyLock;

use super::attention::InRuns;
use super::combine::Ending;
use super::combine::reference::{Part, gated, merged};
use super::stream;
use crate::compute::graph::{Case, ColumnUse, Cost, Definition, Dim, Graph, Node, Op, Reduction, Step};
use crate::compute::kernels::Tile;
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::{Loop, Region, Span, TensorId};

pub static DEFINITION: Definition = Definition {
    folder: "combine_runs",
    columns: ColumnUse::Coupled,
    tuning_class: stream::minor_class,
    variants: LazyLock::new(|| stream::variants(|_, _| Tile::Block { rows: 1, cols: 32 })),
    cases: &[Case::in_every_dtype("runs of keys", case)],
};

fn case(graph: &mut Graph) {
    let [out, stats] = [44, 2].map(|cols| {
        let input = graph.noise("runs", &[2, 2, 150, 3, cols]);
        graph.uncut(3, input);
        graph.in_f32(input)
    });
    for count in [1, 141] {
        graph.combine_runs(InRuns { out, stats, count }, Ending::default());
    }
}

#[derive(Debug)]
struct CombineRuns;

impl Graph {
    /// Gives `[batch, 1, width]`.
    pub fn combine_runs(&mut self, runs: InRuns, ending: Ending) -> TensorId {
        let shape = &self[runs.out].shape;
        let mut operands =
            self.operands_to_merge(&[shape[0], shape[1], shape[3], 1, shape[4]], Loop::Row, ending);
        let by_run = |cols| {
            [Dim::BATCH, Dim::KV_HEAD, Dim::ring(Loop::Depth, Span::new(0, runs.count)), Dim::ROW, cols]
        };
        operands.push(self.operand("x", runs.out, &by_run(Dim::COL)));
        operands.push(self.operand("stats", runs.stats, &by_run(Dim::Whole)));
        self.push(&DEFINITION, CombineRuns, Reduction::Dense, operands).result()
    }
}

impl Op for CombineRuns {
    fn cost(&self, _: &Node) -> Cost {
        Cost::Unrated
    }

    fn uniform(&self, node: &Node, piece: &Region, _: Step) -> Vec<u32> {
        node.heads_uniform(piece, Loop::Row).into()
    }

    fn needs_whole_depth(&self, _: &Node) -> bool {
        true
    }

    fn reference(&self, node: &Node, region: &Region, _: Step, inputs: &Inputs) -> Vec<Vec<Expected>> {
        let heads = node.heads(region, Loop::Row);
        let of_head = |number: u64| {
            let rows = inputs["x"].rows().zip(inputs["stats"].rows());
            let runs = rows.skip(number as usize).step_by(heads.len() as usize).map(Part::of);
            merged(heads.start + number, inputs, &Vec::from_iter(runs))
        };
        vec![gated((0..heads.len()).flat_map(of_head).collect(), inputs)]
    }
}
