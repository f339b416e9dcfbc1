//! `combine` for one token whose attention was computed in runs of keys.

use std::sync::LazyLock;

use super::attention::InRuns;
use super::combine::Ending;
use super::combine::reference::{Part, gated, merged};
use crate::compute::graph::{
    Case, ColumnUse, Cost, Definition, Dim, Graph, Node, Op, Reduction, Step, TuningClass,
};
use crate::compute::kernels::{Need, Tile, Tried, Variant};
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::{Loop, Region, Span, TensorId};

pub static DEFINITION: Definition = Definition {
    folder: "combine_runs",
    columns: ColumnUse::Coupled,
    tuning_class: class,
    variants: LazyLock::new(|| {
        vec![variant(128), variant(256).tried(Tried::OnGpus), variant(8).needing([Need::Software])]
    }),
    cases: &[Case::in_every_dtype("runs of keys", case)],
};

fn variant(lanes: u32) -> Variant {
    Variant::new(format!("combine-runs-{lanes}"), "lines", lanes, Tile::Block { rows: 1, cols: 32 })
}

fn case(graph: &mut Graph) {
    for count in [1, 141] {
        on_noise(graph, [2, 2, count + 9, 3, 44], count);
    }
}

fn on_noise(graph: &mut Graph, shape: [u64; 5], count: u64) {
    let [out, stats] = [shape[4], 2].map(|cols| {
        let input = graph.noise("runs", &[&shape[..4], &[cols]].concat());
        graph.uncut(3, input);
        graph.in_f32(input)
    });
    graph.combine_runs(InRuns { out, stats, count }, Ending::default());
}

fn class(_: &Node) -> TuningClass {
    TuningClass::new("combine_runs", |graph, size| {
        (0..size).for_each(|_| on_noise(graph, [1, 1, 64, 16, 512], 64))
    })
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
