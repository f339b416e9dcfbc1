//! Every variant against its f64 twin.

use super::sessions;
use crate::graph::{Contents, Dtype, Graph, Matmul};
use crate::kernels::{Family, MAX_DEPTH, Variant, variant};
use crate::measure::Coverage;
use crate::measure::cases::{self, load_with};
use crate::status::Status;
use crate::workload::{Block, Workload};

fn check_cases(family: Family) {
    let cases: Vec<_> = cases::all().into_iter().filter(|case| case.family == family).collect();
    for session in sessions() {
        for case in &cases {
            let usable = |variant: &&Variant| case.exercises(**variant, &session.adapter);
            let variants: Vec<_> = variant::ALL.iter().filter(usable).collect();
            assert_eq!(variants.is_empty(), !session.adapter.stores(case.graph.dtype));
            for &variant in variants {
                if let Err(fault) = case.run(&session, variant) {
                    panic!("{variant} on {}, case {}: {fault}", session.adapter.label(), case.name);
                }
            }
        }
    }
}

#[test]
fn streaming_ops_match_their_twins() {
    check_cases(Family::Stream);
}

#[test]
fn row_ops_match_their_twins() {
    check_cases(Family::Rows);
}

#[test]
fn matmul_matches_its_twin() {
    check_cases(Family::Matmul);
}

#[test]
fn attention_matches_its_twin() {
    check_cases(Family::Attention);
}

#[test]
fn attention_backward_matches_its_twin() {
    check_cases(Family::AttentionBackward);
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
