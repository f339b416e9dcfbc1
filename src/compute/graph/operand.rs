//! A tensor as one node uses it: its name there, how it is accessed, and which loop indexes each dimension.

use crate::compute::tensor::{Dtype, Loop, Span, Tensor, TensorId};

/// What indexes one dimension of an operand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dim {
    /// The loop's index. The dimension is as long as the loop.
    By(Loop),
    /// The loop walks `len` indices from `start` on, so the node touches only part of the dimension. At the
    /// dimension's end it wraps round, as the cache of a sliding window does.
    Ring { axis: Loop, start: u64, len: u64 },
    /// Each index of the loop has a run of this many, and the last one may have fewer. The tensor must have one shard.
    Runs(Loop, u64),
    /// The loop's index over a divisor, so each element serves that many indices.
    Divided(Loop, u64),
    /// No loop: every piece uses the whole dimension.
    Whole,
    /// Heads side by side, from column `first` on: `KvHead`, then the loop over its group if it has one, then `Col`.
    Heads { first: u64, group: Option<Loop> },
    /// Some columns of each row, from `first` on. They move on by `strides` for each index of `KvHead` and of `Group`.
    /// All three are multiples of a load's length, so the operand's view finds them, as it does a matrix in a stack.
    Part { first: u64, strides: [u64; 2], extent: Extent },
}

/// How many columns a [`Dim::Part`] has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    Of(Loop),
    Fixed(u64),
}

impl Dim {
    pub const BATCH: Self = Self::By(Loop::Batch);
    pub const KV_HEAD: Self = Self::By(Loop::KvHead);
    pub const ROW: Self = Self::By(Loop::Row);
    pub const COL: Self = Self::By(Loop::Col);
    pub const DEPTH: Self = Self::By(Loop::Depth);

    pub fn ring(axis: Loop, indices: Span) -> Self {
        Self::Ring { axis, start: indices.start, len: indices.len() }
    }

    /// The columns that `axis` walks, from `first` on in the first head and `stride` further on in each of the others.
    pub fn part(axis: Loop, first: u64, stride: u64) -> Self {
        Self::Part { first, strides: [stride, 0], extent: Extent::Of(axis) }
    }

    pub fn axis(self) -> Option<Loop> {
        match self {
            Self::By(axis) | Self::Ring { axis, .. } | Self::Runs(axis, _) | Self::Divided(axis, _) => {
                Some(axis)
            }
            Self::Whole | Self::Heads { .. } | Self::Part { .. } => None,
        }
    }

    /// The indices of the dimension that a span of its loop touches. In a ring, those from the dimension's
    /// `length` on stand for the ones at its start.
    pub fn touched_by(self, span: Span, length: u64) -> Span {
        match self {
            Self::Ring { start, .. } => {
                let first = (start + span.start) % length;
                Span::new(first, first + span.len())
            }
            Self::Runs(_, run) => Span::new(span.start * run, span.end * run).up_to(length),
            Self::Divided(_, divisor) => Span::new(span.start / divisor, span.end.div_ceil(divisor)),
            Self::By(_) | Self::Whole | Self::Heads { .. } | Self::Part { .. } => span,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Access {
    Read,
    Write,
    /// The output is a sum over the depth. The first piece of a reduction stores, and later pieces add.
    Accumulate,
    /// The node reads what the output held, and overwrites it.
    Update,
    /// The node computes its other outputs from this one, so their references may start from what it wrote here.
    Intermediate,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Operand {
    /// The name in the op's shaders and in its reference.
    pub name: &'static str,
    pub tensor: TensorId,
    pub dtype: Dtype,
    pub access: Access,
    /// With two dimensions, the tensor is seen as one matrix of all its rows.
    pub dims: Vec<Dim>,
}

impl Operand {
    pub fn written(self) -> Self {
        Self { access: Access::Write, ..self }
    }

    pub fn accumulated(self) -> Self {
        Self { access: Access::Accumulate, ..self }
    }

    pub fn updated(self) -> Self {
        Self { access: Access::Update, ..self }
    }

    pub fn intermediate(self) -> Self {
        Self { access: Access::Intermediate, ..self }
    }

    /// Whether the operand's type would round its sum between pieces. Such a sum also goes through the
    /// layout's f32 carry.
    pub fn is_carried(&self) -> bool {
        self.access == Access::Accumulate && self.dtype.is_16_bit()
    }

    pub fn shape(&self, tensor: &Tensor) -> Vec<u64> {
        if self.dims.len() == 2 { vec![tensor.rows(), tensor.cols()] } else { tensor.shape.clone() }
    }

    pub fn dimension_of(&self, axis: Loop) -> Option<usize> {
        self.dims.iter().position(|dim| dim.axis() == Some(axis))
    }
}
