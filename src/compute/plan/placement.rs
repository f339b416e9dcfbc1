//! Letting tensors whose lives do not overlap take turns in the same buffers.
//!
//! Whole buffers are reused, because two parts of one buffer cannot be bound for reading and for writing at once.
//! A buffer is as large as its largest tenant, so shards that take turns should be alike in size.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use super::Shards;
use super::layout::PlannedBuffer;
use crate::compute::graph::Graph;
use crate::compute::tensor::{Lifetime, Tensor, TensorId, VEC4_BYTES};

/// The share beyond the live bytes that is not worth a search for a tighter placement.
const SLACK: f64 = 0.02;

pub struct Placement {
    pub shards: Vec<Shards>,
    pub buffers: Vec<PlannedBuffer>,
    /// The buffer of each shard of each tensor that is in no bundle.
    pub homes: Vec<Vec<usize>>,
}

/// The order in which shards get their buffers.
#[derive(Clone, Copy)]
enum Order {
    LargestFirst,
    /// The same by powers of two, and within each as they are born. For equal sizes, that needs the fewest buffers.
    ByBirth,
}

impl Placement {
    /// Tensors that are cut between heads have smaller shards than those cut between rows. If that wastes memory,
    /// each tensor's mean shard is tried as the size for all that take turns.
    pub fn tight(graph: &Graph, shards: Vec<Shards>, bundles: &[Vec<TensorId>], shard_bytes: u64) -> Self {
        let bundled = HashSet::from_iter(bundles.iter().flatten().map(|id| id.0));
        let cut =
            graph.tensors.iter().zip(&shards).filter(|(tensor, own)| takes_turns(tensor) && own.count() > 1);
        let sizes =
            BTreeSet::from_iter(cut.map(|(tensor, own)| (tensor.bytes() / own.count()).min(shard_bytes)));
        let lifetimes = graph.lifetimes();
        let place = |shards, order| Self::new(graph, shards, &bundled, &lifetimes, order);
        let usual = place(shards, Order::LargestFirst);
        let is_tight = || {
            let bundled_bytes: u64 = bundled.iter().map(|&tensor| graph.tensors[tensor].bytes()).sum();
            let live_bytes = graph.footprint().live_bytes.unwrap_or(0);
            (usual.bytes() + bundled_bytes) as f64 <= live_bytes as f64 * (1.0 + SLACK)
        };
        if sizes.is_empty() || is_tight() {
            return usual;
        }
        let other = |bytes, order| {
            let cut = |tensor| Shards::new(tensor, if takes_turns(tensor) { bytes } else { shard_bytes });
            place(graph.tensors.iter().map(cut).collect(), order)
        };
        let others = sizes
            .into_iter()
            .rev()
            .flat_map(|bytes| [Order::LargestFirst, Order::ByBirth].map(|order| other(bytes, order)));
        others.fold(usual, |best, other| std::cmp::min_by_key(best, other, Self::bytes))
    }

    /// Puts each shard in the first buffer that is free for its whole life.
    fn new(
        graph: &Graph,
        shards: Vec<Shards>,
        bundled: &HashSet<usize>,
        lifetimes: &[(usize, usize)],
        order: Order,
    ) -> Self {
        let mut homes: Vec<Vec<usize>> =
            shards.iter().map(|shards| vec![0; shards.count() as usize]).collect();
        let mut queue: Vec<(u64, usize, usize)> = Vec::new();
        for (tensor, homes) in homes.iter().enumerate().filter(|(tensor, _)| !bundled.contains(tensor)) {
            queue.extend((0..homes.len()).map(|shard| (shards[tensor].bytes(shard), tensor, shard)));
        }
        queue.sort_by_key(|&(bytes, tensor, _)| match order {
            Order::LargestFirst => (Reverse(bytes), 0),
            Order::ByBirth => (Reverse(bytes.next_power_of_two()), lifetimes[tensor].0),
        });

        let mut buffers: Vec<PlannedBuffer> = Vec::new();
        // The buffers that may be shared, each with the lifetimes of its tenants.
        let mut pool: Vec<(usize, Vec<(usize, usize)>)> = Vec::new();
        // A buffer that one shard of a tensor could not have is no use to its next shard either.
        let mut passed = vec![0; shards.len()];
        for (bytes, tensor, shard) in queue {
            let (bytes, (born, dies)) = (bytes.next_multiple_of(VEC4_BYTES), lifetimes[tensor]);
            let (dtype, transient) = (graph.tensors[tensor].dtype, takes_turns(&graph.tensors[tensor]));
            let is_free = |(buffer, tenants): &(usize, Vec<(usize, usize)>)| {
                buffers[*buffer].dtype == dtype && tenants.iter().all(|&(b, d)| d < born || dies < b)
            };
            let searched = if transient { passed[tensor]..pool.len() } else { 0..0 };
            if let Some(slot) = searched.into_iter().find(|&slot| is_free(&pool[slot])) {
                let (buffer, tenants) = &mut pool[slot];
                tenants.push((born, dies));
                buffers[*buffer].bytes = buffers[*buffer].bytes.max(bytes);
                (homes[tensor][shard], passed[tensor]) = (*buffer, slot + 1);
            } else {
                homes[tensor][shard] = buffers.len();
                if transient {
                    pool.push((buffers.len(), vec![(born, dies)]));
                    passed[tensor] = pool.len();
                }
                buffers.push(PlannedBuffer { bytes, dtype, owner: Some(TensorId(tensor)) });
            }
        }
        Self { shards, buffers, homes }
    }

    fn bytes(&self) -> u64 {
        self.buffers.iter().map(|buffer| buffer.bytes).sum()
    }
}

fn takes_turns(tensor: &Tensor) -> bool {
    tensor.lifetime != Lifetime::Always
}
