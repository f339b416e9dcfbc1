//! Which buffers a graph needs, and which shard lives in each.

use std::collections::BTreeSet;

use super::placement::Placement;
use super::{PlanLimits, Shards, bundles};
use crate::Error;
use crate::base::units::{MIB, format_bytes};
use crate::compute::graph::{ColumnUse, Graph};
use crate::compute::ops::MAX_LLVMPIPE_COLS;
use crate::compute::tensor::{Dtype, Loop, TensorId};

/// Smaller buffers share blocks of this size, the least that wgpu's allocator allows.
pub const BLOCK_BYTES: u64 = 4 * MIB;
/// Enough for 8 TiB at the smallest binding limit, and few enough to plan at once.
const MAX_BUFFERS: u64 = 65_536;
/// A model's layers reuse each other's buffers, so there can be many more shards than buffers.
const MAX_SHARDS: u64 = 4 * MAX_BUFFERS;
/// A tensor that is never cut holds the numbers of rows, which f32 has exactly up to here.
const MAX_IDS: u64 = 1 << 24;
/// The partial sums of enough tiles to fill the largest card.
const MAX_CARRY_BYTES: u64 = 16 * MIB;

#[derive(Clone, Debug, PartialEq)]
pub struct PlannedBuffer {
    pub bytes: u64,
    /// Tensors share a buffer only with others of their type, as a finite f32 can hold a NaN of f16.
    pub dtype: Dtype,
    /// The tensor whose first contents the buffer gets. The carry has none.
    pub owner: Option<TensorId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub buffers: Vec<PlannedBuffer>,
    /// The buffer that holds a patch's f32 sums from piece to piece, if any node needs one.
    pub carry: Option<usize>,
    shards: Vec<Shards>,
    /// The buffer of each shard of each tensor.
    homes: Vec<Vec<usize>>,
    /// Where each tensor starts in its buffer, which is not 0 only for small tensors that share one.
    offset_vec4s: Vec<u64>,
    pub limits: PlanLimits,
}

impl Layout {
    pub fn new(graph: &Graph, limits: PlanLimits) -> Result<Self, Error> {
        let shards: Vec<_> = graph.tensors.iter().map(|t| Shards::new(t, limits.shard_bytes)).collect();
        if shards.iter().fold(0_u64, |count, shards| count.saturating_add(shards.count())) > MAX_SHARDS {
            return Err(too_many(&format!("{MAX_SHARDS} shards"), limits));
        }
        let reduced = graph.nodes.iter().filter(|node| node.definition.columns == ColumnUse::Reduced);
        let cols = reduced.map(|node| node.space[Loop::Col].len()).max();
        if let Some(cols) = cols.filter(|&cols| limits.cuts_loops && cols > MAX_LLVMPIPE_COLS) {
            return Err(Error::input(
                format_args!(
                    "a row of {cols} values is past vramceil's limit on llvmpipe, which cuts long loops short"
                ),
                format_args!("keep the vocabulary and the widths at or below {MAX_LLVMPIPE_COLS}"),
            ));
        }
        for (tensor, shards) in graph.tensors.iter().zip(&shards) {
            let has_too_many_ids = tensor.uncut_dims == tensor.shape.len() && tensor.rows() > MAX_IDS;
            if has_too_many_ids || (shards.bytes(0) > limits.max_bytes && tensor.uncut_dims > 1) {
                let cause = format!("`{}` is too large for this adapter's buffers", tensor.name);
                return Err(Error::input(cause, "make the shape smaller, starting with --batch and --seq"));
            }
            if shards.bytes(0) > limits.max_bytes {
                return Err(Error::input(
                    format_args!("the rows of `{}` are too long for this adapter's buffers", tensor.name),
                    format_args!(
                        "keep its width of {} at or below {}",
                        tensor.cols(),
                        tensor.dtype.values_in(limits.max_bytes / tensor.row_align)
                    ),
                ));
            }
        }
        let bundles = bundles::bundles(graph, limits.shard_bytes);
        let Placement { shards, mut buffers, mut homes } =
            Placement::tight(graph, shards, &bundles, limits.shard_bytes);
        let mut offset_vec4s = vec![0; graph.tensors.len()];
        for bundle in bundles {
            let mut bytes = 0;
            for &id in &bundle {
                (homes[id.0][0], offset_vec4s[id.0]) = (buffers.len(), graph[id].dtype.values_in(bytes) / 4);
                bytes += graph[id].bytes();
            }
            buffers.push(PlannedBuffer { bytes, dtype: graph[bundle[0]].dtype, owner: Some(bundle[0]) });
        }
        if buffers.len() as u64 > MAX_BUFFERS {
            return Err(too_many(&format!("{MAX_BUFFERS} buffers"), limits));
        }
        let carried = graph.planned_nodes().map(|node| node.carry_bytes(&node.space).min(MAX_CARRY_BYTES));
        let carry = carried.max().filter(|&bytes| bytes > 0).map(|bytes| {
            buffers.push(PlannedBuffer { bytes, dtype: Dtype::F32, owner: None });
            buffers.len() - 1
        });
        Ok(Self { buffers, carry, shards, homes, offset_vec4s, limits })
    }

    pub fn carry_bytes(&self) -> u64 {
        self.carry.map_or(0, |buffer| self.buffers[buffer].bytes)
    }

    pub fn planned_bytes(&self) -> u64 {
        self.buffers.iter().map(|buffer| buffer.bytes).sum()
    }

    /// What the allocator's blocks take beyond the buffers that share them.
    pub fn unused_block_bytes(&self) -> u64 {
        let (mut free, sizes) = (BTreeSet::new(), self.buffers.iter().map(|buffer| buffer.bytes));
        // Blocks are keyed by their room and then their number, and a buffer takes the one that it fits best.
        for (number, bytes) in sizes.filter(|&bytes| bytes < BLOCK_BYTES).enumerate() {
            let block = free.range((bytes, 0)..).next().map_or((BLOCK_BYTES, number), |&block| block);
            free.remove(&block);
            free.insert((block.0 - bytes, block.1));
        }
        free.iter().map(|&(room, _)| room).sum()
    }

    pub fn shards(&self, tensor: TensorId) -> &Shards {
        &self.shards[tensor.0]
    }

    /// The buffer of the element at `index`, and the offset of its vec4 in that buffer.
    pub fn locate(&self, tensor: TensorId, index: &[u64]) -> (usize, u64) {
        let location = self.shards(tensor).locate(index);
        (self.buffer_of(tensor, location.shard), self.offset_vec4s[tensor.0] + location.offset_vec4s)
    }

    pub fn buffer_of(&self, tensor: TensorId, shard: usize) -> usize {
        self.homes[tensor.0][shard]
    }
}

fn too_many(limit: &str, limits: PlanLimits) -> Error {
    Error::input(
        format_args!(
            "this shape is past vramceil's limit of {limit} of {}",
            format_bytes(limits.shard_bytes)
        ),
        if limits.shard_bytes < limits.max_bytes {
            "raise --shard-size, or make the shape smaller"
        } else {
            "make the shape smaller, starting with --batch and --seq"
        },
    )
}
