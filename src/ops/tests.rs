//! What can be known of the shaders without an adapter, for the backends that the tests cannot run.

use std::collections::{HashMap, HashSet};

use naga::back::{glsl, hlsl, msl, spv};
use naga::valid::{Capabilities, ValidationFlags, Validator};

use crate::adapter::tests::described;
use crate::adapter::{Adapter, AdapterKind, Backend};
use crate::kernels::{Dialect, Need, Shader, Variant, fma, memory, mma};
use crate::plan::Kernel;
use crate::tensor::{Dtype, Loop};
use crate::verify::cases;

/// Every shader that the verification cases use, with its variant and the columns of its node.
fn shaders() -> HashMap<Shader, Option<(&'static Variant, u64)>> {
    let patterned = Dtype::all()
        .chain(Dtype::BLOCK_FORMATS)
        .flat_map(|dtype| [memory::fill(dtype), memory::check(dtype)]);
    let own = [memory::gather(), memory::receipt(), fma::shader(), mma::shader(8), mma::shader(16)];
    let mut shaders: HashMap<_, _> = patterned.chain(own).map(|shader| (shader, None)).collect();
    for node in cases::all().iter().flat_map(|case| &case.graph.nodes) {
        shaders.extend(node.variants().map(|variant| {
            (Kernel::new(variant, node).shader, Some((variant, node.space[Loop::Col].len())))
        }));
    }
    shaders
}

fn needs(variant: Option<(&Variant, u64)>, is_need: fn(&Need) -> bool) -> bool {
    variant.is_some_and(|(variant, _)| variant.needs.iter().any(is_need))
}

fn cooperates(source: &str) -> bool {
    source.contains("enable wgpu_cooperative_matrix")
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
    for shader in shaders().into_keys() {
        if !cooperates(&shader.wgsl(Dialect::GPU)) {
            tint(&shader.wgsl(Dialect::GPU)).unwrap_or_else(|error| panic!("{shader:?}: {error}"));
        }
    }
}

#[test]
fn every_shader_keeps_to_its_limits_and_translates_for_every_backend() {
    let dialects = [
        Dialect::GPU,
        Dialect { in_pairs: true, ..Dialect::GPU },
        Dialect { has_f16: false, ..Dialect::GPU },
    ];
    let forms = shaders()
        .into_iter()
        .flat_map(|(shader, variant)| dialects.map(|dialect| (shader.clone(), variant, dialect)));
    let mut seen = HashSet::new();
    for (shader, variant, dialect) in forms {
        let (source, in_pairs) = (shader.wgsl(dialect), dialect.in_pairs);
        // Adapters with matrix units have f16.
        if !seen.insert(source.clone()) || (cooperates(&source) && !dialect.has_f16) {
            continue;
        }
        let is_half = source.contains("enable f16");
        // Only Vulkan and Metal have these.
        let cooperates = cooperates(&source);
        let module =
            naga::front::wgsl::parse_str(&source).unwrap_or_else(|e| panic!("{}", e.emit_to_string(&source)));
        let mut capabilities = Capabilities::empty();
        capabilities.set(
            Capabilities::SUBGROUP,
            cooperates || needs(variant, |need| matches!(need, Need::Subgroups | Need::OneSubgroup)),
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
        let stated_bytes = variant.map_or(16 * 1024, |(variant, cols)| variant.workgroup_bytes(cols));
        assert!(
            u64::from(workgroup_bytes) <= stated_bytes,
            "{shader:?} takes {workgroup_bytes} bytes of workgroup memory"
        );
        let lanes = module.entry_points[0].workgroup_size.iter().product::<u32>();
        assert!(lanes <= 256, "{shader:?}");
        if let Some((variant, _)) = variant {
            assert_eq!(lanes, variant.lanes, "{} has a workgroup of another size", variant.name);
            let assumes_size = variant.needs.contains(&Need::OneSubgroup);
            assert!(
                assumes_size || !source.contains("subgroupShuffle("),
                "{} assumes a subgroup size",
                variant.name
            );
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
    let entries = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/ops")).unwrap().flatten();
    let folders =
        entries.filter(|entry| entry.path().is_dir()).map(|entry| entry.file_name().into_string().unwrap());
    let listed: HashSet<_> = super::ALL.iter().map(|op| op.folder.to_string()).collect();
    assert_eq!(folders.collect::<HashSet<_>>(), listed, "add the op to `ALL` in src/ops/mod.rs");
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

/// Programs pass these to `--kernel`.
#[test]
fn the_released_kernel_names_remain() {
    let released = "stream-256x16 stream-128x8 stream-128x64 rows-32 rows-128 rows-8 rows-subgroups-8 \
        rows-subgroups-32 rows-subgroups-256 matmul-staged-64x64 matmul-staged-128x64 matmul-staged-128x128 \
        matmul-split matmul-cooperative-8x8-32 matmul-cooperative-8x8-128 matmul-cooperative-16x16-128 \
        matmul-cooperative-16x16-256 matmul-registers matmul-broadcast-64x64 matmul-broadcast-128x256 \
        matmul-shuffled-32x32 matmul-shuffled-128x64 matmul-plain attention-tiled-64 attention-tiled-32 \
        attention-broadcast-64x4 attention-shuffled-4x2 attention-shuffled-8x8 attention-backward-tiled-32 \
        attention-backward-tiled-64 attention-backward-shuffled-8x4";
    for name in released.split(' ') {
        assert!(super::variants().any(|(_, variant)| variant.name == name), "{name}");
    }
}
