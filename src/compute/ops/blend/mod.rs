//! Adding up what a token's experts made, each by its share.

use std::sync::LazyLock;

use super::stream;
use crate::compute::graph::{Case, ColumnUse, Definition, Dim, Graph, Node, Op, Reduction, Step};
use crate::compute::kernels::{Shader, Tile};
use crate::compute::reference::{Expected, Inputs, Total};
use crate::compute::tensor::{Region, TensorId};

pub static DEFINITION: Definition = Definition {
    folder: "blend",
    columns: ColumnUse::Split,
    tuning_class: stream::minor_class,
    variants: LazyLock::new(|| stream::variants(|lanes, _| Tile::Block { rows: 1, cols: 4 * lanes })),
    cases: &[Case::in_every_dtype("blending", case)],
};

fn case(graph: &mut Graph) {
    let [x, shares] = [1101, 1].map(|cols| graph.noise("input", &[5, 11, cols]));
    let residual = graph.noise("residual", &[5, 1101]);
    let shared = [1101, 1].map(|cols| graph.noise("shared", &[5, cols]));
    for (residual, shared) in [(None, None), (Some(residual), Some(shared))] {
        graph.blend([x, shares], shared, residual, &[5, 1101]);
    }
}

#[derive(Debug)]
struct Blend;

impl Graph {
    /// `x` is `[tokens, active, cols]`, and `shares` is `[tokens, active, 1]`. `shared` is the same pair for an
    /// expert that every token goes through, without `active`. The result has `shape`.
    pub fn blend(
        &mut self,
        [x, shares]: [TensorId; 2],
        shared: Option<[TensorId; 2]>,
        residual: Option<TensorId>,
        shape: &[u64],
    ) -> TensorId {
        let (out, by_token) = (self.result("blended", shape), [Dim::BATCH, Dim::COL]);
        let mut operands = vec![
            self.operand("out", out, &by_token).accumulated(),
            self.operand("x", x, &[Dim::BATCH, Dim::DEPTH, Dim::COL]),
            self.operand("shares", shares, &[Dim::BATCH, Dim::DEPTH, Dim::Whole]),
        ];
        operands.extend(residual.map(|residual| self.operand("residual", residual, &by_token)));
        if let Some([x, share]) = shared {
            operands.push(self.operand("of_shared", x, &by_token));
            operands.push(self.operand("shared_share", share, &[Dim::BATCH, Dim::Whole]));
        }
        self.push(&DEFINITION, Blend, Reduction::Dense, operands);
        out
    }
}

impl Op for Blend {
    fn specialise(&self, node: &Node, shader: Shader) -> Shader {
        shader.with("RESIDUAL", node.find("residual").is_some())
    }

    /// One token's output. The first piece of the reduction adds the residual and the shared expert.
    fn reference(&self, _: &Node, _: &Region, _: Step, inputs: &Inputs) -> Vec<Vec<Expected>> {
        let (x, shares) = (&inputs["x"], inputs.values("shares"));
        let element = |col| {
            let terms = shares.iter().enumerate().map(|(row, &share)| f64::from(share) * x.at(row, col));
            let shared = inputs.get("of_shared").map(|x| x.at(0, col) * inputs["shared_share"].at(0, 0));
            Total::of(terms.chain(shared).chain(inputs.get("residual").map(|residual| residual.at(0, col))))
                .expected()
        };
        vec![(0..x.cols).map(element).collect()]
    }
}
