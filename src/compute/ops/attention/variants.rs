//! The attention kernels. The template of each explains its structure.

use crate::compute::kernels::{Need, Tile, Tried, Variant};
use crate::compute::tensor::Dtype;

pub fn all() -> Vec<Variant> {
    let by_rows = |template, lanes, most| {
        let tile = Tile::RowsPerLane { most, cols: 64 };
        Variant::new(format!("attention-{template}-{lanes}x{most}"), template, lanes, tile)
            .needing([Need::Software])
    };
    let plain = Variant::new("attention-plain", "plain", 32, Tile::Rows(32)).tried(Tried::Nowhere);
    let mut variants = vec![
        tiled("attention", Tile::Rows(64), 64).needing([Need::ColsUpTo(256)]),
        tiled("attention", Tile::Rows(32), 32),
        // With a wider head, its sums would leave no room for a second workgroup.
        tiled("attention", Tile::Rows(128), 128)
            .needing([Need::ColsUpTo(64), Need::WorkgroupMemory { bytes: 27 * 1024, per_col: 0 }])
            .tried(Tried::OnGpus),
        resident("attention", 64, 1),
        resident("attention", 32, 1),
        lean("attention", Tile::Rows(32)),
        Variant { name: "attention-lean-16".into(), ..lean("attention", Tile::Rows(16)) }
            .needing([Need::ColsPast(128)]),
        // With a wider head, llvmpipe takes up to a minute to compile it.
        by_rows("broadcast", 64, 4).needing([Need::ColsUpTo(64)]),
        by_rows("shuffled", 4, 2).needing([Need::OneSubgroup, Need::ColsUpTo(128)]),
        by_rows("shuffled", 8, 8).needing([Need::OneSubgroup, Need::ColsUpTo(128)]),
        sliced(4, 2),
        sliced(8, 1),
        sliced(8, 2),
        // It loops over the head twice for each key, so fewer keys reach llvmpipe's limit on loops. The sums
        // of a wider head would not fit in a lane's registers.
        Variant { llvmpipe_depth: 256, ..plain }.needing([Need::ColsUpTo(128)]),
    ];
    variants.extend(cooperative("attention", 1));
    variants
}

fn sliced(lanes: u32, own: u32) -> Variant {
    Variant::new(format!("attention-sliced-{lanes}x{own}"), "sliced", lanes, Tile::Rows(lanes * own))
        .needing([Need::Software, Need::OneSubgroup, Need::ColsPast(64)])
}

/// The gradients have this variant and the next three as well, and `op` starts each name.
pub fn tiled(op: &str, tile: Tile, rows: u32) -> Variant {
    Variant::new(format!("{op}-tiled-{rows}"), "tiled", 128, tile).with("RESIDENT", 0)
}

/// The tiled kernel with its own rows staged once. Each of those has `sides` vectors.
pub fn resident(op: &str, rows: u32, sides: u64) -> Variant {
    let (own, others) = (u64::from(rows), 32 * 17 * 16);
    Variant::new(format!("{op}-resident-{rows}"), "tiled", 128, Tile::Rows(rows))
        .with("RESIDENT", 1)
        .needing([Need::WorkgroupMemory {
            bytes: own * (176 + 16 * sides) + others,
            per_col: 4 * sides * own,
        }])
        .tried(Tried::OnGpus)
}

/// The tiled kernel with twice the lanes, for GPUs that give each lane about 128 registers.
pub fn lean(op: &str, tile: Tile) -> Variant {
    Variant::new(format!("{op}-lean-32"), "tiled", 256, tile)
        .with("RESIDENT", 0)
        .needing([Need::WorkgroupMemory { bytes: 28 * 1024, per_col: 0 }])
        .tried(Tried::OnGpus)
}

/// With a head wider than 128, the matrices would not fit in registers. Each own row has `sides` vectors, and a
/// second one is kept in workgroup memory.
pub fn cooperative(op: &str, sides: u32) -> [Variant; 6] {
    [(8, 32, false), (8, 128, false), (16, 128, false), (16, 256, false), (8, 32, true), (16, 128, true)].map(
        |(size, lanes, is_packed)| {
            let staged_rows = u64::from((sides - 1) * 4 * size);
            let bytes = u64::from(896 * size + 1040) + 16 * staged_rows;
            let memory = Need::WorkgroupMemory { bytes, per_col: 80 + 2 * staged_rows };
            Variant::new(
                format!("{op}-{}-{size}x{size}-{lanes}", if is_packed { "packed" } else { "cooperative" }),
                "cooperative",
                lanes,
                Tile::Rows(4 * size),
            )
            .with("SIZE", size)
            .with("PACKED", is_packed.into())
            .needing([Need::Vulkan, Need::SubgroupsUpTo(32)].into_iter().filter(|_| is_packed))
            .needing([Need::MatrixUnits(size), Need::Dtype(Dtype::F16), Need::ColsUpTo(128), memory])
            // lavapipe emulates the matrices, and compiles two sides of a head of 128 for many minutes.
            .needing((sides > 1 && size == 8).then_some(Need::SoftwareColsUpTo(32)))
            // Wider subgroups would take turns with the blocks, and with two sides that spills.
            .needing((sides > 1 && lanes < 256 && !is_packed).then_some(Need::SubgroupsUpTo(lanes / 4)))
            .tried(Tried::OnGpus)
        },
    )
}
