//! Tensors: a shape, a role and first contents, but no memory.

/// Kernels move four f32 values at a time, and every row is padded to a whole number of such vec4s.
pub const VEC4_BYTES: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorId(pub usize);

/// What a tensor is for, which decides how long it lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Lives throughout, since the step is repeated.
    Weight,
    /// Lives throughout, like a weight.
    Input,
    /// Lives from the node that writes it to the last one that reads it.
    Activation,
    /// Lives from the node that writes it to the end of the step.
    Output,
}

/// What a tensor holds before the step.
#[derive(Clone, Debug, PartialEq)]
pub enum Contents {
    /// Seeded values, spread evenly between minus and plus this radius.
    Random(f32),
    Constant(f32),
    /// Given values, row-major and unpadded.
    Values(Vec<f32>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    pub name: &'static str,
    /// At least two dimensions: a vector is a single row.
    pub shape: Vec<u64>,
    pub role: Role,
    pub contents: Contents,
}

impl Tensor {
    pub fn cols(&self) -> u64 {
        self.shape[self.shape.len() - 1]
    }

    pub fn row_bytes(&self) -> u64 {
        self.cols().div_ceil(4).saturating_mul(VEC4_BYTES)
    }

    /// The size with padding. It saturates, so that a shape which overflows is simply too large.
    pub fn bytes(&self) -> u64 {
        let leading = &self.shape[..self.shape.len() - 1];
        leading.iter().fold(self.row_bytes(), |bytes, &length| bytes.saturating_mul(length))
    }
}
