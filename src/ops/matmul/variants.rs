//! The matmul kernels. The template of each explains its structure.

use crate::kernels::{Need, Tile, Variant};
use crate::tensor::Dtype;

pub fn all() -> Vec<Variant> {
    vec![
        staged(64, 64),
        staged(128, 64),
        staged(128, 128),
        Variant::new("matmul-split", "split", 128, Tile::Block { rows: 8, cols: 32 }),
        cooperative(8, 32),
        cooperative(8, 128),
        // In f32 their slices would pass 16 KiB.
        cooperative(16, 128).needing([Need::Dtype(Dtype::F16)]),
        cooperative(16, 256).needing([Need::Dtype(Dtype::F16)]),
        Variant::new("matmul-registers", "registers", 32, Tile::Block { rows: 8, cols: 256 })
            .with("STEPS", 1),
        broadcast(16, 64, 64),
        broadcast(64, 128, 256),
        shuffled(4, 32, 32),
        shuffled(8, 128, 64),
        Variant {
            is_baseline: true,
            ..Variant::new("matmul-plain", "plain", 128, Tile::Block { rows: 8, cols: 16 })
        }
        .needing([Need::Dtype(Dtype::F32)]),
    ]
}

fn tiled(template: &'static str, lanes: u32, rows: u32, cols: u32) -> Variant {
    Variant::new(format!("matmul-{template}-{rows}x{cols}"), template, lanes, Tile::Block { rows, cols })
}

fn staged(rows: u32, cols: u32) -> Variant {
    tiled("staged", 256, rows, cols)
}

fn cooperative(size: u32, lanes: u32) -> Variant {
    let tile = Tile::Block { rows: 8 * size, cols: 8 * size };
    Variant::new(format!("matmul-cooperative-{size}x{size}-{lanes}"), "cooperative", lanes, tile)
        .with("SIZE", size)
        .needing([Need::MatrixUnits(size)])
}

/// Each round is as deep as the lanes can stage at once.
fn broadcast(lanes: u32, rows: u32, cols: u32) -> Variant {
    tiled("broadcast", lanes, rows, cols).with("STEPS", 4 * lanes / rows).needing([Need::Software])
}

fn shuffled(lanes: u32, rows: u32, cols: u32) -> Variant {
    tiled("shuffled", lanes, rows, cols).with("STEPS", 1).needing([Need::Software, Need::OneSubgroup])
}
