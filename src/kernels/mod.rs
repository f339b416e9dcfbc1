//! From a node and a variant to a shader and its grid.

pub mod fma;
pub mod memory;
mod source;
mod specialise;
#[cfg(test)]
mod tests;
pub mod variant;

pub use source::{Shader, shader_hash};
pub use variant::{Family, Variant};

use crate::graph::{Loop, Node, Op, Region};

/// The most workgroups that every adapter takes in one dimension.
pub const MAX_GRID: u64 = 65_535;
/// The longest reduction in one dispatch. llvmpipe ends an invocation's loops, with no error, after
/// 65,535 steps in all; no kernel takes more than eight for each unit of depth.
pub const MAX_DEPTH: u64 = 4096;
/// A row kernel passes over its row at most four times, so a lane may take this many values within that limit.
const MAX_COLS_PER_LANE: u64 = 4 * 16_000;
/// The widest workgroup that every adapter has.
const BASE_LANES: u32 = 128;
pub const MAX_LLVMPIPE_COLS: u64 = BASE_LANES as u64 * MAX_COLS_PER_LANE;
/// Where a flat grid wraps into its second dimension.
const FLAT_GRID_WIDTH: u64 = 32_768;

/// A variant made for one node.
#[derive(Clone, Debug, PartialEq)]
pub struct Kernel {
    pub variant: Variant,
    pub shader: Shader,
    /// The rows and columns of the output that a workgroup covers.
    pub tile_rows: u64,
    pub tile_cols: u64,
    /// Or the vec4s that it covers, if the kernel takes its piece as one run of them.
    flat_vec4s: Option<u64>,
}

impl Kernel {
    /// `variant` must compute the node's op. A row kernel with too few lanes for the row gives way to a wider one.
    pub fn new(variant: Variant, node: &Node) -> Self {
        let variant = match variant {
            Variant::Rows { lanes: lanes @ ..BASE_LANES, .. }
                if node.space[Loop::Col].len() > u64::from(lanes) * MAX_COLS_PER_LANE =>
            {
                Variant::Rows { lanes: BASE_LANES, subgroups: false }
            }
            _ => variant,
        };
        let (shader, tile_rows, tile_cols) = specialise::specialise(variant, node);
        let flat_vec4s = match (variant, node.op) {
            (Variant::Stream { lanes, vec4s }, Op::Map(_)) => Some((lanes * vec4s).into()),
            _ => None,
        };
        Self { variant, shader, tile_rows: tile_rows.into(), tile_cols, flat_vec4s }
    }

    /// The workgroups that cover `piece`.
    pub fn grid(&self, piece: &Region) -> [u64; 3] {
        let (rows, cols) = (piece[Loop::Row].len(), piece[Loop::Col].len());
        if let Some(vec4s) = self.flat_vec4s {
            let groups = (rows * cols.div_ceil(4)).div_ceil(vec4s);
            return [groups.min(FLAT_GRID_WIDTH), groups.div_ceil(FLAT_GRID_WIDTH), 1];
        }
        [cols.div_ceil(self.tile_cols), rows.div_ceil(self.tile_rows), piece.outer_len()]
    }

    /// The work of `region`, with the lanes that idle at the edges of its tiles.
    pub fn padded_work(&self, node: &Node, region: &Region) -> f64 {
        let padding = |axis, tile: u64| {
            let length = region[axis].len();
            length.next_multiple_of(tile) as f64 / length as f64
        };
        node.work(region) * padding(Loop::Row, self.tile_rows) * padding(Loop::Col, self.tile_cols)
    }
}
