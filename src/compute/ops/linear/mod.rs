//! A linear module in inference: `out = activation(x weightT + bias) * gate + residual`. Its weights are stored
//! as `[col, depth]`, in any type, and may be one matrix for each expert or for each head.
//!
//! A dispatch costs a card as much as reading several megabytes. So for one token a module can also take in the RMSNorm
//! before it, and the module whose product gates it.

mod cases;
mod reference;
mod tuning;
mod variants;

use std::sync::LazyLock;

use super::Function;
use super::matmul::Matmul;
use super::norm::Norm;
use crate::compute::graph::{
    ColumnUse, Cost, Definition, Dim, Graph, MAX_DEPTH, Node, Op, Operand, Reduction, Routing, Step,
};
use crate::compute::kernels::{Shader, Variant};
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::{Dtype, Loop, Region, TensorId};

/// The room for partial sums. It fits where a chunk's activations have been, and fills the largest card in decoding.
const PARTIAL_SUMS: u64 = 1 << 22;
/// About as many as the largest cards have multiprocessors.
const FEWEST_WORKGROUPS: u64 = 128;

pub static DEFINITION: Definition = Definition {
    folder: "linear",
    columns: ColumnUse::Split,
    tuning_class: tuning::class,
    variants: LazyLock::new(variants::all),
    cases: cases::ALL,
};

#[derive(Clone, Copy, Debug)]
struct Linear {
    activation: Option<Function>,
    routing: Option<Routing>,
    norm: Option<Norm>,
}

#[derive(Clone, Copy)]
pub struct Terms {
    pub x: TensorId,
    /// `[cols, depth]`, or `[experts, cols, depth]`.
    pub weight: TensorId,
    /// `[1, cols]`, or `[experts, 1, cols]`.
    pub bias: Option<TensorId>,
    pub activation: Option<Function>,
    pub gate: Option<TensorId>,
    /// Where the gate starts in the rows of its tensor.
    pub gate_start: u64,
    pub residual: Option<TensorId>,
    /// An RMSNorm of `x`, and its weight. It needs [`Graph::can_fuse`].
    pub norm: Option<(Norm, TensorId)>,
    /// A second matrix like `weight`, whose product is the gate. It needs [`Graph::can_fuse`], and no bias or residual.
    pub up: Option<TensorId>,
    /// The expert of each row of `x`. A row whose expert does not exist is left unwritten.
    pub experts: Option<(TensorId, Routing)>,
}

impl Terms {
    pub fn of(x: TensorId, weight: TensorId) -> Self {
        Self {
            x,
            weight,
            bias: None,
            activation: None,
            gate: None,
            gate_start: 0,
            residual: None,
            norm: None,
            up: None,
            experts: None,
        }
    }
}

impl Graph {
    /// Whether a module on `x` can take in its neighbours.
    pub fn can_fuse(&self, x: TensorId, routing: Option<Routing>) -> bool {
        routing.map_or(self[x].rows(), |routing| routing.block) == 1 && self[x].cols() <= MAX_DEPTH
    }

    pub fn linear(&mut self, name: &str, terms: Terms) -> TensorId {
        let (mut shape, weight) = (self[terms.x].shape.clone(), &self[terms.weight]);
        shape.splice(shape.len() - 1.., [weight.shape[weight.shape.len() - 2]]);
        let out = self.result(name, &shape);

        let by_expert = |dims: [Dim; 2]| [&[Dim::KV_HEAD][..terms.experts.iter().len()], &dims].concat();
        let mut operands = vec![
            self.flat("out", out).accumulated(),
            self.operand("a", terms.x, &[Dim::ROW, Dim::DEPTH]),
            self.operand("b", terms.weight, &by_expert([Dim::COL, Dim::DEPTH])),
        ];
        operands
            .extend(terms.bias.map(|bias| self.operand("bias", bias, &by_expert([Dim::Whole, Dim::COL]))));
        operands.extend(
            terms.gate.map(|gate| {
                self.operand("gate", gate, &[Dim::ROW, Dim::part(Loop::Col, terms.gate_start, 0)])
            }),
        );
        operands.extend(terms.residual.map(|residual| self.flat("residual", residual)));
        operands.extend(terms.up.map(|up| self.operand("up", up, &by_expert([Dim::COL, Dim::DEPTH]))));
        operands.extend(terms.norm.map(|(_, gain)| self.operand("gain", gain, &[Dim::Whole, Dim::DEPTH])));
        operands.extend(terms.experts.map(|(ids, _)| self.operand("experts", ids, &[Dim::ROW, Dim::Whole])));
        let routing = terms.experts.map(|(_, routing)| routing);
        let op = Linear { activation: terms.activation, routing, norm: terms.norm.map(|(norm, _)| norm) };
        self.push_linear(op, operands);
        if routing.is_none() && self[out].rows() > 1 {
            self.allow_split(PARTIAL_SUMS);
        }
        out
    }

