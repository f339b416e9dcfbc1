//! The ops, and how each one's loops index its operands.

use serde::Serialize;

use super::{Loop, Region, Span, TensorId};

/// A function of one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Function {
    Gelu,
    GeluTanh,
    Relu,
    Silu,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Matmul {
    /// The second input is stored as `[col, depth]`.
    pub transposed: bool,
    pub scale: f32,
    pub bias: bool,
    pub activation: Option<Function>,
    /// The result is multiplied by a last input, which follows the bias.
    pub gated: bool,
}

impl Matmul {
    pub const PLAIN: Self =
        Self { transposed: false, scale: 1.0, bias: false, activation: None, gated: false };
}

/// Each op has a shader and an f64 twin of its name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    /// `x` to `out`.
    Activation(Function),
    /// `a`, `b`, and perhaps `bias` and `gate`, to `out`.
    Matmul(Matmul),
    /// `scores` and `key_lengths` to `out`.
    Softmax { causal: bool },
    /// `q`, `k`, `v` and `key_lengths` to `out` and `stats`.
    Attention { causal: bool, scale: f32 },
}

/// A tensor as a node sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct Operand {
    pub tensor: TensorId,
    /// The loop that indexes each dimension. A dimension with none is used whole.
    pub loops: Vec<Option<Loop>>,
}

impl Operand {
    /// The box of a tensor of this `shape` that the loops in `region` touch.
    pub fn spans(&self, shape: &[u64], region: &Region) -> Vec<Span> {
        let span = |(axis, &length): (&Option<Loop>, _)| axis.map_or(Span::new(0, length), |a| region[a]);
        self.loops.iter().zip(shape).map(span).collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub op: Op,
    pub outputs: Vec<Operand>,
    pub inputs: Vec<Operand>,
    /// All of the node's loops.
    pub space: Region,
}

impl Node {
    /// In the order of the shader's bindings.
    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.outputs.iter().chain(&self.inputs)
    }

    /// The inner-loop steps that `region` takes, to which its time is roughly proportional.
    pub fn work(&self, region: &Region) -> f64 {
        let (rows, depth) = (region[Loop::Row], region[Loop::Depth]);
        let pairs = match self.op {
            Op::Attention { causal: true, .. } => {
                causal_pairs(rows.end, depth) - causal_pairs(rows.start, depth)
            }
            _ => u128::from(rows.len()) * u128::from(depth.len()),
        };
        pairs as f64 * region.outer_len() as f64 * region[Loop::Col].len() as f64
    }
}

/// How many of `keys` the first `queries` queries see in all, when each sees up to its own position.
fn causal_pairs(queries: u64, keys: Span) -> u128 {
    let triangle = |side: u64| u128::from(side) * (u128::from(side) + 1) / 2;
    triangle(queries.saturating_sub(keys.start)) - triangle(queries.saturating_sub(keys.end))
}
