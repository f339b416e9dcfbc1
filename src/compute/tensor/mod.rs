//! Tensors as descriptions, without memory: their shapes, their types, and the ways that ops index them.

mod blocks;
mod dtype;
mod lookup;
mod mask;
mod region;

pub use blocks::Lattice;
pub use dtype::Dtype;
pub use lookup::Lookup;
pub use mask::{Band, Mask};
pub use region::{Loop, Region, Span};

/// The size of four f32 values. Every buffer's size is a multiple of it.
pub const VEC4_BYTES: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TensorId(pub usize);

/// What a tensor's memory is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Weight,
    /// The gradient of a weight.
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
pub enum Lifetime {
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
    /// Given bytes, such as the packs of a block format. The tensor must have one shard.
    Bytes(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    pub name: String,
    /// At least two dimensions: a vector is a single row. Tensors by head have five, `[batch, kv_heads,
    /// group, rows, cols]`, and are stacks of matrices; any other is one matrix of all its rows.
    pub shape: Vec<u64>,
    pub dtype: Dtype,
    /// Each row is padded to a multiple of this many values, which fill at least one 128-bit load.
    pub row_align: u64,
    /// This many of the last dimensions always lie whole in a shard. That is at least the rows themselves.
    pub uncut_dims: usize,
    pub role: Role,
    pub lifetime: Lifetime,
    pub contents: Contents,
}

impl Tensor {
    pub fn cols(&self) -> u64 {
        self.shape[self.shape.len() - 1]
    }

    pub fn padded_cols(&self) -> u64 {
        self.cols().div_ceil(self.row_align).saturating_mul(self.row_align)
    }

    /// The count saturates, as every size here does, so a shape that overflows is simply too large.
    pub fn rows(&self) -> u64 {
        self.shape[..self.shape.len() - 1].iter().fold(1, |rows, &length| rows.saturating_mul(length))
    }

    /// The size with padding.
    pub fn bytes(&self) -> u64 {
        self.rows()
            .checked_mul(self.padded_cols())
            .map_or(u64::MAX, |count| self.dtype.padded_bytes_of(count))
    }

    pub fn is_by_head(&self) -> bool {
        self.shape.len() == 5
    }
}
