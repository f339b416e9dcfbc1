//! The kernels of a linear module: its own for a few tokens, and the matmul's for many.

use crate::compute::graph::MAX_DEPTH;
use crate::compute::kernels::{Need, Tile, Tried, Variant};
use crate::compute::ops::matmul::variants::{cooperative, packed, shuffled, staged};
use crate::compute::tensor::Dtype;

/// Up to this many tokens, reading the weights takes longer than multiplying them.
pub const FEW_ROWS: u64 = 16;
/// With at most this many tokens, a tall tile would be half empty.
pub const SHORT_CHUNK: u64 = 64;

pub fn all() -> Vec<Variant> {
    let for_many_rows = [
        staged(64, 64, 32),
        staged(128, 64, 32).tried(Tried::OnGpus),
        staged(128, 128, 32).tried(Tried::OnGpus),
        cooperative(8, 128).tried(Tried::OnGpus),
        cooperative(16, 128).needing([Need::Dtype(Dtype::F16), Need::SubgroupsUpTo(32)]),
        cooperative(16, 256).needing([Need::Dtype(Dtype::F16)]),
        packed([32, 128], [1, 4], 64).needing([Need::RowsUpTo(SHORT_CHUNK)]),
        for_any_subgroups(packed([32, 128], [1, 4], 64)).needing([Need::RowsUpTo(SHORT_CHUNK)]),
        packed([64, 128], [1, 4], 64),
        packed([128, 128], [2, 2], 32),
        shuffled(4, 32, 32),
        shuffled(8, 32, 64).with("STEPS", 4),
        shuffled(8, 128, 64),
    ];
    let for_few_rows = [
        vector(64, 32, 1, 4),
        vector(64, 64, 1, 4).tried(Tried::OnGpus),
        vector(64, 8, 1, 4).tried(Tried::OnGpus),
        vector(64, 32, 1, 8).tried(Tried::OnGpus),
        vector(128, 128, 1, 4).tried(Tried::OnGpus),
        vector(128, 16, 4, 4),
        in_two_rounds(dot(256, 32, 1, 4)),
        dot(256, 32, 2, 2),
        dot(128, 16, 2, 2),
        narrow(dot(256, 32, 1, 4)),
        batch(4, 16),
        batch(8, 8),
        packed([16, 128], [1, 4], 64).needing([Need::RowsPast(1), Need::RowsUpTo(FEW_ROWS)]),
        for_any_subgroups(packed([16, 128], [1, 4], 64))
            .needing([Need::RowsPast(1), Need::RowsUpTo(FEW_ROWS)]),
        packed([16, 32], [1, 4], 64).needing([Need::RowsPast(1)]),
        vector(8, 1, 1, 4).needing([Need::Software]),
        prefetching(vector(8, 1, 1, 4)).needing([Need::Software]),
        vector(8, 1, 1, 8).needing([Need::Software]),
        vector(8, 1, 4, 8).needing([Need::Software]),
        prefetching(vector(8, 1, 4, 4)).needing([Need::Software]),
        prefetching(vector(8, 1, 8, 4)).needing([Need::Software]),
    ];
    let all = for_many_rows
        .map(|variant| variant.needing([Need::RowsPast(FEW_ROWS)]))
        .into_iter()
        .chain(for_few_rows);
    all.map(|variant| Variant { name: variant.name.replace("matmul", "linear"), ..variant }).collect()
}

/// Teams of `shares` lanes each make `own` outputs for each of `rows` tokens.
fn in_teams(template: &'static str, lanes: u32, shares: u32, rows: u32, own: u32) -> Variant {
    let (name, cols) = (format!("linear-{template}-{rows}x{own}-{shares}"), lanes / shares * own);
    let variant = Variant::new(name, template, lanes, Tile::Block { rows, cols });
    Variant { llvmpipe_depth: MAX_DEPTH, splits_depth: rows > 1 && shares > 1, ..variant }
        .with("SHARES", shares)
        .with("OWN", own)
        .needing([if rows == 1 { Need::RowsUpTo(1) } else { Need::RowsPast(1) }])
}

fn vector(lanes: u32, shares: u32, rows: u32, own: u32) -> Variant {
    in_teams("vector", lanes, shares, rows, own).with("PREFETCH", 0)
}

/// A lane loads `steps` chunks of each of its rows at once.
fn dot(lanes: u32, shares: u32, own: u32, steps: u32) -> Variant {
    in_teams("dot", lanes, shares, 1, own).with("STEPS", steps).needing([Need::Blocks]).tried(Tried::OnGpus)
}

fn batch(rows: u32, shares: u32) -> Variant {
    let variant = Variant { template: "batch", ..in_teams("dot", 128, shares, rows, 4) };
    variant.needing([Need::Blocks]).tried(Tried::OnGpus)
}

fn narrow(variant: Variant) -> Variant {
    Variant { name: format!("{}-narrow", variant.name), ..variant }
}

/// A packed kernel's short tile, for a Radeon: its subgroups have 64 lanes, and its compiler does better without the packing.
fn for_any_subgroups(mut variant: Variant) -> Variant {
    variant.needs.retain(|need| !matches!(need, Need::SubgroupsUpTo(_)));
    variant.constants.retain(|&(name, _)| name != "PACKED");
    Variant { name: variant.name.replace("packed", "short"), lanes: 256, ..variant }.with("PACKED", 0)
}

fn in_two_rounds(variant: Variant) -> Variant {
    let [rows, cols] = variant.tile.size(variant.lanes, 0).map(|side| side as u32);
    Variant { tile: Tile::Block { rows, cols: 2 * cols }, ..variant }
}

fn prefetching(variant: Variant) -> Variant {
    Variant { name: format!("{}-prefetch", variant.name), ..variant }.with("PREFETCH", 1)
}
