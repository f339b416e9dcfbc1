use std::collections::HashMap;

use proptest::prelude::*;

use super::*;
use crate::base::units::{GIB, MIB};
use crate::compute::adapter::tests::described;
use crate::compute::adapter::{Adapter, AdapterKind, Backend, cards};
use crate::compute::graph::{Dim, MAX_DEPTH, Reduction};
use crate::compute::kernels::MAX_GRID;
use crate::compute::ops::attention::{FusedAttention, Qkv};
use crate::compute::ops::matmul::{Factors, Matmul};
use crate::compute::tensor::{Dtype, Lifetime, Loop, Mask, Span, TensorId};
use crate::workload::{Activation, Attention, Block, Pass, Workload};

fn workloads() -> impl Strategy<Value = Workload> {
    let block = prop::sample::select(vec![Block::Gelu, Block::Ffn, Block::Attention, Block::Layer]);
    let lengths = (1..4_u64, 1..150_u64, 1..20_u64, 1..300_u64, 1..3_u64, 1..3_u64);
    (block, lengths, any::<[bool; 6]>()).prop_map(
        |(block, lengths, [swiglu, naive, causal, train, checkpoint, half])| {
            let (batch, seq, head, ffn, kv_heads, group) = lengths;
            Workload {
                batch,
                seq,
                hidden: head * kv_heads * group,
                ffn,
                heads: kv_heads * group,
                kv_heads: Some(kv_heads),
                activation: if swiglu && block == Block::Ffn { Activation::Swiglu } else { Activation::Gelu },
                attention: if naive { Attention::Naive } else { Attention::Fused },
                causal,
                dtype: if half { Dtype::F16 } else { Dtype::F32 },
                pass: if train { Pass::Train } else { Pass::Infer },
                checkpoint: train && checkpoint,
                ..Workload::new(block)
            }
        },
    )
}

fn plan(graph: Graph, shard_bytes: u64, pick: usize, work_per_second: f64) -> Plan {
    let choose = |node: &Node| {
        let variants: Vec<_> = node.variants().collect();
        Choice::new(variants[pick % variants.len()], work_per_second)
    };
    Plan::new(graph, PlanLimits { shard_bytes, ..PlanLimits::LARGEST }, choose).unwrap()
}

/// Attention through any mask, over more keys than it has queries.
fn cached_graphs() -> impl Strategy<Value = Graph> {
    (0..200_u64, 1..150_u64, any::<bool>(), prop::option::of(1..100_u64)).prop_map(
        |(cached, new, causal, window)| {
            let mut graph = Graph::default();
            let (q, cache) =
                (graph.noise("q", &[4, 1, 1, new, 8]), graph.noise("cache", &[2, 1, 1, cached + new, 8]));
            let (mask, key_lengths) = (Mask { query_offset: cached, causal, window }, graph.key_lengths(4));
            graph.attention(FusedAttention::new(mask, 1.0), Qkv { q, k: cache, v: cache, key_lengths });
            graph
        },
    )
}

fn plans() -> impl Strategy<Value = Plan> {
    let graphs =
        prop_oneof![3 => workloads().prop_map(|workload| workload.request().graph()), 1 => cached_graphs()];
    let shard_bytes = (10.0..20.0_f64).prop_map(|exponent| exponent.exp2() as u64);
    (graphs, shard_bytes, any::<usize>(), 5.0..10.0_f64)
        .prop_map(|(graph, bytes, pick, exponent)| plan(graph, bytes, pick, 10_f64.powf(exponent)))
}

/// Graphs in which results are read again at any later time, as residuals and gradients are.
fn branching_graphs() -> impl Strategy<Value = Graph> {
    prop::collection::vec((any::<usize>(), 1..40_u64), 1..20).prop_map(|steps| {
        let mut graph = Graph::default();
        let mut results = vec![graph.noise("x", &[50, 8])];
        for (pick, cols) in steps {
            let input = results[pick % results.len()];
            let weight = graph.weight("w", [graph[input].cols(), cols], 1);
            results.push(graph.matmul("y", Matmul::PLAIN, Factors::of(input, weight)));
        }
        graph.keep(results[results.len().div_ceil(2)], "output");
        graph
    })
}

