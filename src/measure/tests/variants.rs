//! Every variant against its f64 twin.

use super::sessions;
use crate::kernels::{Family, MAX_DEPTH, Variant, variant};
use crate::measure::Coverage;
use crate::measure::cases::{self, load_with};
use crate::workload::{Block, Workload};

fn check_cases(family: Family) {
    let cases: Vec<_> = cases::all().into_iter().filter(|case| case.family == family).collect();
    for session in sessions() {
        for case in &cases {
            let usable = |variant: &&Variant| variant.runs_on(&session.adapter) && case.exercises(**variant);
            let variants: Vec<_> = variant::ALL.iter().filter(usable).collect();
            assert!(!variants.is_empty());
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
