//! What can be known of the shaders without an adapter, for the backends that the tests cannot run.

use std::collections::HashSet;

use naga::back::{glsl, hlsl, msl, spv};
use naga::valid::{Capabilities, ValidationFlags, Validator};

use super::*;
use crate::measure::cases;

/// Every shader that the verification cases use, each with whether it needs subgroups.
fn shaders() -> HashSet<(Shader, bool)> {
    let mut shaders: HashSet<_> = [memory::fill(), memory::check(), memory::gather(), memory::receipt()]
        .map(|shader| (shader, false))
        .into();
    for node in cases::all().iter().flat_map(|case| &case.graph.nodes) {
        for &variant in variant::ALL.iter().filter(|variant| variant.computes(node)) {
            let shuffles =
                matches!(variant, Variant::MatmulShuffled { .. } | Variant::AttentionShuffled { .. });
            shaders.insert((Kernel::new(variant, node).shader, shuffles));
        }
    }
    shaders
}

#[test]
fn every_shader_keeps_to_the_base_limits_and_translates_for_every_backend() {
    for (shader, shuffles) in shaders() {
        let source = shader.wgsl();
        let module =
            naga::front::wgsl::parse_str(&source).unwrap_or_else(|e| panic!("{}", e.emit_to_string(&source)));
        let capabilities = if shuffles { Capabilities::SUBGROUP } else { Capabilities::empty() };
        let mut validator = Validator::new(ValidationFlags::all(), capabilities);
        let info = validator.validate(&module).unwrap_or_else(|error| panic!("{shader:?}: {error:?}"));

        let in_workgroup =
            module.global_variables.iter().filter(|(_, v)| v.space == naga::AddressSpace::WorkGroup);
        let workgroup_bytes: u32 =
            in_workgroup.map(|(_, v)| module.types[v.ty].inner.size(module.to_ctx())).sum();
        assert!(workgroup_bytes <= 16 * 1024, "{shader:?} takes {workgroup_bytes} bytes of workgroup memory");
        assert!(module.entry_points[0].workgroup_size.iter().product::<u32>() <= 256, "{shader:?}");

        let options = spv::Options { lang_version: (1, 3), ..Default::default() };
        spv::write_vec(&module, &info, &options, None).unwrap();
        let options = msl::Options { lang_version: (2, 1), ..Default::default() };
        msl::write_string(&module, &info, &options, &Default::default()).unwrap();
        let mut text = String::new();
        hlsl::Writer::new(&mut text, &Default::default(), &Default::default())
            .write(&module, &info, None)
            .unwrap();
        if !shuffles {
            let entry = glsl::PipelineOptions {
                shader_stage: naga::ShaderStage::Compute,
                entry_point: "main".into(),
                multiview: None,
            };
            let options = glsl::Options::default();
            let writer = glsl::Writer::new(&mut text, &module, &info, &options, &entry, Default::default());
            writer.unwrap().write().unwrap();
        }
    }
}

#[test]
fn every_variant_has_its_own_name_and_a_case() {
    let names: HashSet<_> = variant::ALL.iter().map(Variant::to_string).collect();
    assert_eq!(names.len(), variant::ALL.len());
    for &variant in variant::ALL {
        assert!(cases::all().iter().any(|case| case.exercises(variant)), "{variant}");
    }
}
