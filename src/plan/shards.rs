//! How a tensor is split over buffers.

use crate::graph::{Tensor, VEC4_BYTES};

/// A split of one dimension into chunks. The dimensions outside it are split at every index and those
/// inside it are whole, so each shard is a contiguous box. Rows are never split.
#[derive(Clone, Debug, PartialEq)]
pub struct Shards {
    shape: Vec<u64>,
    /// The vec4s from one index of each dimension to the next, for all but the last dimension.
    strides: Vec<u64>,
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
    /// Shards are at most `shard_bytes`, or four rows if that is more.
    pub fn new(tensor: &Tensor, shard_bytes: u64) -> Self {
        let row_dimension = tensor.shape.len() - 2;
        let mut strides = vec![tensor.row_bytes() / VEC4_BYTES; row_dimension + 1];
        for dimension in (0..row_dimension).rev() {
            strides[dimension] = strides[dimension + 1].saturating_mul(tensor.shape[dimension + 1]);
        }
        let shard_vec4s = shard_bytes / VEC4_BYTES;
        let split = strides.iter().position(|&stride| stride <= shard_vec4s).unwrap_or(row_dimension);
        let fitting = shard_vec4s / strides[split];
        let chunk = match fitting {
            _ if split != row_dimension || fitting >= tensor.shape[split] => fitting,
            // Whole tiles waste no lanes.
            128.. => fitting / 128 * 128,
            // One tensor's rows can be another's columns, which can be cut only between vec4s.
            _ => (fitting / 4 * 4).max(4),
        };
        Self { shape: tensor.shape.clone(), strides, split, chunk: chunk.min(tensor.shape[split]) }
    }

    pub fn count(&self) -> u64 {
        self.shape[..self.split].iter().fold(self.chunks(), |count, &length| count.saturating_mul(length))
    }

    pub fn bytes(&self, shard: usize) -> u64 {
        let start = shard as u64 % self.chunks() * self.chunk;
        self.chunk.min(self.shape[self.split] - start) * self.strides[self.split] * VEC4_BYTES
    }

    /// Shard boundaries in `dimension` fall at the multiples of this.
    pub fn period(&self, dimension: usize) -> u64 {
        match dimension.cmp(&self.split) {
            std::cmp::Ordering::Less => 1,
            std::cmp::Ordering::Equal => self.chunk,
            std::cmp::Ordering::Greater => self.shape[dimension],
        }
    }

    /// The stride within a shard, of any dimension but the last.
    pub fn stride_vec4s(&self, dimension: usize) -> u64 {
        if dimension < self.split { 0 } else { self.strides[dimension] }
    }

    /// Finds the vec4 that holds the element at `index`.
    pub fn locate(&self, index: &[u64]) -> Location {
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
