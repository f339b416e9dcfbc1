//! Every variant against its f64 twin.

use super::{sessions, variants_for};
use crate::kernels::MAX_DEPTH;
use crate::measure::Coverage;
use crate::measure::cases::{self, load_with};
use crate::workload::{Block, Workload};

fn check_cases(family: &str) {
    let cases: Vec<_> = cases::all().into_iter().filter(|case| case.name.contains(family)).collect();
    assert!(!cases.is_empty());
    for session in sessions() {
        for case in &cases {
            for variant in variants_for(&case.graph, &session) {
                if let Err(fault) = case.run(&session, variant) {
                    panic!("{variant} on {}, case {}: {fault}", session.adapter.label(), case.name);
                }
            }
        }
    }
}

#[test]
fn activations_match_their_twins() {
    check_cases("elu");
}

#[test]
fn ffn_matches_its_twin() {
    check_cases("ffn");
}

#[test]
fn naive_attention_matches_its_twin() {
    check_cases("naive attention");
}

#[test]
fn fused_attention_matches_its_twin() {
    check_cases("fused attention");
}

/// llvmpipe would end a single loop over this depth early, and say nothing.
#[test]
fn a_reduction_longer_than_the_drivers_loop_limit_is_whole() {
    let workload = Workload { seq: 3, hidden: 5, ffn: 65 * MAX_DEPTH + 1, ..Workload::new(Block::Ffn) };
    for session in sessions() {
        let variant = crate::kernels::Variant::MatmulRegisters;
        load_with(&session, workload.graph(), variant, None).unwrap().verify(Coverage::Everything).unwrap();
    }
}
