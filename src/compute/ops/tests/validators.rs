//! What other makers' validators and compilers say of each shader. Software drivers accept much that these refuse.

use std::collections::HashSet;
use std::process::Command;

use naga::back::hlsl::ShaderModel;

use super::corpus::{SOURCES, Source, one_for_each_path};
use super::translation::{hlsl, spirv, workgroup_bytes};
use crate::compute::kernels::Need;

/// All that DX12 allows.
const DX12_WORKGROUP_BYTES: u64 = 32 * 1024;

/// Runs a tool, and returns what it printed if it fails.
fn run(command: &mut Command) -> Result<(), String> {
    let output =
        command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; scripts/test provides it"));
    let printed = || String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned();
    if output.status.success() { Ok(()) } else { Err(printed()) }
}

fn check(tool: &[&str], suffix: &str, contents: &[u8]) -> Result<(), String> {
    let file = tempfile::Builder::new().suffix(suffix).tempfile().unwrap();
    std::fs::write(&file, contents).unwrap();
    run(Command::new(tool[0]).args(&tool[1..]).arg(file.path()))
}

fn fewer_if_brief<'a>(sources: impl Iterator<Item = &'a Source>) -> Vec<&'a Source> {
    if std::env::var_os("VRAMCEIL_TEST_BRIEF").is_some() {
        one_for_each_path(sources)
    } else {
        sources.collect()
    }
}

/// Unlike naga, Dawn's `tint` refuses a barrier outside uniform control flow, on which a GPU may hang.
/// It has neither cooperative matrices nor 64-bit integers, which are wgpu's own extensions.
#[test]
fn tint_finds_every_barrier_uniform() {
    let tint = |wgsl: &str| {
        check(&["tint", "--format", "wgsl"], ".wgsl", format!("enable subgroups;\n{wgsl}").as_bytes())
    };
    let divergent = "@compute @workgroup_size(8) fn main(@builtin(local_invocation_index) lane: u32) {
        if lane == 0u { return; }
        workgroupBarrier();
    }";
    assert!(tint(divergent).unwrap_err().contains("uniform control flow"));
    for source in fewer_if_brief(SOURCES.iter().filter(|source| source.is_for_gpus() && !source.cooperates()))
    {
        tint(&source.wgsl).unwrap_or_else(|error| panic!("{:?}: {error}", source.shader));
    }
}

#[test]
fn every_shader_is_valid_spirv() {
    for source in fewer_if_brief(SOURCES.iter()) {
        let (module, info) = source.parse();
        let words = without_needless_layout(&spirv(&module, &info));
        check(&["spirv-val", "--target-env", "vulkan1.3"], ".spv", bytemuck::cast_slice(&words))
            .unwrap_or_else(|error| panic!("{:?}: {error}", source.shader));
    }
}

/// naga gives strides and offsets to types that are in no buffer, against VUID-StandaloneSpirv-None-10684
/// (gfx-rs/wgpu#7696). The validator reports only the first error, so excusing that one would hide all others.
fn without_needless_layout(module: &[u32]) -> Vec<u32> {
    const HEADER_WORDS: usize = 5;
    const ARRAY: u32 = 28;
    const STRUCT: u32 = 30;
    const POINTER: u32 = 32;
    const DECORATE: u32 = 71;
    const MEMBER_DECORATE: u32 = 72;
    const UNIFORM: u32 = 2;
    const STORAGE_BUFFER: u32 = 12;
    const ARRAY_STRIDE: u32 = 6;

    let (header, mut rest) = module.split_at(HEADER_WORDS);
    let mut instructions =
        Vec::from_iter(std::iter::from_fn(|| rest.split_off(..*rest.first()? as usize >> 16)));
    // A type is declared after those that it contains.
    let mut in_buffers = HashSet::<u32>::new();
    for words in instructions.iter().rev() {
        match (words[0] & 0xffff, &words[1..]) {
            (POINTER, [_, UNIFORM | STORAGE_BUFFER, pointee]) => in_buffers.extend([pointee]),
            (ARRAY..=STRUCT, [id, parts @ ..]) if in_buffers.contains(id) => in_buffers.extend(parts),
            _ => {}
        }
    }
    instructions.retain(|words| match (words[0] & 0xffff, &words[1..]) {
        (DECORATE, [id, ARRAY_STRIDE, _]) | (MEMBER_DECORATE, [id, ..]) => in_buffers.contains(id),
        _ => true,
    });
    [header, &instructions.concat()].concat()
}

#[test]
fn dxc_compiles_every_shader() {
    let sources = SOURCES.iter().filter(|source| !source.cooperates());
    // Of the adapters with DXC, only Microsoft's software one is offered the others.
    let (of_gpus, others): (Vec<_>, Vec<_>) =
        sources.partition(|source| source.is_for_gpus() && !source.needs(|need| *need == Need::Software));
    compile_hlsl("dxc", ShaderModel::V6_2, [of_gpus, one_for_each_path(others.into_iter())].concat());
}

#[test]
fn fxc_compiles_every_path_through_a_template() {
    let sources = SOURCES.iter().filter(|source| source.is_for_fxc());
    compile_hlsl("fxc", ShaderModel::V5_1, one_for_each_path(sources));
}

fn compile_hlsl(compiler: &str, model: ShaderModel, sources: Vec<&Source>) {
    let folder = tempfile::tempdir().unwrap();
    let compile = || run(Command::new("windows-helper").arg(compiler).current_dir(&folder));
    let broken = folder.path().join("broken.hlsl");
    std::fs::write(&broken, "[numthreads(1, 1, 1)] void main() { undeclared(); }").unwrap();
    assert!(compile().unwrap_err().contains("undeclared"));
    std::fs::remove_file(broken).unwrap();

    for (number, source) in sources.into_iter().enumerate() {
        let (module, info) = source.parse();
        let name = source.shader.kernel.as_ref().unwrap_or(&source.shader.template).replace([':', '/'], " ");
        if workgroup_bytes(&module) <= DX12_WORKGROUP_BYTES {
            std::fs::write(folder.path().join(format!("{name} {number}.hlsl")), hlsl(&module, &info, model))
                .unwrap();
        }
    }
    if let Err(errors) = compile() {
        panic!("{errors}\nThe shaders are in {}", folder.keep().display());
    }
}
