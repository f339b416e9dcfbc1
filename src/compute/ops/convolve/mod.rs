//! The short convolution before a recurrent layer: each channel of a token becomes the SiLU of a weighted sum of its last few
//! values. The depth is the tokens, and a state keeps the values from before them.

use std::sync::LazyLock;

use super::activation::{Function, activate};
use super::delta::Recurrence;
use super::stream;
use crate::compute::graph::{Case, ColumnUse, Definition, Dim, Graph, Node, Op, Reduction, Step};
use crate::compute::kernels::{Shader, Tile};
use crate::compute::reference::{Expected, Inputs, Total};
use crate::compute::tensor::{Loop, Region, Span, TensorId};

/// A lane keeps the values under its taps in registers.
pub const MAX_TAPS: u64 = 8;

pub static DEFINITION: Definition = Definition {
    folder: "convolve",
    columns: ColumnUse::Split,
    tuning_class: stream::minor_class,
    variants: LazyLock::new(|| stream::variants(|_, _| Tile::Block { rows: 1, cols: 128 })),
    cases: &[Case::in_every_dtype("convolution", case)],
};

/// The steps follow each other on one state, and some have fewer tokens than it.
fn case(graph: &mut Graph) {
    let (weight, state) = (graph.noise("weight", &[4, 148]), graph.state("state", &[3, 3, 148]));
    for (tokens, is_fresh) in [(2, true), (45, false), (1, false)] {
        let x = graph.noise("x", &[2, tokens, 160]);
        graph.convolve((x, 8), weight, Recurrence { state, sequences: Span::new(1, 3), is_fresh });
    }
}

#[derive(Debug)]
struct Convolve {
    taps: u64,
    is_fresh: bool,
}

impl Graph {
    /// `x` is `[batch, tokens, width]`, with the channels from column `first` on. `weight` is `[taps, channels]`, and the state
    /// is `[sequences, taps - 1, channels]`. In both, the oldest token comes first.
    pub fn convolve(
        &mut self,
        (x, first): (TensorId, u64),
        weight: TensorId,
        earlier: Recurrence,
    ) -> TensorId {
        let out = self.result("convolved", &[&self[x].shape[..2], &[self[weight].cols()]].concat());
        self.uncut(2, weight);
        let sequences = Dim::ring(Loop::Batch, earlier.sequences);
        let operands = vec![
            self.operand("out", out, &[Dim::BATCH, Dim::DEPTH, Dim::COL]).written(),
            self.operand("state", earlier.state, &[sequences, Dim::Whole, Dim::COL]).updated(),
            self.operand("x", x, &[Dim::BATCH, Dim::DEPTH, Dim::part(Loop::Col, first, 0)]),
            self.operand("weight", weight, &[Dim::Whole, Dim::COL]),
        ];
        let op = Convolve { taps: self[weight].rows(), is_fresh: earlier.is_fresh };
        self.push(&DEFINITION, op, Reduction::Dense, operands);
        out
    }
}

impl Op for Convolve {
    fn specialise(&self, _: &Node, shader: Shader) -> Shader {
        shader.with("TAPS", self.taps)
    }

    fn uniform(&self, node: &Node, piece: &Region, _: Step) -> Vec<u32> {
        vec![u32::from(self.is_fresh && node.begins(piece))]
    }

    fn reference(&self, _: &Node, _: &Region, _: Step, inputs: &Inputs) -> Vec<Vec<Expected>> {
        let (weight, zeros) = (&inputs["weight"], vec![0.0; inputs["x"].cols]);
        let earlier = inputs["state"].rows().map(|row| if self.is_fresh { &zeros } else { row });
        let rows = Vec::from_iter(earlier.chain(inputs["x"].rows()));
        let of_token = |window: &[&[f32]]| {
            let sum = |col: usize| {
                Total::of(window.iter().zip(0..).map(|(row, tap)| f64::from(row[col]) * weight.at(tap, col)))
            };
            Vec::from_iter((0..weight.cols).map(|col| activate(Function::Silu, sum(col).expected())))
        };
        let kept = &rows[rows.len() + 1 - self.taps as usize..];
        vec![
            rows.windows(self.taps as usize).flat_map(of_token).collect(),
            Expected::all_exact(&kept.concat()),
        ]
    }
}
