//! The attention kernels. The template of each explains its structure.

use crate::kernels::{Need, Tile, Variant};

pub fn all() -> Vec<Variant> {
    let tiled = |rows| Variant::new(format!("attention-tiled-{rows}"), "tiled", 128, Tile::Rows(rows));
    let by_rows = |template, lanes, most| {
        let tile = Tile::RowsPerLane { most, cols: 64 };
        Variant::new(format!("attention-{template}-{lanes}x{most}"), template, lanes, tile)
            .needing([Need::Software])
    };
    let plain = Variant::new("attention-plain", "plain", 32, Tile::Rows(32));
    vec![
        tiled(64),
        tiled(32),
        // With a wider head, llvmpipe takes up to a minute to compile it.
        by_rows("broadcast", 64, 4).needing([Need::ColsUpTo(64)]),
        by_rows("shuffled", 4, 2).needing([Need::OneSubgroup]),
        by_rows("shuffled", 8, 8).needing([Need::OneSubgroup]),
        // It loops over the head twice for each key, so fewer keys reach llvmpipe's limit on loops.
        Variant { max_depth: 256, is_baseline: true, ..plain },
    ]
}
