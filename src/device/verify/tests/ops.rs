//! Every variant of each op against its f64 reference.

use std::collections::{BTreeSet, HashSet};

use clap::ValueEnum;

use super::sessions;
use crate::base::status::Status;
use crate::compute::graph::Graph;
use crate::compute::ops::append::{CacheRows, NewTokens};
use crate::compute::ops::matmul::{Factors, Matmul};
use crate::compute::ops::norm::Norm;
use crate::compute::ops::{self, MAX_LLVMPIPE_COLS};
use crate::compute::tensor::{Contents, Dtype, Span};
use crate::device::verify::Coverage;
use crate::device::verify::cases::{self, BuiltCase, load_with};
use crate::workload::{Attention, Block, Optimizer, Pass, Workload};

macro_rules! a_test_for_each {
    ($($op:ident),* $(,)?) => {
        const OPS: &[&str] = &[$(stringify!($op)),*];
        $(
            #[test]
            fn $op() {
                check(stringify!($op));
            }
        )*
    };
}

a_test_for_each![
    append,
    append_combine,
    append_latent,
    attention,
    attention_backward,
    attention_decode,
    attention_terms,
    blend,
    combine,
    combine_runs,
    convolve,
    delta,
    cross_entropy,
    embed,
    embed_backward,
    heads,
    linear,
    map,
    matmul,
    norm,
    norm_backward,
    route,
    softmax,
    softmax_backward,
    sort,
    sum,
];

/// A software driver takes seconds to compile some variants for each case. So on every adapter the portable
/// variant gets all cases, and each other variant gets the op's first. Unless the run is brief, a variant also
/// gets every other case and every dtype at least once, and the adapters and the dtypes take turns at that.
fn check(op: &str) {
    let (mut cases, sessions) = (cases::all(), sessions().collect::<Vec<_>>());
    cases.retain(|case| case.op.folder == op);
    let (variants, is_brief) = (&cases[0].op.variants, std::env::var_os("VRAMCEIL_TEST_BRIEF").is_some());
    for (case, session) in cases.iter().flat_map(|case| sessions.iter().map(move |session| (case, session))) {
        let is_served = variants.iter().any(|variant| case.exercises(&variant.name, &session.adapter));
        assert_eq!(is_served, session.adapter.stores(case.graph.dtype));
    }
    for (variant_number, name) in variants.iter().map(|variant| &variant.name).enumerate() {
        let able_at = |case: &BuiltCase| -> Vec<_> {
            sessions.iter().filter(|session| case.exercises(name, &session.adapter)).collect()
        };
        let (mut tried_adapters, mut tried_dtypes) = (HashSet::new(), HashSet::new());
        // Each case comes in f32, and may then come in the types that round.
        for (case_number, forms) in cases.chunk_by(|_, next| next.graph.dtype.is_16_bit()).enumerate() {
            let forms: Vec<_> = forms.iter().filter(|case| !able_at(case).is_empty()).collect();
            let turn = case_number + variant_number;
            for (form_number, case) in forms.iter().enumerate() {
                let is_due = tried_dtypes.insert(case.graph.dtype) || form_number == turn % forms.len();
                let able = able_at(case);
                for (number, session) in able.iter().enumerate() {
                    let adapter = &session.adapter;
                    let is_portable =
                        !variants[..variant_number].iter().any(|v| case.exercises(&v.name, adapter));
                    let is_first = tried_adapters.insert(adapter.index);
                    let has_turn = !is_brief && is_due && number == turn % able.len();
                    if (is_portable || is_first || has_turn)
                        && let Err(fault) = case.run(session, name)
                    {
                        panic!("{name} on {}, case {}: {fault}", adapter.label(), case.name);
                    }
                }
            }
        }
    }
}

#[test]
fn every_op_has_a_test() {
    let listed: BTreeSet<_> = ops::ALL.iter().map(|op| op.folder).collect();
    assert_eq!(listed, OPS.iter().copied().collect(), "add the op to the list above");
}

/// An op may have several forms, each with its own name, such as the optimizers among the maps.
#[test]
fn every_form_of_op_that_a_workload_uses_has_a_case() {
    let tried: BTreeSet<_> =
        cases::all().iter().flat_map(|case| case.nodes()).map(|node| node.name()).collect();
    for preset in crate::workload::Request::built_presets() {
        for (&attention, &optimizer) in Attention::value_variants().iter().zip(Optimizer::value_variants()) {
            let base = Workload { layers: 1, attention, optimizer, ..Workload::named(preset).unwrap() };
            let passes = Pass::value_variants().iter().map(|&pass| Workload { pass, ..base.clone() });
            for node in passes
                .filter(|workload| workload.request().validate().is_ok())
                .flat_map(|workload| workload.request().graph().nodes)
            {
                assert!(tried.contains(node.name()), "{} has no case", node.name());
            }
        }
    }
}