fn depth_of(node: &Node, row: u64) -> Span {
    let mut patch = node.space;
    patch[Loop::Row] = Span::single(row);
    node.depth_of(&patch)
}

fn shards_of(layout: &Layout, tensor: TensorId) -> impl Iterator<Item = (usize, u64)> {
    let shards = layout.shards(tensor);
    (0..shards.count() as usize).map(move |shard| (layout.buffer_of(tensor, shard), shards.bytes(shard)))
}

proptest! {
    #[test]
    fn pieces_tile_the_work_exactly(plan in plans()) {
        for (node, schedule) in plan.graph.nodes.iter().zip(&plan.schedules) {
            let [rows, cols, depth] = [Loop::Row, Loop::Col, Loop::Depth].map(|axis| node.space[axis].len());
            // How far the reduction of each output has come.
            let mut reached = vec![0; (node.space.outer_len() * rows * cols) as usize];
            let matrices: Vec<_> = (0..node.space.outer_len()).map(|index| node.space.matrix(index)).collect();
            for piece in schedule.pieces.iter() {
                for part in (0..piece.outer_len()).map(|index| piece.matrix(index)) {
                    let matrix = matrices.iter().position(|m| m.0[..3] == part.0[..3]).unwrap() as u64;
                    for row in part[Loop::Row].start..part[Loop::Row].end {
                        for col in part[Loop::Col].start..part[Loop::Col].end {
                            let reached = &mut reached[((matrix * rows + row) * cols + col) as usize];
                            let start = part[Loop::Depth].start;
                            assert_eq!(node.begins(&piece), *reached == 0);
                            let skips_only_the_masked = *reached == 0 && start <= depth_of(node, row).start;
                            assert!(*reached == start || skips_only_the_masked, "a gap, an overlap or a wrong order");
                            *reached = part[Loop::Depth].end;
                        }
                    }
                }
            }
            for (index, reached) in (0..).zip(reached) {
                let needed = depth_of(node, index / cols % rows).end;
                assert!((needed..=depth).contains(&reached));
            }
            let work: f64 = schedule.pieces.iter().map(|piece| node.work(&piece)).sum();
            prop_assert_eq!(work, node.work(&node.space));
        }
    }

    #[test]
    fn a_piece_starts_on_a_128_bit_load_and_stays_in_one_shard_of_each_operand(plan in plans()) {
        for (node, schedule) in plan.graph.nodes.iter().zip(&plan.schedules) {
            for (piece, operand) in schedule.pieces.iter().flat_map(|p| node.operands.iter().map(move |o| (p, o))) {
                let spans = node.spans(operand, &plan.graph[operand.tensor], &piece);
                let shards = plan.layout.shards(operand.tensor);
                let corner = |pick: fn(&Span) -> u64| shards.locate(&spans.iter().map(pick).collect::<Vec<_>>());
                let (first, last) = (corner(|span| span.start), corner(|span| span.end - 1));
                prop_assert_eq!(first.shard, last.shard);
                prop_assert!(operand.dtype.bytes_of(4 * last.offset_vec4s) < shards.bytes(last.shard));
                let has_heads = matches!(operand.dims[..], [.., Dim::Heads { .. }]);
                prop_assert!(spans[spans.len() - 1].start % operand.dtype.load_len() == 0 || has_heads);
            }
        }
    }

    #[test]
    fn a_dispatch_binds_each_buffer_that_it_writes_only_once(plan in plans()) {
        for (position, schedule) in plan.schedules.iter().enumerate() {
            for dispatch in plan.dispatches(position, &schedule.pieces.iter().next().unwrap(), Step::default()) {
                let writes = &schedule.kernels().nth(dispatch.kernel).unwrap().shader.writes;
                prop_assert_eq!(writes.len(), dispatch.buffers.len());
                for (written, _) in dispatch.buffers.iter().zip(writes).filter(|(_, writes)| **writes) {
                    prop_assert_eq!(dispatch.buffers.iter().filter(|&buffer| buffer == written).count(), 1);
                }
            }
        }
    }

    #[test]
    fn live_shards_never_overlap(
        graph in prop_oneof![workloads().prop_map(|workload| workload.request().graph()), branching_graphs()],
        shard_bytes in 1024..20_000_u64,
    ) {
        let layout = Layout::new(&graph, PlanLimits { shard_bytes, ..PlanLimits::LARGEST }).unwrap();
        let touches = |nodes: &[Node], id| nodes.iter().any(|node| node.partials == Some(id) || node.operands.iter().any(|o| o.tensor == id));
        for now in 0..graph.nodes.len() {
            let mut taken = HashMap::new();
            for id in (0..graph.tensors.len()).map(TensorId) {
                let (written, needed) = (touches(&graph.nodes[..=now], id), touches(&graph.nodes[now..], id));
                let live = match graph[id].lifetime {
                    Lifetime::Always => true,
                    Lifetime::ToTheEnd => written,
                    Lifetime::WhileNeeded => written && needed,
                };
                let start = graph[id].dtype.bytes_of(4 * layout.locate(id, &[0, 0]).1);
                for (buffer, bytes) in shards_of(&layout, id).filter(|_| live) {
                    let others: &mut Vec<Span> = taken.entry(buffer).or_default();
                    let is_apart = others.iter().all(|other| other.end <= start || start + bytes <= other.start);
                    prop_assert!(is_apart, "buffer {} is shared during node {}", buffer, now);
                    others.push(Span::new(start, start + bytes));
                    prop_assert!(start + bytes <= layout.buffers[buffer].bytes);
                    prop_assert_eq!(graph[id].dtype, layout.buffers[buffer].dtype);
                }
                prop_assert_eq!(shards_of(&layout, id).map(|(_, bytes)| bytes).sum::<u64>(), graph[id].bytes());
            }
        }
    }
}

