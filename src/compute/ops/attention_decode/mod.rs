//! Attention for one new token of each sequence. The keys are split into runs, each for one workgroup, which reads
//! them once for all the query heads that share them. It norms and rotates the queries itself.
//! `append_combine` then merges the runs with the token's own key, which is not in the cache until then.
//!
//! The loops are sequences, KV heads, runs, the queries of a group, the head, and keys.

use std::sync::LazyLock;

use super::TRIAL_SHORTFALL;
use super::append::reference::turned;
use super::append::{CacheRows, NewTokens, Turning};
use super::attention::{FusedAttention, reference, trial_head};
use crate::compute::graph::{
    Case, ColumnUse, Cost, Definition, Dim, Graph, Node, Op, Reduction, Step, TuningClass,
};
use crate::compute::kernels::{Need, Shader, Tile, Tried, Variant};
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::{Dtype, Loop, Region, Span, TensorId};

/// With a wider head, a group's queries would not fit in workgroup memory.
pub const MAX_HEAD: u64 = 256;
/// Enough to keep every multiprocessor of the largest card waiting on memory.
const WORKGROUPS: u64 = 1024;
/// `append_combine` has to read them all.
const MAX_RUNS: u64 = 128;
/// Runs are whole multiples of this many keys, which a workgroup takes at once.
const RUN_UNIT: u64 = 128;

pub static DEFINITION: Definition = Definition {
    folder: "attention_decode",
    columns: ColumnUse::Coupled,
    tuning_class: class,
    variants: LazyLock::new(|| {
        vec![
            variant(128),
            variant(64),
            lean(),
            packed(16),
            packed(8),
            variant(16).needing([Need::Software, Need::ColsUpTo(64)]),
        ]
    }),
    cases: &[
        Case::in_every_dtype("decoding", |graph| case(graph, graph.dtype, [3, 20, 14], 301, None)),
        Case::in_f32("decoding, capped", |graph| case(graph, Dtype::F16, [2, 256, 256], 257, Some(1.5))),
        Case::in_f32("decoding, f16 cache", |graph| case(graph, Dtype::F16, [9, 72, 64], 301, Some(1.5))),
        Case::in_f32("decoding, q8_0", |graph| case(graph, Dtype::Q8_0, [11, 64, 0], 171, None)),
        Case::in_f32("decoding, q4_0", |graph| case(graph, Dtype::Q4_0, [1, 96, 96], 301, None)),
    ],
};

/// With more than eight queries, a lane's sums would not fit in registers. The variant of 64 lanes gives up occupancy
/// to load its keys ahead.
fn variant(lanes: u32) -> Variant {
    let variant = Variant::new(format!("attention-decode-{lanes}"), "runs", lanes, Tile::RowsUpTo(8));
    Variant { llvmpipe_depth: 16_384, ..variant }
        .with("AT_ONCE", 4)
        .with("AHEAD", if lanes == 64 { 8 } else { 1 })
}

/// For GPUs that give each lane about 128 registers. A larger group of queries reads the keys twice.
fn lean() -> Variant {
    Variant::new("attention-decode-lean-128", "runs", 128, Tile::RowsUpTo(4))
        .with("AT_ONCE", 2)
        .with("AHEAD", 8)
        .tried(Tried::OnGpus)
}

/// With a head wider than 128, its workgroup memory would pass the 48 KiB that NVIDIA's driver gives.
fn packed(size: u32) -> Variant {
    let lanes = size * size / 2;
    let memory = Need::WorkgroupMemory { bytes: 33 * 1024 * u64::from(size) / 16, per_col: 0 };
    Variant::new(
        format!("attention-decode-packed-{size}x{size}"),
        "cooperative",
        lanes,
        Tile::RowsUpTo(size / 2),
    )
    .with("SIZE", size)
    .with("PACKED", 1)
    .needing([Need::Vulkan, Need::MatrixUnits(size), Need::Dtype(Dtype::F16), Need::ColsUpTo(128)])
    .needing([Need::SubgroupsUpTo(lanes / 4), memory])
    .tried(Tried::OnGpus)
}

/// The cache goes round its end after 170 keys, in the middle of a run. Heads that are partly rotated are also normed.
fn case(graph: &mut Graph, dtype: Dtype, [group, head, rotated]: [u64; 3], keys: u64, cap: Option<f32>) {
    let cache = graph.noisy_cache(dtype, [2, 2, 310, head], Span::new(0, 2), Span::single(139 + keys));
    let token = graph.noisy_tokens(cache, group, rotated, (1..head).contains(&rotated));
    graph.attention_decode(FusedAttention { cap, ..FusedAttention::TRIAL }, token, keys);
}

#[derive(Debug)]
struct AttentionDecode {
    /// Its mask is empty, because the node is given only the visible keys.
    attention: FusedAttention,
    turning: Turning,
    run: u64,
    /// The rows that the outputs have for each query, used or not.
    most_runs: u64,
}

