//! Every variant of each op against its f64 twin.

use std::collections::BTreeSet;

use strum::VariantNames;

use super::sessions;
use crate::graph::{Contents, Dtype, Graph, Map, Matmul, Node, Norm, Op};
use crate::kernels::{Family, Kernel, MAX_DEPTH, MAX_LLVMPIPE_COLS, Variant, variant};
use crate::measure::Coverage;
use crate::measure::cases::{self, Case, load_with};
use crate::status::Status;
use crate::workload::{Block, Workload};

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
    attention,
    attention_backward,
    attention_terms,
    cross_entropy,
    embed,
    embed_backward,
    heads,
    map,
    matmul,
    norm,
    norm_backward,
    softmax,
    softmax_backward,
    sum,
];

/// The name of the node's shader, or of the folder of its shaders.
fn op_of(node: &Node) -> &'static str {
    let variant = variant::ALL.iter().find(|variant| variant.computes(node)).unwrap();
    let path = Kernel::new(*variant, node).shader.template;
    path.trim_start_matches("rows/").split(['/', '.']).next().unwrap()
}

/// The cases that try `op`, without their other ops. What those would have computed is noise.
fn cases_of(op: &str) -> Vec<Case> {
    let mut cases = cases::all();
    cases.retain(|case| {
        case.graph.nodes.iter().any(|node| op_of(node) == op && Family::of(node.op) == case.family)
    });
    // Attention's gradients are of interest only with the statistics of a real forward pass.
    for case in cases.iter_mut().filter(|case| case.family != Family::AttentionBackward) {
        case.graph.nodes.retain(|node| op_of(node) == op);
    }
    cases
}

/// Matmul and attention take a software driver seconds to compile for each case. So on each adapter their
/// portable variants get all cases, and each other variant gets one.
fn runs_on_every_adapter(case: &Case, is_portable: bool) -> bool {
    is_portable
        || matches!(case.family, Family::Stream | Family::Rows)
        || ["ffn, training", "masked"].contains(&case.name)
}

/// The adapters that can run a variant share its remaining cases between them, unless the run is brief.
fn check(op: &str) {
    let (cases, sessions) = (cases_of(op), sessions().collect::<Vec<_>>());
    assert!(!cases.is_empty(), "measure/cases.rs has no case for {op}");
    let is_brief = std::env::var_os("VRAMCEIL_TEST_BRIEF").is_some();
    for (case_number, case) in cases.iter().enumerate() {
        for session in &sessions {
            let is_served = variant::ALL.iter().any(|&variant| case.exercises(variant, &session.adapter));
            assert_eq!(is_served, session.adapter.stores(case.graph.dtype));
        }
        for (variant_number, &variant) in variant::ALL.iter().enumerate() {
            let able: Vec<_> = sessions.iter().filter(|s| case.exercises(variant, &s.adapter)).collect();
            for (number, session) in able.iter().enumerate() {
                let portable = variant::ALL.iter().find(|&&first| case.exercises(first, &session.adapter));
                let has_turn = !is_brief && number == (case_number + variant_number) % able.len();
                if (has_turn || runs_on_every_adapter(case, portable == Some(&variant)))
                    && let Err(fault) = case.run(session, variant)
                {
                    panic!("{variant} on {}, case {}: {fault}", session.adapter.label(), case.name);
                }
            }
        }
    }
}

#[test]
fn every_op_has_a_test() {
    for node in cases::all().iter().flat_map(|case| &case.graph.nodes) {
        assert!(OPS.contains(&op_of(node)), "add {} to the list above", op_of(node));
    }
    let tested: Vec<Op> = OPS
        .iter()
        .flat_map(|op| cases_of(op))
        .flat_map(|case| case.graph.nodes)
        .map(|node| node.op)
        .collect();
    let ops: BTreeSet<&str> = tested.iter().map(Into::into).collect();
    assert_eq!(ops, Op::VARIANTS.iter().copied().collect(), "measure/cases.rs needs a case for each op");
    // The roofline verifies the copy, which no workload has.
    let maps = tested.iter().filter_map(|op| if let Op::Map(map) = op { Some(map) } else { None });
    let maps: BTreeSet<&str> = maps.chain([&Map::Copy]).map(Into::into).collect();
    assert_eq!(maps, Map::VARIANTS.iter().copied().collect(), "measure/cases.rs needs a case for each map");
}

/// llvmpipe would end a single loop over this depth early, and say nothing.
#[test]
fn a_reduction_longer_than_the_drivers_loop_limit_is_whole() {
    let workload = Workload { seq: 3, hidden: 5, ffn: 65 * MAX_DEPTH + 1, ..Workload::new(Block::Ffn) };
    for session in sessions() {
        let runner = load_with(&session, workload.graph(), &[Variant::MatmulRegisters], None).unwrap();
        runner.verify(Coverage::Everything).unwrap();
    }
}

/// A norm's gradient passes over its row four times, which is the most of any row kernel.
#[test]
fn a_row_too_long_for_a_kernels_lanes_gets_more_lanes() {
    let mut norm = Graph::new(Dtype::F32);
    let [x, weight, bias, d_out] =
        [(); 4].map(|()| norm.input("input", &[1, MAX_LLVMPIPE_COLS], Contents::Random(1.0)));
    let out = norm.norm(Norm { centered: true, eps: 1e-5, weight_offset: 0.0 }, x, &[weight, bias]);
    norm.backward((out, d_out), &[x], &[]);

    let mut loss = Graph::new(Dtype::F32);
    let logits = loss.input("logits", &[1, 4_300_000], Contents::Random(1.0));
    let labels = loss.integers("labels", 1, Contents::Random(4.3e6));
    loss.cross_entropy([logits, labels], 1.0, 0);

    for graph in [norm, loss] {
        let runner = load_with(&sessions().next().unwrap(), graph, &[], None).unwrap();
        assert!(runner.plan.kernel_names().starts_with("rows-128"));
        runner.verify(Coverage::Everything).unwrap();
    }
}

/// Each piece adds 4, which f16 would lose from 8,192 on.
#[test]
fn an_f16_sum_of_many_pieces_is_kept_in_f32() {
    let mut graph = Graph::new(Dtype::F16);
    let ones = [[9000, 4]; 2].map(|shape| graph.input("ones", &shape, Contents::Constant(1.0)));
    let sum = graph.matmul("sum", Matmul { transposed_a: true, ..Matmul::PLAIN }, &ones);
    for session in sessions() {
        let loaded = load_with(&session, graph.clone(), &[Variant::MatmulRegisters], Some(32));
        if !session.adapter.f16 {
            assert_eq!(loaded.err().unwrap().status, Status::Unsupported);
            continue;
        }
        let runner = loaded.unwrap();
        runner.step().unwrap();
        assert_eq!(runner.read_whole(sum).unwrap().values, [9000.0; 16]);
    }
}
