//! Tensors: a shape, a role and first contents, but no memory.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// The size of four f32 values, and the unit of every buffer's size.
pub const VEC4_BYTES: u64 = 16;

/// How tensors are stored. Arithmetic is in f32 either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Dtype {
    /// Four bytes a value
    #[default]
    F32,
    /// Two bytes a value, with sums and optimizer state in f32
    F16,
}

impl Dtype {
    /// Kernels move four values at a time, and every row is padded to a whole number of such vec4s.
    pub(crate) fn vec4_bytes(self) -> u64 {
        match self {
            Self::F32 => VEC4_BYTES,
            Self::F16 => VEC4_BYTES / 2,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TensorId(pub usize);

/// What a tensor's memory is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Weight,
    /// Of a weight.
    Gradient,
    OptimizerState,
    /// An input, or anything that the forward pass computes.
    Activation,
    KvCache,
    /// What the backward pass computes on its way to the gradients.
    Scratch,
}

/// How long a tensor keeps its contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    /// From step to step.
    Always,
    /// From the node that writes it to the last one that reads it.
    WhileNeeded,
    /// From the node that writes it to the end of the step.
    ToTheEnd,
}

/// What a tensor holds before the step.
#[derive(Clone, Debug, PartialEq)]
pub enum Contents {
    /// Seeded values, spread evenly between minus and plus this radius.
    Random(f32),
    Constant(f32),
    /// Given values of an f32 tensor, row-major and unpadded.
    Values(Vec<f32>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    pub name: String,
    /// At least two dimensions: a vector is a single row. Tensors by head have five, `[batch, kv_heads,
    /// group, rows, cols]`, and are stacks of matrices; any other is one matrix of all its rows.
    pub shape: Vec<u64>,
    pub dtype: Dtype,
    pub role: Role,
    pub life: Life,
    pub contents: Contents,
}

impl Tensor {
    pub fn cols(&self) -> u64 {
        self.shape[self.shape.len() - 1]
    }

    pub fn row_bytes(&self) -> u64 {
        self.cols().div_ceil(4).saturating_mul(self.dtype.vec4_bytes())
    }

    /// Like every size here it saturates, so that a shape which overflows is simply too large.
    pub fn rows(&self) -> u64 {
        self.shape[..self.shape.len() - 1].iter().fold(1, |rows, &length| rows.saturating_mul(length))
    }

    /// The size with padding.
    pub fn bytes(&self) -> u64 {
        self.rows().saturating_mul(self.row_bytes())
    }

    pub fn is_by_head(&self) -> bool {
        self.shape.len() == 5
    }
}