/// A token's attention to the keys before its own.
#[derive(Clone, Copy)]
pub struct Runs {
    /// `[batch, kv_heads, group, runs, head + 2]`. A run's row has its result, and then the stats of [`super::attention::Attended`].
    pub rows: TensorId,
    pub count: u64,
    /// `[batch, kv_heads, group, 1, head]`, normed and rotated.
    pub queries: TensorId,
}

impl Graph {
    /// The token sees this many `keys`, of which the last is its own.
    pub fn attention_decode(&mut self, attention: FusedAttention, token: NewTokens, keys: u64) -> Runs {
        let (shape, end) = (token.shape_by_head(self), token.cache.positions.end);
        // The results have room for the most runs, so that only the cache grows with the context.
        let most_runs = (WORKGROUPS / shape[0].saturating_mul(shape[1])).clamp(1, MAX_RUNS);
        let run = keys.div_ceil(most_runs).next_multiple_of(RUN_UNIT);
        let [rows, queries] =
            [("runs", [most_runs, shape[4] + 2]), ("queries", [1, shape[4]])].map(|(name, sides)| {
                let result = self.result(name, &[&shape[..3], &sides].concat());
                self.uncut(3, result);
                self.in_f32(result)
            });
        let by_query = |runs, cols| [Dim::BATCH, Dim::KV_HEAD, Dim::ROW, runs, cols];
        let by_run = Dim::ring(Loop::Group, Span::new(0, keys.div_ceil(run)));
        let mut operands = vec![
            self.operand("out", rows, &by_query(by_run, Dim::Whole)).written(),
            self.operand("queries", queries, &by_query(Dim::Whole, Dim::COL)).intermediate(),
        ];
        let visible = CacheRows { positions: Span::new(end - keys, end), ..token.cache };
        operands.extend(visible.operands(self, ["k", "v"], Loop::Depth));
        operands.extend(token.queries(self, Dim::Whole, Loop::Row));
        let attention = FusedAttention { mask: Default::default(), ..attention };
        let op = AttentionDecode { attention, turning: token.turning(), run, most_runs };
        let dtype = Some(operands[2].dtype).filter(|dtype| !dtype.is_quantised()).unwrap_or_default();
        self.push(&DEFINITION, op, Reduction::InRuns(run), operands).dtype = dtype;
        Runs { rows, count: (keys - 1).div_ceil(run), queries }
    }
}

fn class(node: &Node) -> TuningClass {
    let (head, cache_dtype) = (trial_head(node), node.operands[2].dtype);
    let group = if node.space[Loop::Row].len() > 4 { 8 } else { 4 };
    TuningClass::new(format!("attention_decode {head} {group} {cache_dtype}"), move |graph, size| {
        let keys = 256 * size;
        let cache =
            graph.noisy_cache(cache_dtype, [1, 8, keys, head], Span::single(0), Span::single(keys - 1));
        graph.dtype = Dtype::F32;
        let token = graph.noisy_tokens(cache, group, head, false);
        graph.attention_decode(FusedAttention::TRIAL, token, keys - TRIAL_SHORTFALL);
    })
}

fn cached_keys(node: &Node) -> u64 {
    node.space[Loop::Depth].len() - 1
}

impl Op for AttentionDecode {
    fn cost(&self, node: &Node) -> Cost {
        Cost::Flops { per_step: 4, useful: self.attention.flops(node, Loop::Row, Loop::Depth) }
    }

    fn specialise(&self, node: &Node, shader: Shader) -> Shader {
        self.attention.specialise_head(node, self.turning.specialise(node, shader))
    }

    fn uniform(&self, node: &Node, piece: &Region, _: Step) -> Vec<u32> {
        let runs =
            [self.run, piece[Loop::Group].start, self.most_runs, cached_keys(node)].map(|count| count as u32);
        let scores = [self.attention.scale, self.attention.shader_cap()].map(f32::to_bits);
        [&node.heads_uniform(piece, Loop::Row)[..], &runs, &scores, &self.turning.uniform(0)].concat()
    }

    fn reference(&self, node: &Node, region: &Region, _: Step, inputs: &Inputs) -> Vec<Vec<Expected>> {
        let head = region[Loop::Col].len() as usize;
        let queries =
            inputs.values("q").chunks(head).flat_map(|q| turned(self.turning, 0, "q", q, inputs)).collect();
        let cached = region.with(Loop::Depth, region[Loop::Depth].up_to(cached_keys(node)));
        let [out, stats] = reference::attention(self.attention, &cached, &inputs["queries"], inputs);
        let mut rows = Vec::from_iter(
            out.chunks(head).zip(stats.chunks(2)).flat_map(|(out, stats)| [out, stats].concat()),
        );
        if cached[Loop::Depth].len() == 0 {
            rows.fill(Expected::UNWRITTEN);
        }
        vec![rows, queries]
    }
}
