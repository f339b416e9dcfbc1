//! `shader`, which lists the kernels and prints their WGSL.

use crate::common::{rows, run, unwrapped, vramceil};

#[test]
fn every_listed_kernel_prints_as_valid_wgsl() {
    let mut kernels = rows(&mut vramceil("shader"));
    // Several ops share some names, and the first of those is printed.
    let mut seen = std::collections::HashSet::new();
    kernels.retain(|row| seen.insert(row["kernel"].to_string()));
    assert!(kernels.len() > 20);
    for row in kernels {
        let (name, needs) = (row["kernel"].as_str().unwrap(), row["needs"].as_str().unwrap_or_default());
        let dtype = if needs.contains("f16") { "f16" } else { "f32" };
        let source = run(&mut vramceil(&format!("shader {name} --dtype {dtype}")), 0).stdout;
        let module = naga::front::wgsl::parse_str(&source).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(u64::from(module.entry_points[0].workgroup_size.iter().product::<u32>()), row["lanes"]);
    }
}

#[test]
fn the_workload_and_the_op_choose_what_the_kernel_is_made_for() {
    let source = |words: &str| run(&mut vramceil(&format!("shader {words}")), 0).stdout;
    let attention = source("attention-plain attention --hidden 256 --heads 2 --dtype bf16");
    assert!(attention.contains("const HEAD4 = 32u;") && attention.contains("fn decode_bf16"));
    assert!(source("stream-128x8 ffn --pass train --op adamw").contains("fn load_square"));
}

#[test]
fn a_kernel_that_cannot_be_printed_names_the_fix() {
    for (words, fix) in [
        ("matmul", "try matmul-staged-64x64"),
        ("matmul-plain --dtype bf16", "try --dtype f32"),
        ("attention-broadcast-64x4 llama-3-8b", "rows of 128 values"),
        ("attention-backward-tiled-32 attention", "--pass"),
        ("rows-32 layer --op softmax", "try one of norm"),
        ("linear-dot-8x4-8 layer --pass decode --batch 8", "try --weights q4_k_m"),
        ("rows-32 --hidden 64", "name one after the kernel"),
    ] {
        let stderr = unwrapped(&run(&mut vramceil(&format!("shader {words}")), 2).stderr);
        assert!(stderr.contains(fix), "{words}: {stderr}");
    }
}
