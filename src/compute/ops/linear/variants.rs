//! The kernels of a linear module: its own for a few tokens, and the matmul's for many.

use crate::compute::kernels::{Need, Tile, Tried, Variant};
use crate::compute::ops::matmul::variants::{cooperative, shuffled, staged};
use crate::compute::tensor::Dtype;

/// Up to this many tokens, reading the weights takes longer than multiplying them.
pub const FEW_ROWS: u64 = 16;

pub fn all() -> Vec<Variant> {
    let for_many_rows = [
        staged(64, 64, 32),
        staged(128, 64, 32).tried(Tried::OnGpus),
        staged(128, 128, 32).tried(Tried::OnGpus),
        cooperative(8, 128).tried(Tried::OnGpus),
        cooperative(16, 128).needing([Need::Dtype(Dtype::F16), Need::SubgroupsUpTo(32)]),
        cooperative(16, 256).needing([Need::Dtype(Dtype::F16)]),
        shuffled(4, 32, 32),
        shuffled(8, 32, 64),
        shuffled(8, 128, 64),
    ];
    let renamed = |variant: Variant| {
        Variant { name: variant.name.replace("matmul", "linear"), ..variant }
            .needing([Need::RowsPast(FEW_ROWS)])
    };
    let for_few_rows = [
        vector(128, 32, 1, 4),
        vector(64, 64, 1, 4).tried(Tried::OnGpus),
        vector(64, 32, 1, 8).tried(Tried::OnGpus),
        vector(128, 16, 4, 4),
        vector(8, 1, 1, 4).needing([Need::Software]),
        prefetching(vector(8, 1, 1, 4)).needing([Need::Software]),
        vector(8, 1, 1, 8).needing([Need::Software]),
        vector(8, 8, 1, 16).needing([Need::Software]),
        vector(8, 1, 4, 8).needing([Need::Software]),
    ];
    for_many_rows.map(renamed).into_iter().chain(for_few_rows).collect()
}

/// Teams of `shares` lanes each make `own` outputs for each of `rows` tokens.
fn vector(lanes: u32, shares: u32, rows: u32, own: u32) -> Variant {
    let (name, cols) = (format!("linear-vector-{rows}x{own}-{shares}"), lanes / shares * own);
    let variant = Variant::new(name, "vector", lanes, Tile::Block { rows, cols });
    Variant { llvmpipe_depth: 32_768, ..variant }
        .with("SHARES", shares)
        .with("OWN", own)
        .with("PREFETCH", 0)
        .needing([if rows == 1 { Need::RowsUpTo(1) } else { Need::RowsPast(1) }])
}

/// With four outputs a lane, each prefetch moves on by 64 bytes of f16 or f32, which is a CPU's cache line.
fn prefetching(variant: Variant) -> Variant {
    Variant { name: format!("{}-prefetch", variant.name), ..variant }.with("PREFETCH", 1)
}
