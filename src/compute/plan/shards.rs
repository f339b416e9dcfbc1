//! How a tensor is split over buffers.

use crate::compute::tensor::{Dtype, Span, Tensor};

/// A split of one dimension into chunks. The dimensions outside it are split at every index and those
/// inside it are whole, so each shard is a contiguous box. Rows are never split.
#[derive(Clone, Debug, PartialEq)]
pub struct Shards {
    shape: Vec<u64>,
    /// The vec4s from one index of each dimension to the next, for all but the last dimension.
    strides: Vec<u64>,
    dtype: Dtype,
    split: usize,
    chunk: u64,
}

/// Where an element lies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Location {
    pub shard: usize,
    pub offset_vec4s: u64,
}

impl Shards {
    /// Shards are at most `shard_bytes`, or as many rows as a 128-bit load has values if that is more, or
    /// the tensor's uncut dimensions.
    pub fn new(tensor: &Tensor, shard_bytes: u64) -> Self {
        let row_dimension = tensor.shape.len() - 2;
        let mut strides = vec![tensor.padded_cols() / 4; row_dimension + 1];
        for dimension in (0..row_dimension).rev() {
            strides[dimension] = strides[dimension + 1].saturating_mul(tensor.shape[dimension + 1]);
        }
        let uncut_vec4s = match tensor.shape.len() - tensor.uncut_dims {
            0 => strides[0].saturating_mul(tensor.shape[0]),
            outer => strides[outer - 1],
        };
        let shard_vec4s = (tensor.dtype.values_in(shard_bytes) / 4).max(uncut_vec4s);
        let split = strides.iter().position(|&stride| stride <= shard_vec4s).unwrap_or(row_dimension);
        let fitting = shard_vec4s / strides[split];
        let chunk = match fitting {
            _ if split != row_dimension || fitting >= tensor.shape[split] => fitting,
            // Whole tiles waste no lanes.
            128.. => fitting / 128 * 128,
            // One tensor's rows can be another's columns, which can be cut only between 128-bit loads.
            _ => (fitting / tensor.row_align).max(1) * tensor.row_align,
        };
        Self {
            shape: tensor.shape.clone(),
            strides,
            dtype: tensor.dtype,
            split,
            chunk: chunk.min(tensor.shape[split]),
        }
    }

    pub fn count(&self) -> u64 {
        self.shape[..self.split].iter().fold(self.chunks(), |count, &length| count.saturating_mul(length))
    }

    pub fn bytes(&self, shard: usize) -> u64 {
        let start = shard as u64 % self.chunks() * self.chunk;
        let vec4s = self.chunk.min(self.shape[self.split] - start).saturating_mul(self.strides[self.split]);
        self.dtype.padded_bytes_of(vec4s.saturating_mul(4))
    }

    /// Cuts `span` at the shard boundaries of one dimension. Here and below, a `rank` of two means the
    /// tensor seen as one matrix of all its rows, of which each shard has a run.
    pub fn split_span(&self, rank: usize, dimension: usize, span: Span) -> Vec<Span> {
        if dimension == rank - 1 {
            return vec![span];
        }
        if rank == 2 {
            let inner_rows = self.strides[self.split] / self.strides[self.strides.len() - 1];
            let (whole, chunk) = (self.shape[self.split] * inner_rows, self.chunk * inner_rows);
            let within = |part: Span| {
                let base = part.start / whole * whole;
                let shifted = Span::new(part.start - base, part.end - base);
                shifted.split_every(chunk).map(move |run| Span::new(base + run.start, base + run.end))
            };
            return span.split_every(whole).flat_map(within).collect();
        }
        match dimension.cmp(&self.split) {
            std::cmp::Ordering::Less => span.split_every(1).collect(),
            std::cmp::Ordering::Equal => span.split_every(self.chunk).collect(),
            std::cmp::Ordering::Greater => vec![span],
        }
    }

    /// The stride within a shard, of any dimension but the last.
    pub fn stride_vec4s(&self, rank: usize, dimension: usize) -> u64 {
        let dimension = dimension + self.shape.len() - rank;
        if dimension < self.split { 0 } else { self.strides[dimension] }
    }

    /// Finds the vec4 that holds the element at `index`.
    pub fn locate(&self, index: &[u64]) -> Location {
        if index.len() < self.shape.len() {
            let offset = index[0] * self.strides[self.strides.len() - 1];
            let leading =
                self.strides.iter().zip(&self.shape).map(|(stride, length)| offset / stride % length);
            return self.locate(&leading.chain([index[1]]).collect::<Vec<_>>());
        }
        let split = self.split;
        let outside = (0..split).fold(0, |flat, dimension| flat * self.shape[dimension] + index[dimension]);
        let inside: u64 = (split + 1..self.strides.len()).map(|d| index[d] * self.strides[d]).sum();
        Location {
            shard: (outside * self.chunks() + index[split] / self.chunk) as usize,
            offset_vec4s: index[split] % self.chunk * self.strides[split]
                + inside
                + index[index.len() - 1] / 4,
        }
    }

    fn chunks(&self) -> u64 {
        self.shape[self.split].div_ceil(self.chunk)
    }
}