#[test]
fn naive_attention_reuses_its_scores_and_fused_attention_grows_linearly() {
    let bytes = |attention, seq| {
        let workload = Workload { attention, seq, ..Workload::new(Block::Attention) };
        plan(workload.request().graph(), 128 * MIB, 0, 1e10).layout.planned_bytes()
    };
    let (token_bytes, score_bytes, length_bytes) = (768 * 4, 12 * 4096 * 4096 * 4, 16);
    assert_eq!(bytes(Attention::Naive, 4096), 3 * 4096 * token_bytes + 2 * score_bytes + length_bytes);
    assert_eq!(
        bytes(Attention::Fused, 40_960) - length_bytes,
        10 * (bytes(Attention::Fused, 4096) - length_bytes)
    );
}

#[test]
fn tensors_cut_between_heads_and_between_rows_waste_little_in_the_same_buffers() {
    for block in [Block::Attention, Block::Layer] {
        for seq in (100_000..2_500_000).step_by(97_000) {
            let graph =
                Workload { attention: Attention::Latent, seq, ..Workload::new(block) }.request().graph();
            let planned = Layout::new(&graph, PlanLimits::LARGEST).unwrap().planned_bytes();
            let share = planned as f64 / graph.footprint().live_bytes.unwrap() as f64;
            assert!((1.0..1.08).contains(&share), "{block} at {seq} tokens plans {share} of its live bytes");
        }
    }
}