    /// A matrix for each head, as `weight` is `[heads, cols, depth]`. The heads' inputs start `stride` apart in each row
    /// of `x`, and their results lie side by side.
    pub fn linear_by_head(&mut self, name: &str, x: TensorId, stride: u64, weight: TensorId) -> TensorId {
        let (mut shape, [heads, cols]) = (self[x].shape.clone(), [0, 1].map(|at| self[weight].shape[at]));
        shape.splice(shape.len() - 1.., [heads.saturating_mul(cols)]);
        let out = self.result(name, &shape);
        let operands = vec![
            self.operand("out", out, &[Dim::ROW, Dim::part(Loop::Col, 0, cols)]).accumulated(),
            self.operand("a", x, &[Dim::ROW, Dim::part(Loop::Depth, 0, stride)]),
            self.operand("b", weight, &[Dim::KV_HEAD, Dim::COL, Dim::DEPTH]),
        ];
        self.push_linear(Linear { activation: None, routing: None, norm: None }, operands);
        out
    }

    fn push_linear(&mut self, op: Linear, operands: Vec<Operand>) {
        // Matrix units take a block format once it is dequantised to f16.
        let dtype = Some(operands[2].dtype).filter(|dtype| !dtype.is_quantised()).unwrap_or(Dtype::F16);
        self.push(&DEFINITION, op, op.routing.map_or(Reduction::Dense, Reduction::Routed), operands).dtype =
            dtype;
    }
}

fn is_by_head(node: &Node) -> bool {
    matches!(node.operands[0].dims[1], Dim::Part { .. })
}

fn has_up(node: &Node) -> bool {
    node.find("up").is_some()
}

impl Linear {
    fn as_matmul(self) -> Matmul {
        Matmul { transposed_b: true, activation: self.activation, ..Matmul::PLAIN }
    }
}

impl Op for Linear {
    fn form(&self, node: &Node) -> Option<&'static str> {
        let plain = has_up(node).then_some("linear_gate_up").or(is_by_head(node).then_some("linear_by_head"));
        self.routing.map(|_| "linear_experts").or(plain)
    }

    fn cost(&self, node: &Node) -> Cost {
        let [rows, cols, depth] = node.space.inner_lengths().map(u128::from);
        let rows = self
            .routing
            .map_or(rows * u128::from(node.space.outer_len()), |routing| routing.useful_rows.into());
        let per_step = if has_up(node) { 4 } else { 2 };
        Cost::Flops { per_step, useful: rows.saturating_mul(u128::from(per_step) * cols * depth) }
    }

    fn specialise(&self, node: &Node, shader: Shader) -> Shader {
        let is_ragged = !node.space[Loop::Depth].len().is_multiple_of(32);
        self.as_matmul().specialise(node, shader).with("RAGGED", is_ragged).with("BY_HEAD", is_by_head(node))
    }

    fn uniform(&self, _: &Node, piece: &Region, _: Step) -> Vec<u32> {
        let (scale, first_expert) = (1_f32, piece[Loop::KvHead].start as u32);
        let norm = self.norm.into_iter().flat_map(|norm| [norm.eps, norm.weight_offset].map(f32::to_bits));
        [scale.to_bits(), first_expert].into_iter().chain(norm).collect()
    }

    fn needs_whole_depth(&self, node: &Node) -> bool {
        self.norm.is_some() || has_up(node)
    }

    fn adder(&self) -> Option<&'static Variant> {
        self.as_matmul().adder()
    }

    fn split_depth_to_fill(&self, node: &Node) -> u64 {
        let [rows, cols, depth] = node.space.inner_lengths();
        let largest_tiles = rows.div_ceil(128).saturating_mul(cols.div_ceil(128));
        depth / FEWEST_WORKGROUPS.div_ceil(largest_tiles)
    }

    fn reference(&self, node: &Node, region: &Region, _: Step, inputs: &Inputs) -> Vec<Vec<Expected>> {
        vec![reference::linear(*self, node, region, inputs)]
    }
}
