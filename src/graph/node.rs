//! An op with its operands and its loops.

use std::rc::Rc;

use super::{Access, Dim, Op, Operand, Reduction};
use crate::adapter::Adapter;
use crate::kernels::Variant;
use crate::tensor::{Dtype, Loop, Region, Span, Tensor, TensorId, VEC4_BYTES};

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Rc<dyn Op>,
    /// In the order of the shader's bindings, which starts with the outputs.
    pub operands: Vec<Operand>,
    /// All of the node's loops.
    pub space: Region,
    /// Room for partial sums in f32, if the planner may split the reduction across workgroups.
    pub partials: Option<TensorId>,
}

impl Node {
    pub fn inputs(&self) -> impl Iterator<Item = &Operand> {
        self.operands.iter().filter(|operand| operand.access == Access::Read)
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Operand> {
        self.operands.iter().filter(|operand| operand.access != Access::Read)
    }

    pub fn find(&self, name: &str) -> Option<&Operand> {
        self.operands.iter().find(|operand| operand.name == name)
    }

    /// The tensor of an operand that the node must have.
    pub fn tensor(&self, name: &str) -> TensorId {
        self.find(name).unwrap_or_else(|| panic!("{:?} has no operand `{name}`", self.op)).tensor
    }

    /// The tensor of the first output.
    pub fn result(&self) -> TensorId {
        self.operands[0].tensor
    }

    /// The type that the node is tuned as: that of its first operand that is narrower than f32.
    pub fn dtype(&self) -> Dtype {
        self.operands.iter().map(|operand| operand.dtype).find(|dtype| dtype.rounds()).unwrap_or_default()
    }

    /// The variants that can compute the node, on some adapter.
    pub fn variants(&self) -> impl Iterator<Item = &'static Variant> {
        let (dtype, cols) = (self.dtype(), self.space[Loop::Col].len());
        self.op.definition().variants.iter().filter(move |variant| variant.computes(dtype, cols))
    }

    pub fn variants_on(&self, adapter: &Adapter) -> impl Iterator<Item = &'static Variant> {
        self.variants()
            .filter(move |variant| variant.runs_on(adapter, self.dtype(), self.space[Loop::Col].len()))
    }

    /// What the partial sums of `region` take in the carry.
    pub fn carry_bytes(&self, region: &Region) -> u64 {
        let carried = self.operands.iter().filter(|operand| operand.is_carried()).count() as u64;
        [region.outer_len(), region[Loop::Row].len(), region[Loop::Col].len().div_ceil(4), VEC4_BYTES]
            .into_iter()
            .fold(carried, u64::saturating_mul)
    }

    pub fn uses_carry(&self) -> bool {
        self.operands.iter().any(Operand::is_carried)
    }

    /// The box of an operand that the loops in `region` touch.
    pub fn spans(&self, operand: &Operand, tensor: &Tensor, region: &Region) -> Vec<Span> {
        let span = |(&dim, length): (&Dim, u64)| match dim.axis() {
            Some(axis) => dim.touched_by(region[axis]),
            None if dim == Dim::Heads => {
                let (heads, width) = (self.heads(region), self.space[Loop::Col].len());
                Span::new(heads.start * width, heads.end * width)
            }
            None => Span::new(0, length),
        };
        operand.dims.iter().zip(operand.shape(tensor)).map(span).collect()
    }

    /// The region's heads, from its first to its last.
    pub fn heads(&self, region: &Region) -> Span {
        let (kv_heads, group, size) =
            (region[Loop::KvHead], region[Loop::Group], self.space[Loop::Group].len());
        Span::new(kv_heads.start * size + group.start, (kv_heads.end - 1) * size + group.end)
    }

    /// The part of the depth that any of `rows` meets. It is never empty, because even rows that meet nothing
    /// need a piece that writes them.
    pub fn depth_of(&self, rows: Span) -> Span {
        let depth = self.space[Loop::Depth];
        let Reduction::Banded(band) = self.op.loops().reduction else { return depth };
        let reach = band.reach(rows, depth);
        Span::new(reach.start.min(depth.end - 1), reach.end.max(1))
    }

    /// Whether a piece is the first of its patch to run, and so stores instead of adding.
    pub fn begins(&self, piece: &Region) -> bool {
        piece[Loop::Depth].start <= self.depth_of(piece[Loop::Row]).start
    }

    /// Whether a piece is the last of its patch to run.
    pub fn ends(&self, piece: &Region) -> bool {
        piece[Loop::Depth].end >= self.depth_of(piece[Loop::Row]).end
    }

    /// The inner-loop steps that `region` takes, to which its time is roughly proportional.
    pub fn work(&self, region: &Region) -> f64 {
        let [rows, cols, depth] = region.inner_lengths().map(u128::from);
        let steps = match self.op.loops().reduction {
            Reduction::Dense => rows * depth,
            Reduction::Banded(band) => band.pairs(region[Loop::Row], region[Loop::Depth]),
            Reduction::Gather(_) => rows,
            Reduction::Scatter { block, .. } => rows + depth * rows.div_ceil(block.into()),
        };
        steps as f64 * region.outer_len() as f64 * cols as f64
    }
}