#[test]
fn pieces_of_shapes_that_fill_a_large_card_keep_to_every_limit() {
    let shapes = [
        Workload { batch: 6000, ..Workload::new(Block::Gelu) },
        Workload { batch: 8000, ..Workload::new(Block::Ffn) },
        Workload { ffn: 9_000_001, ..Workload::new(Block::Ffn) },
        Workload { seq: 6_000_000, causal: true, ..Workload::new(Block::Attention) },
        Workload {
            seq: 100_000,
            hidden: 64,
            heads: 1,
            attention: Attention::Naive,
            ..Workload::new(Block::Attention)
        },
        Workload { batch: 2_000_000, seq: 3, attention: Attention::Naive, ..Workload::new(Block::Attention) },
    ];
    let in_f16 = shapes.clone().map(|shape| Workload { dtype: Dtype::F16, pass: Pass::Train, ..shape });
    let model =
        Workload { dtype: Dtype::F16, pass: Pass::Train, batch: 64, ..Workload::named("gpt2").unwrap() };
    let shapes = [&shapes[..], &in_f16, &[model]].concat();
    for (workload, work_per_second) in shapes.iter().flat_map(|shape| [(shape, 1e10), (shape, 1e14)]) {
        let plan = plan(workload.request().graph(), GIB, 0, work_per_second);
        for (node, schedule) in plan.graph.nodes.iter().zip(&plan.schedules) {
            let patches = [0, schedule.pieces.patch_count() - 1].map(|index| schedule.pieces.patch(index));
            for piece in patches.into_iter().flat_map(|patch| schedule.pieces.of_patch(patch)) {
                assert!(schedule.kernel.grid(&piece).iter().all(|groups| (1..=MAX_GRID).contains(groups)));
                let reduction = node.reduction;
                assert!(piece[Loop::Depth].len() <= MAX_DEPTH || matches!(reduction, Reduction::Gather(_)));
                let is_whole = piece[Loop::Depth] == node.space[Loop::Depth]
                    && !matches!(reduction, Reduction::Scatter { .. });
                assert!(is_whole || node.carry_bytes(&piece) <= plan.layout.carry_bytes(), "{workload:?}");
                assert!(
                    schedule.estimated_seconds(node, &piece) <= SUBMIT_TIME.as_secs_f64(),
                    "{workload:?}"
                );
            }
        }
    }
}

fn h100() -> Adapter {
    Adapter {
        max_buffer_bytes: 80 * GIB,
        max_workgroup_lanes: 1024,
        workgroup_memory_bytes: 48 * 1024,
        subgroup_lanes: Some((32, 32)),
        matrix_units: vec![(16, Dtype::F16)],
        ..cards::h100()
    }
}

#[test]
fn a_small_weights_gradient_over_many_tokens_fills_an_h100() {
    for dtype in Dtype::all() {
        let mut graph = Graph::new(dtype);
        let [x, d_out] = ["x", "d_out"].map(|name| graph.noise(name, &[32_768, 768]));
        graph.matmul("d_weight", Matmul { transposed_a: true, ..Matmul::PLAIN }, Factors::of(x, d_out));
        let adapter = h100();
        let splitting: Vec<_> =
            graph.nodes[0].variants_on(&adapter).filter(|variant| variant.splits_depth).collect();
        assert!(splitting.len() >= 4);
        for variant in splitting {
            let plan =
                Plan::new(graph.clone(), PlanLimits::new(&adapter, None), |_| Choice::new(variant, 1e13))
                    .unwrap();
            let pieces: Vec<_> = plan.schedules[0].pieces.iter().collect();
            assert_eq!(pieces, [graph.nodes[0].space]);
            let workgroups: u64 = plan.dispatches(0, &pieces[0], Step::default())[0].grid.iter().product();
            assert!(workgroups >= 500, "{} has {workgroups}", variant.name);
        }
    }
}

#[test]
fn only_llvmpipe_has_its_reductions_cut_short() {
    let graph =
        Workload { seq: 20_000, heads: 1, hidden: 64, ..Workload::new(Block::Attention) }.request().graph();
    let llvmpipe = described("llvmpipe", AdapterKind::Software, Backend::Vulkan);
    let depths = [h100(), llvmpipe].map(|adapter| {
        let choose = |node: &Node| Choice::new(node.variants().next().unwrap(), 1e14);
        let plan = Plan::new(graph.clone(), PlanLimits::new(&adapter, None), choose).unwrap();
        plan.schedules[0].pieces.iter().map(|piece| piece[Loop::Depth].len()).max().unwrap()
    });
    assert!(depths[0] == 20_000 && depths[1] <= 4096, "{depths:?}");
}

#[test]
fn small_tensors_leave_little_of_the_allocators_blocks_unused() {
    let workload =
        Workload { pass: Pass::Train, batch: 20, seq: 128, ..Workload::named("bert-base").unwrap() };
    let layout = Layout::new(&workload.request().graph(), PlanLimits::LARGEST).unwrap();
    assert!(layout.unused_block_bytes() <= 8 * MIB, "{}", layout.unused_block_bytes());
}
