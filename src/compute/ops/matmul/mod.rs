//! `out = activation(scale * a b + bias) * gate`, on one matrix or on a stack of them.

mod cases;
pub(super) mod reference;
mod tuning;
pub(super) mod variants;

use std::sync::LazyLock;

use super::{Function, activation};
use crate::compute::graph::{
    Backward, ColumnUse, Cost, Definition, Dim, Graph, Node, Op, ROOM_FOR_ANY_SPLIT, Reduction, Step,
};
use crate::compute::kernels::{Shader, Variant};
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::{Mask, Region, TensorId};

pub static DEFINITION: Definition = Definition {
    folder: "matmul",
    columns: ColumnUse::Split,
    tuning_class: tuning::class,
    variants: LazyLock::new(variants::all),
    cases: cases::ALL,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Matmul {
    /// `a` is stored as `[depth, row]`.
    pub transposed_a: bool,
    /// `b` is stored as `[col, depth]`.
    pub transposed_b: bool,
    pub scale: f32,
    pub activation: Option<Function>,
    /// In naive attention, the mask that makes some products useless. They are computed, but not counted as FLOPs.
    pub mask: Option<Mask>,
}

impl Matmul {
    pub const PLAIN: Self =
        Self { transposed_a: false, transposed_b: false, scale: 1.0, activation: None, mask: None };
}

#[derive(Clone, Copy)]
pub struct Factors {
    pub a: TensorId,
    pub b: TensorId,
    /// `[1, cols]`
    pub bias: Option<TensorId>,
    /// `[rows, cols]`
    pub gate: Option<TensorId>,
}

impl Factors {
    pub fn of(a: TensorId, b: TensorId) -> Self {
        Self { a, b, bias: None, gate: None }
    }
}

impl Graph {
    pub fn matmul(&mut self, name: &str, matmul: Matmul, factors: Factors) -> TensorId {
        let (a, b) = (&self[factors.a], &self[factors.b]);
        let b_rows = if b.is_by_head() { b.shape[3] } else { b.rows() };
        let mut shape = match (matmul.transposed_a, a.is_by_head()) {
            (false, _) => a.shape[..a.shape.len() - 1].to_vec(),
            (true, true) => [&a.shape[..3], &[a.cols()]].concat(),
            (true, false) => vec![a.cols()],
        };
        shape.push(if matmul.transposed_b { b_rows } else { b.cols() });
        let out = self.result(name, &shape);

        let a_dims = if matmul.transposed_a { [Dim::DEPTH, Dim::ROW] } else { [Dim::ROW, Dim::DEPTH] };
        let b_dims = if matmul.transposed_b { [Dim::COL, Dim::DEPTH] } else { [Dim::DEPTH, Dim::COL] };
        let mut operands = vec![
            self.matrices("out", out, [Dim::ROW, Dim::COL]).accumulated(),
            self.matrices("a", factors.a, a_dims),
            self.matrices("b", factors.b, b_dims),
        ];
        operands.extend(factors.bias.map(|bias| self.operand("bias", bias, &[Dim::Whole, Dim::COL])));
        operands.extend(factors.gate.map(|gate| self.matrices("gate", gate, [Dim::ROW, Dim::COL])));
        let is_weight_gradient = matmul == (Matmul { transposed_a: true, ..Matmul::PLAIN })
            && operands.len() == 3
            && !self[out].is_by_head();
        self.push(&DEFINITION, matmul, Reduction::Dense, operands);
        if is_weight_gradient {
            self.allow_split(ROOM_FOR_ANY_SPLIT);
        }
        out
    }
}

impl Op for Matmul {
    fn form(&self, _: &Node) -> Option<&'static str> {
        match (self.transposed_a, self.transposed_b) {
            (true, _) => Some("matmul_at_b"),
            (false, true) => Some("matmul_a_bt"),
            (false, false) => None,
        }
    }

    fn cost(&self, node: &Node) -> Cost {
        let [rows, cols, depth] = node.space.inner_lengths();
        // Attention's scores have a column for each key, and its weighted values sum over the keys.
        let [keys, other] = if self.transposed_b { [cols, depth] } else { [depth, cols] };
        let area = match self.mask {
            Some(mask) => mask.doubled_area(rows, keys),
            None => u128::from(rows).saturating_mul(2 * u128::from(keys)),
        };
        let useful = area.saturating_mul(u128::from(other) * u128::from(node.space.outer_len()));
        Cost::Flops { per_step: 2, useful }
    }

    fn specialise(&self, node: &Node, shader: Shader) -> Shader {
        activation::specialise(shader, self.activation)
            .with("TRANSPOSED_A", self.transposed_a)
            .with("TRANSPOSED_B", self.transposed_b)
            .with("BIAS", node.find("bias").is_some())
            .with("GATED", node.find("gate").is_some())
            .with("RESIDUAL", node.find("residual").is_some())
            .with("ROUTED", node.routing().is_some())
    }

    fn uniform(&self, _: &Node, _: &Region, _: Step) -> Vec<u32> {
        vec![self.scale.to_bits()]
    }

    fn adder(&self) -> Option<&'static Variant> {
        Some(&variants::ADDER)
    }

    fn gradient(&self, node: &Node, d_out: TensorId, backward: &mut Backward) {
        let is_fused = self.activation.is_some() || node.find("gate").is_some();
        assert!(!self.transposed_a && !is_fused, "training needs a plain matmul");
        let scaled = Self { scale: self.scale, ..Self::PLAIN };
        if let Some(bias) = node.find("bias") {
            backward.give(bias.tensor, |backward| backward.graph.sum_rows(d_out));
        }
        // The gradient of `b` comes first, since it is the last use of the saved `a`.
        backward.give(node.tensor("b"), |backward| {
            let (a, graph) = (backward.saved(node.tensor("a")), &mut *backward.graph);
            let factors = if self.transposed_b { Factors::of(d_out, a) } else { Factors::of(a, d_out) };
            let d_b = graph.matmul("d_b", Self { transposed_a: true, ..scaled }, factors);
            if graph[d_b].is_by_head() { graph.sum_groups(d_b) } else { d_b }
        });
        backward.give(node.tensor("a"), |backward| {
            let factors = Factors::of(d_out, backward.saved(node.tensor("b")));
            backward.graph.matmul("d_a", Self { transposed_b: !self.transposed_b, ..scaled }, factors)
        });
    }

    fn reference(&self, node: &Node, region: &Region, _: Step, inputs: &Inputs) -> Vec<Vec<Expected>> {
        let sums = reference::sums(*self, node, [&inputs["a"], &inputs["b"]], inputs.factor_dtype);
        vec![reference::finish(*self, node, region, inputs, sums)]
    }
}