#[test]
fn a_node_that_writes_part_of_a_tensor_leaves_the_rest_alone() {
    let session = sessions().next().unwrap();
    for (dtype, shard_bytes) in [(Dtype::F32, None), (Dtype::Bf16, Some(64))] {
        let mut graph = Graph::new(dtype);
        let tensors =
            ["keys", "values"].map(|name| graph.input(name, &[1, 2, 1, 20, 4], Contents::Constant(1.0)));
        // The last tokens go round the end.
        for (positions, value) in [(Span::new(5, 11), 2.0), (Span::single(11), 3.0), (Span::new(39, 42), 4.0)]
        {
            let x = graph.input("x", &[1, positions.len(), 8], Contents::Constant(value));
            let cache = CacheRows { tensors, sequences: Span::single(0), positions };
            let usual = graph.noisy_tokens(cache, 1, 0, false);
            graph.append(NewTokens { projected: [(x, 0); 3], ..usual });
        }
        let runner = load_with(&session, graph, &[], shard_bytes).unwrap();
        runner.train_once().unwrap();
        let runs = [(4.0, 2), (1.0, 3), (2.0, 6), (3.0, 1), (1.0, 7), (4.0, 1)];
        let head = runs.map(|(value, rows)| [value].repeat(4 * rows)).concat();
        for tensor in tensors {
            assert_eq!(runner.read_whole(tensor).unwrap().values, head.repeat(2));
        }
    }
}

/// llvmpipe would end a single loop over this depth early, and say nothing.
#[test]
fn a_reduction_longer_than_the_drivers_loop_limit_is_whole() {
    let workload = Workload { seq: 3, hidden: 5, ffn: 4 * 65_536 + 4097, ..Workload::new(Block::Ffn) };
    for session in sessions() {
        let runner = load_with(&session, workload.request().graph(), &["matmul-registers"], None).unwrap();
        runner.verify(Coverage::Everything).unwrap();
    }
}

/// A norm's gradient passes over its row four times, which is the most of any row kernel.
#[test]
fn a_row_too_long_for_a_kernels_lanes_gets_more_lanes() {
    let mut norm = Graph::new(Dtype::F32);
    let [x, weight, bias, d_out] =
        [(); 4].map(|()| norm.input("input", &[1, MAX_LLVMPIPE_COLS], Contents::Random(1.0)));
    let out = norm.norm(Norm { centered: true, eps: 1e-5, weight_offset: 0.0 }, x, weight, Some(bias));
    norm.differentiate((out, d_out), &[x], &[]);

    let mut loss = Graph::new(Dtype::F32);
    let logits = loss.input("logits", &[1, 4_300_000], Contents::Random(1.0));
    let labels = loss.integers("labels", 1, Contents::Random(4.3e6));
    loss.cross_entropy(logits, labels, 1.0, 0);

    for graph in [norm, loss] {
        let runner = load_with(&sessions().next().unwrap(), graph, &[], None).unwrap();
        assert!(runner.plan.kernel_names().starts_with("rows-128"));
        runner.verify(Coverage::Everything).unwrap();
    }
}

/// Each piece adds 4, which f16 would lose from 8,192 on, and bf16 from 1,024 on.
#[test]
fn a_16_bit_sum_of_many_pieces_is_kept_in_f32() {
    for session in sessions() {
        for dtype in [Dtype::F16, Dtype::Bf16] {
            let mut graph = Graph::new(dtype);
            let [a, b] = [[9024, 4]; 2].map(|shape| graph.input("ones", &shape, Contents::Constant(1.0)));
            let sum = graph.matmul("sum", Matmul { transposed_a: true, ..Matmul::PLAIN }, Factors::of(a, b));
            let loaded = load_with(&session, graph, &["matmul-registers"], Some(32));
            if dtype == Dtype::F16 && !session.adapter.f16 {
                assert_eq!(loaded.err().unwrap().status, Status::Unsupported);
                continue;
            }
            let runner = loaded.unwrap();
            runner.train_once().unwrap();
            assert_eq!(runner.read_whole(sum).unwrap().values, [9024.0; 16]);
        }
    }
}

/// The planner splits a reduction only on a GPU, and the cases are planned as if for one.
#[test]
fn the_long_cases_are_split_across_workgroups() {
    let session = sessions().next().unwrap();
    for name in ["long weight gradient", "sums, bf16"] {
        let case = cases::all().into_iter().find(|case| case.name == name).unwrap();
        let plan = load_with(&session, case.graph, &[], None).unwrap().plan;
        assert_eq!(plan.dispatches(0, &plan.graph.nodes[0].space, Default::default()).len(), 2, "{name}");
    }
}
