//! LayerNorm and RMSNorm, over each row.

pub(super) mod reference;

use std::sync::LazyLock;

use super::rows;
use crate::compute::graph::{Backward, Case, ColumnUse, Definition, Dim, Graph, Node, Op, Reduction, Step};
use crate::compute::kernels::Shader;
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::{Loop, Region, Span, TensorId};

pub static DEFINITION: Definition = Definition {
    folder: "norm",
    columns: ColumnUse::Reduced,
    tuning_class: rows::norm_class,
    variants: LazyLock::new(rows::variants),
    cases: &[
        Case::in_every_dtype("layernorm", |graph| case(graph, Norm::LAYER)),
        Case::in_every_dtype("rmsnorm", |graph| case(graph, Norm::RMS)),
        Case::in_f32("rmsnorm in parts, with an ending", with_an_ending),
    ],
};

fn case(graph: &mut Graph, norm: Norm) {
    let [x, weight, bias] = [54, 1, 1].map(|rows| graph.noise("input", &[rows, 331]));
    graph.norm(norm, x, weight, norm.centered.then_some(bias));
}

fn with_an_ending(graph: &mut Graph) {
    let [x, residual, gate] = [132, 132, 140].map(|cols| graph.noise("input", &[23, cols]));
    let [weight, scalar] = [44, 1].map(|cols| graph.noise("weight", &[1, cols]));
    let ending = Ending { gate: Some((gate, 8)), residual: Some(residual), scalar: Some(scalar) };
    graph.norm_with(Norm::RMS, x, (weight, None), ending);
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Norm {
    /// LayerNorm subtracts the mean, and RMSNorm does not.
    pub centered: bool,
    pub eps: f32,
    /// This is added to every weight.
    pub weight_offset: f32,
}

impl Norm {
    pub(super) const LAYER: Self = Self { centered: true, eps: 1e-5, weight_offset: 0.0 };
    /// RMSNorm as Gemma has it.
    pub(super) const RMS: Self = Self { centered: false, eps: 1e-6, weight_offset: 1.0 };
}

/// What inference may add to a norm: `(normed * silu(gate) + residual) * scalar`.
#[derive(Clone, Copy, Default)]
pub struct Ending {
    /// A tensor, and the first of its columns.
    pub gate: Option<(TensorId, u64)>,
    pub residual: Option<TensorId>,
    /// `[1, 1]`
    pub scalar: Option<TensorId>,
}

impl Graph {
    /// `weight` and `bias` are `[1, cols]`.
    pub fn norm(&mut self, norm: Norm, x: TensorId, weight: TensorId, bias: Option<TensorId>) -> TensorId {
        self.norm_with(norm, x, (weight, bias), Ending::default())
    }

    /// If the weight is shorter than a row, each part of the row with its length is normed by itself.
    pub fn norm_with(
        &mut self,
        norm: Norm,
        x: TensorId,
        (weight, bias): (TensorId, Option<TensorId>),
        Ending { gate, residual, scalar }: Ending,
    ) -> TensorId {
        let (out, len) = (self.result_like("normed", x), self[weight].cols());
        let parts = self[x].cols() / len;
        let by_part = |name, id, first| {
            let cols = if parts == 1 && first == 0 && self[id].cols() == len {
                Dim::COL
            } else {
                Dim::part(Loop::Col, first, len)
            };
            self.operand(name, id, &[Dim::ROW, cols])
        };
        let parameter = |name, id| self.operand(name, id, &[Dim::Whole, Dim::COL]);
        let mut operands =
            vec![by_part("out", out, 0).written(), by_part("x", x, 0), parameter("weight", weight)];
        operands.extend(bias.map(|bias| parameter("bias", bias)));
        operands.extend(gate.map(|(gate, first)| by_part("gate", gate, first)));
        operands.extend(residual.map(|residual| by_part("residual", residual, 0)));
        operands.extend(scalar.map(|scalar| self.operand("scalar", scalar, &[Dim::Whole; 2])));
        self.push(&DEFINITION, norm, Reduction::Dense, operands).space[Loop::KvHead] = Span::new(0, parts);
        out
    }
}

impl Op for Norm {
    fn specialise(&self, node: &Node, shader: Shader) -> Shader {
        shader.with("CENTERED", self.centered).with("BIAS", node.find("bias").is_some())
    }

    fn uniform(&self, _: &Node, _: &Region, _: Step) -> Vec<u32> {
        vec![self.eps.to_bits(), self.weight_offset.to_bits()]
    }

    fn gradient(&self, node: &Node, d_out: TensorId, backward: &mut Backward) {
        let (x, weight) = (backward.saved(node.tensor("x")), node.tensor("weight"));
        let [d_x, weight_terms] = backward.graph.norm_backward(*self, d_out, x, weight);
        backward.give(weight, |backward| backward.graph.sum_rows(weight_terms));
        if let Some(bias) = node.find("bias") {
            backward.give(bias.tensor, |backward| backward.graph.sum_rows(d_out));
        }
        backward.give(node.tensor("x"), |_| d_x);
    }

    fn reference(&self, _: &Node, _: &Region, _: Step, inputs: &Inputs) -> Vec<Vec<Expected>> {
        vec![reference::norm(*self, inputs)]
    }
}
