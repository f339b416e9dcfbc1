//! What can be known of the shaders without an adapter, for the backends that the tests cannot run.

use std::collections::{HashMap, HashSet};

use naga::back::{glsl, hlsl, msl, spv};
use naga::valid::{Capabilities, ValidationFlags, Validator};

use super::*;
use crate::adapter::tests::described;
use crate::adapter::{Adapter, AdapterKind, Backend};
use crate::graph::Dtype;
use crate::measure::cases;

/// Every shader that the verification cases use, with its variant.
fn shaders() -> HashMap<Shader, Option<Variant>> {
    let patterned =
        [Dtype::F32, Dtype::F16].into_iter().flat_map(|dtype| [memory::fill(dtype), memory::check(dtype)]);
    let own = patterned.chain([memory::gather(), memory::receipt(), fma::shader()]);
    let mut shaders: HashMap<_, _> = own.map(|shader| (shader, None)).collect();
    for node in cases::all().iter().flat_map(|case| &case.graph.nodes) {
        for &variant in variant::ALL.iter().filter(|variant| variant.computes(node)) {
            shaders.insert(Kernel::new(variant, node).shader, Some(variant));
        }
    }
    shaders
}

/// Unlike naga, Dawn's `tint` refuses a barrier outside uniform control flow, on which a GPU may hang.
/// It has neither cooperative matrices nor 64-bit integers, which are wgpu's own extensions.
#[cfg(target_os = "linux")]
#[test]
fn tint_finds_every_barrier_uniform() {
    let tint = |source: &str| {
        let file = tempfile::Builder::new().suffix(".wgsl").tempfile().unwrap();
        std::fs::write(&file, format!("enable subgroups;\n{source}")).unwrap();
        let output = std::process::Command::new("tint").args(["--format", "wgsl"]).arg(file.path()).output();
        let output = output.expect("this test needs Dawn's tint on the PATH; scripts/test installs it");
        if output.status.success() {
            Ok(())
        } else {
            Err(String::from_utf8_lossy(&output.stderr).into_owned())
        }
    };
    let divergent = "@compute @workgroup_size(8) fn main(@builtin(local_invocation_index) lane: u32) {
        if lane == 0u { return; }
        workgroupBarrier();
    }";
    assert!(tint(divergent).unwrap_err().contains("uniform control flow"));
    for (shader, variant) in shaders() {
        if !matches!(variant, Some(Variant::MatmulCooperative { .. })) {
            tint(&shader.wgsl(false)).unwrap_or_else(|error| panic!("{shader:?}: {error}"));
        }
    }
}

#[test]
fn every_shader_keeps_to_the_base_limits_and_translates_for_every_backend() {
    let forms = shaders()
        .into_iter()
        .flat_map(|(shader, variant)| [false, true].map(|in_pairs| (shader.clone(), variant, in_pairs)));
    for (shader, variant, in_pairs) in forms {
        let shuffles = variant.and_then(Variant::subgroup_lanes).is_some();
        let source = shader.wgsl(in_pairs);
        if in_pairs && !source.contains("u64") {
            continue;
        }
        let is_half = source.contains("enable f16");
        // Only Vulkan and Metal have these.
        let cooperates = matches!(variant, Some(Variant::MatmulCooperative { .. }));
        let module =
            naga::front::wgsl::parse_str(&source).unwrap_or_else(|e| panic!("{}", e.emit_to_string(&source)));
        let mut capabilities = Capabilities::empty();
        capabilities.set(
            Capabilities::SUBGROUP,
            shuffles || cooperates || matches!(variant, Some(Variant::Rows { subgroups: true, .. })),
        );
        capabilities.set(Capabilities::SHADER_INT64, in_pairs);
        capabilities.set(Capabilities::SHADER_FLOAT16, is_half);
        capabilities.set(Capabilities::COOPERATIVE_MATRIX, cooperates);
        let mut validator = Validator::new(ValidationFlags::all(), capabilities);
        let info = validator.validate(&module).unwrap_or_else(|error| panic!("{shader:?}: {error:?}"));

        let in_workgroup =
            module.global_variables.iter().filter(|(_, v)| v.space == naga::AddressSpace::WorkGroup);
        let workgroup_bytes: u32 =
            in_workgroup.map(|(_, v)| module.types[v.ty].inner.size(module.to_ctx())).sum();
        assert!(workgroup_bytes <= 16 * 1024, "{shader:?} takes {workgroup_bytes} bytes of workgroup memory");
        let lanes = module.entry_points[0].workgroup_size.iter().product::<u32>();
        assert!(lanes <= 256, "{shader:?}");
        if let Some(variant) = variant {
            let adapter = described("adapter", AdapterKind::Software, Backend::Vulkan);
            let too_small = Adapter { max_workgroup_lanes: lanes - 1, ..adapter.clone() };
            assert!(
                lanes <= 128 || !variant.runs_on(&too_small),
                "{variant} hides that it needs {lanes} lanes"
            );
            let unsure = Adapter { subgroup_lanes: Some((lanes, 2 * lanes)), ..adapter };
            assert!(!shuffles || !variant.runs_on(&unsure), "{variant} assumes a subgroup size");
        }

        let options = spv::Options { lang_version: (1, 3), ..Default::default() };
        spv::write_vec(&module, &info, &options, None).unwrap();
        let options =
            msl::Options { lang_version: (2, if cooperates { 3 } else { 1 }), ..Default::default() };
        msl::write_string(&module, &info, &options, &Default::default()).unwrap();
        if cooperates {
            continue;
        }
        let mut text = String::new();
        hlsl::Writer::new(&mut text, &Default::default(), &Default::default())
            .write(&module, &info, None)
            .unwrap();
        assert_eq!(
            text.contains("WaveGetLaneIndex"),
            source.contains("subgroup_invocation_id"),
            "{shader:?}"
        );
        // wgpu has no f16 on GL, and no 64-bit integers.
        if is_half || in_pairs {
            continue;
        }
        let entry = glsl::PipelineOptions {
            shader_stage: naga::ShaderStage::Compute,
            entry_point: "main".into(),
            multiview: None,
        };
        let options = glsl::Options { version: glsl::Version::Desktop(450), ..Default::default() };
        let writer = glsl::Writer::new(&mut text, &module, &info, &options, &entry, Default::default());
        writer.unwrap().write().unwrap();
    }
}

#[test]
fn every_variant_has_its_own_name_and_a_case() {
    let names: HashSet<_> = variant::ALL.iter().map(Variant::to_string).collect();
    assert_eq!(names.len(), variant::ALL.len());
    for &variant in variant::ALL {
        let lanes = variant.subgroup_lanes().unwrap_or(8);
        let adapter = Adapter {
            subgroup_lanes: Some((lanes, lanes)),
            f16: true,
            matrix_units: vec![(8, Dtype::F16), (16, Dtype::F16)],
            ..described("adapter", AdapterKind::Software, Backend::Vulkan)
        };
        assert!(cases::all().iter().any(|case| case.exercises(variant, &adapter)), "{variant}");
    }
}
