//! The matmul kernels. The template of each explains its structure.

use crate::compute::kernels::{Need, Tile, Tried, Variant};
use crate::compute::tensor::Dtype;

pub fn all() -> Vec<Variant> {
    vec![
        staged(64, 64, 16),
        staged(128, 64, 16).tried(Tried::OnGpus),
        staged(128, 128, 16).tried(Tried::OnGpus),
        staged(256, 128, 16).tried(Tried::OnGpus),
        Variant::new("matmul-split", "split", 128, Tile::Block { rows: 8, cols: 32 }),
        cooperative(8, 32),
        cooperative(8, 128),
        cooperative(16, 128).needing([Need::Dtype(Dtype::F16)]),
        cooperative(16, 256).needing([Need::Dtype(Dtype::F16)]),
        Variant::new("matmul-registers", "registers", 32, Tile::Block { rows: 8, cols: 256 })
            .with("STEPS", 1),
        broadcast(16, 64, 64),
        broadcast(64, 128, 256),
        shuffled(4, 32, 32),
        shuffled(8, 128, 64),
        Variant::new("matmul-plain", "plain", 128, Tile::Block { rows: 8, cols: 16 })
            .needing([Need::Dtype(Dtype::F32)])
            .tried(Tried::Nowhere),
    ]
}

fn tiled(template: &'static str, lanes: u32, rows: u32, cols: u32) -> Variant {
    Variant::new(format!("matmul-{template}-{rows}x{cols}"), template, lanes, Tile::Block { rows, cols })
}

/// A variant that takes `bytes` of workgroup memory, and whose reduction can be split.
fn sliced(variant: Variant, bytes: u32) -> Variant {
    let memory = (bytes > 16 * 1024).then_some(Need::WorkgroupMemory { bytes: bytes.into(), per_col: 0 });
    Variant { splits_depth: true, ..variant }.needing(memory)
}

/// `depth` is that of the deepest slice that the variant may stage.
pub fn staged(rows: u32, cols: u32, depth: u32) -> Variant {
    sliced(tiled("staged", 256, rows, cols), 4 * depth * (rows + cols + 8))
}

pub fn cooperative(size: u32, lanes: u32) -> Variant {
    let side = 8 * size;
    let name = format!("matmul-cooperative-{size}x{size}-{lanes}");
    let variant = Variant::new(name, "cooperative", lanes, Tile::Block { rows: side, cols: side });
    sliced(variant.with("SIZE", size).needing([Need::MatrixUnits(size)]), 160 * side + 16 * size * size)
}

/// Each round is as deep as the lanes can stage at once.
fn broadcast(lanes: u32, rows: u32, cols: u32) -> Variant {
    tiled("broadcast", lanes, rows, cols).with("STEPS", 4 * lanes / rows).needing([Need::Software])
}

pub fn shuffled(lanes: u32, rows: u32, cols: u32) -> Variant {
    tiled("shuffled", lanes, rows, cols).with("STEPS", 1).needing([Need::Software, Need::OneSubgroup])
}
