//! Decoding as a small matmul, for a token whose key is in the cache already. A tile's rows are the query heads that share
//! a KV head, and the keys are split into runs to fill the card. This suits latent attention, in which all heads
//! share one, and heads too wide for `attention_decode`.

use super::FusedAttention;
use crate::compute::graph::{Dim, Graph, Node, Reduction, TuningClass};
use crate::compute::ops::TRIAL_SHORTFALL;
use crate::compute::ops::append::CacheRows;
use crate::compute::tensor::{Loop, Mask, Span, TensorId};

/// With the shortest tile, enough for several on each multiprocessor of the largest card.
const WORKGROUPS: u64 = 1024;
const TILE_ROWS: u64 = 16;
/// `combine_runs` has to read them all.
const MAX_RUNS: u64 = 256;
/// The most keys that a workgroup takes at once.
const RUN_UNIT: u64 = 64;

/// Attention over each run of keys. The tensors are `[batch, kv_heads, runs, group, ..]`, and otherwise as in
/// [`super::Attended`].
#[derive(Clone, Copy)]
pub struct InRuns {
    pub out: TensorId,
    pub stats: TensorId,
    /// How many of the runs are used.
    pub count: u64,
}

pub fn run_of(node: &Node) -> Option<u64> {
    if let Reduction::InRuns(run) = node.reduction { Some(run) } else { None }
}

impl Graph {
    /// `q` is `[batch, kv_heads, group, 1, head]`, and sees all of `cache`.
    pub fn attention_in_runs(&mut self, attention: FusedAttention, q: TensorId, cache: CacheRows) -> InRuns {
        let (shape, keys) = (self[q].shape.clone(), cache.positions.len());
        let tiles = shape[0].saturating_mul(shape[1]).saturating_mul(shape[2].div_ceil(TILE_ROWS));
        // The results have room for the most runs, so that only the cache grows with the context.
        let most_runs = (WORKGROUPS / tiles).clamp(1, MAX_RUNS);
        let run = keys.div_ceil(most_runs).next_multiple_of(RUN_UNIT);
        let [out, stats] = [attention.value_len.unwrap_or(shape[4]), 2].map(|cols| {
            let result = self.result("runs", &[shape[0], shape[1], most_runs, shape[2], cols]);
            self.uncut(3, result);
            self.in_f32(result)
        });
        let (count, key_lengths) = (keys.div_ceil(run), self.key_lengths(shape[0]));
        let by_run =
            [Dim::BATCH, Dim::KV_HEAD, Dim::ring(Loop::Group, Span::new(0, count)), Dim::ROW, Dim::Whole];
        let outputs = [("out", out), ("stats", stats)].map(|(name, id)| self.operand(name, id, &by_run));
        let [k, v] = cache.operands(self, ["k", "v"], Loop::Depth);
        let q = self.operand("q", q, &[Dim::BATCH, Dim::KV_HEAD, Dim::ROW, Dim::Whole, Dim::COL]);
        let inputs = [q, k, v, self.operand("key_lengths", key_lengths, &[Dim::BATCH, Dim::Whole])];
        self.push_attention(
            FusedAttention { mask: Mask::NONE, ..attention },
            Reduction::InRuns(run),
            outputs,
            inputs,
        );
        InRuns { out, stats, count }
    }
}

pub fn class(node: &Node, head: u64) -> TuningClass {
    let group = node.space[Loop::Row].len().next_power_of_two().clamp(8, 64);
    TuningClass::new(format!("attention in runs {head} {group}"), move |graph, size| {
        let (keys, first) = (256 * size - TRIAL_SHORTFALL, Span::single(0));
        let cache = graph.noisy_cache(graph.dtype, [1, 1, keys, head], first, Span::new(0, keys));
        let q = graph.noise("q", &[1, 1, group, 1, head]);
        graph.attention_in_runs(FusedAttention::TRIAL, q, cache);
    })
}
