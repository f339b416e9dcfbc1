//! What can be known of the ops and their shaders without an adapter.

mod corpus;
mod translation;
#[cfg(target_os = "linux")]
mod validators;

use std::collections::HashSet;

use crate::compute::adapter::tests::described;
use crate::compute::adapter::{Adapter, AdapterKind, Backend};
use crate::compute::kernels::Need;
use crate::compute::tensor::Dtype;
use crate::device::verify::cases;

#[test]
fn every_variant_has_its_own_name_and_a_case() {
    let cases = cases::all();
    let names: HashSet<_> = super::variants().map(|(op, variant)| (op.folder, &variant.name)).collect();
    assert_eq!(names.len(), super::variants().count());
    for (op, variant) in super::variants() {
        let lanes = if variant.needs.contains(&Need::OneSubgroup) { variant.lanes } else { 8 };
        let adapter = Adapter {
            subgroup_lanes: Some((lanes, lanes)),
            f16: true,
            workgroup_memory_bytes: 64 * 1024,
            matrix_units: vec![(8, Dtype::F16), (16, Dtype::F16)],
            ..described("adapter", AdapterKind::Software, Backend::Vulkan)
        };
        let mut own_cases = cases.iter().filter(|case| case.op.folder == op.folder);
        assert!(own_cases.any(|case| case.exercises(&variant.name, &adapter)), "{}", variant.name);
    }
}

#[test]
fn a_variant_is_not_offered_to_an_adapter_that_lacks_its_lanes_or_a_fixed_subgroup_size() {
    let adapter = Adapter { f16: true, ..described("adapter", AdapterKind::Software, Backend::Vulkan) };
    for (_, variant) in super::variants() {
        let too_small = Adapter { max_workgroup_lanes: variant.lanes - 1, ..adapter.clone() };
        assert!(!variant.runs_on(&too_small, Dtype::F32, 64));
        let unsure = Adapter { subgroup_lanes: Some((variant.lanes, 2 * variant.lanes)), ..adapter.clone() };
        assert!(!variant.needs.contains(&Need::OneSubgroup) || !variant.runs_on(&unsure, Dtype::F32, 64));
    }
}

#[test]
fn every_op_is_listed_and_has_a_case_in_every_dtype() {
    let entries =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/compute/ops")).unwrap().flatten();
    let folders = entries
        .filter(|entry| entry.path().is_dir() && entry.file_name() != "tests")
        .map(|entry| entry.file_name().into_string().unwrap());
    let listed: HashSet<_> = super::ALL.iter().map(|op| op.folder.to_string()).collect();
    assert_eq!(folders.collect::<HashSet<_>>(), listed, "add the op to `ALL` in src/compute/ops/mod.rs");
    let cases = cases::all();
    for (op, dtype) in super::ALL.iter().flat_map(|op| Dtype::all().map(move |dtype| (op.folder, dtype))) {
        let mut nodes = cases.iter().filter(|case| case.op.folder == op).flat_map(|case| case.nodes());
        // `sort` has only ids, which are always f32.
        let dtype = if op == "sort" { Dtype::F32 } else { dtype };
        assert!(
            nodes.any(|node| node.operands.iter().any(|operand| operand.dtype == dtype)),
            "{op} has no case in {dtype}"
        );
    }
}
