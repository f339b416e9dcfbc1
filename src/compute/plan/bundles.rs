//! Putting small weights and optimizer state side by side in larger buffers.
//!
//! wgpu's allocator puts smaller buffers into blocks of 4 MiB, so a matrix of 768 x 768 in f32 would leave nearly
//! half of a block unused. A larger buffer takes exactly its own size.

use std::collections::HashMap;

use super::BLOCK_BYTES;
use crate::base::units::MIB;
use crate::compute::graph::{Access, Graph};
use crate::compute::tensor::{Contents, Role, TensorId};

/// The last buffer of each kind may still be small, so larger bundles would save nothing more.
const BUNDLE_BYTES: u64 = 32 * MIB;

#[derive(Default)]
struct Bundle {
    tensors: Vec<TensorId>,
    bytes: u64,
}

/// Gives the groups of tensors that share a buffer of at most `shard_bytes`. A buffer is filled with one pattern,
/// so the tensors of a group have the same type and the same spread of values.
pub fn bundles(graph: &Graph, shard_bytes: u64) -> Vec<Vec<TensorId>> {
    let (conflicts, most_bytes) = (conflicts(graph), shard_bytes.min(BUNDLE_BYTES));
    let mut kinds: indexmap::IndexMap<_, Vec<Bundle>> = indexmap::IndexMap::new();
    for id in graph.ids().filter(|&id| matches!(graph[id].role, Role::Weight | Role::OptimizerState)) {
        let (tensor, bytes) = (&graph[id], graph[id].bytes());
        let Contents::Random(radius) = tensor.contents else { continue };
        if bytes >= BLOCK_BYTES.min(most_bytes) {
            continue;
        }
        let bundles = kinds.entry((tensor.dtype, radius.to_bits())).or_default();
        let rivals = conflicts.get(&id).map_or(&[][..], Vec::as_slice);
        let fits = |bundle: &Bundle| {
            bundle.bytes + bytes <= most_bytes && !rivals.iter().any(|rival| bundle.tensors.contains(rival))
        };
        let bundle = match bundles.iter().position(fits) {
            Some(index) => &mut bundles[index],
            None => bundles.push_mut(Bundle::default()),
        };
        bundle.tensors.push(id);
        bundle.bytes += bytes;
    }
    kinds.into_values().flatten().map(|bundle| bundle.tensors).collect()
}

/// A buffer that a dispatch writes may be bound only once in it. So a tensor that a node updates cannot share
/// with that node's other tensors.
fn conflicts(graph: &Graph) -> HashMap<TensorId, Vec<TensorId>> {
    let mut conflicts: HashMap<_, Vec<_>> = HashMap::new();
    for node in graph.nodes.iter().filter(|node| node.outputs().any(|output| output.access == Access::Update))
    {
        for operand in &node.operands {
            conflicts
                .entry(operand.tensor)
                .or_default()
                .extend(node.operands.iter().map(|other| other.tensor));
        }
    }
    conflicts
}
