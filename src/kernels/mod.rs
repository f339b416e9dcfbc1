//! From a node and a variant to a shader and its grid.

pub mod memory;
mod source;
#[cfg(test)]
mod tests;
pub mod variant;

pub use source::{Shader, shader_hash};
pub use variant::Variant;

use crate::graph::{Loop, Node, Op, Region};
use crate::status::word;

/// The most workgroups that every adapter takes in one dimension.
pub const MAX_GRID: u64 = 65_535;
/// The longest reduction in one dispatch. llvmpipe ends an invocation's loops, with no error, after
/// 65,535 steps in all; no kernel takes more than eight for each unit of depth.
pub const MAX_DEPTH: u64 = 4096;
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
}

impl Kernel {
    /// `variant` must compute the node's op.
    pub fn new(variant: Variant, node: &Node) -> Self {
        let cols = node.space[Loop::Col].len();
        let head4 = cols.div_ceil(4) as u32;
        let columns = |template, lanes: u32, rows: u32, col4s: u32| {
            let shader = Shader::new(template).with("LANES", lanes).with("ROWS", rows).with("COL4S", col4s);
            (shader, rows, u64::from(4 * col4s * lanes))
        };
        // Past a head of 64, a lane takes fewer queries so that its code and state stay the same size.
        let whole_rows = |template, lanes: u32, most: u32| {
            let queries = (most * 16 / head4).clamp(1, most);
            (Shader::new(template).with("LANES", lanes).with("QUERIES", queries), lanes * queries, cols)
        };
        let (shader, tile_rows, tile_cols) = match variant {
            Variant::Activation { lanes, vec4s } => {
                let shader = Shader::new("activation.wgsl").with("LANES", lanes).with("VEC4S", vec4s);
                (shader.with("GRID_WIDTH", FLAT_GRID_WIDTH), (lanes * vec4s).div_ceil(head4), cols)
            }
            Variant::Softmax { lanes } => (Shader::new("softmax.wgsl").with("LANES", lanes), 1, cols),
            Variant::MatmulPlain => {
                (Shader::new("matmul/plain.wgsl").with("ROWS", 8).with("COLS", 16), 8, 16)
            }
            Variant::MatmulStaged { tile } => {
                (Shader::new("matmul/staged.wgsl").with("TILE", tile), tile, tile.into())
            }
            Variant::MatmulRegisters => columns("matmul/registers.wgsl", 32, 8, 2),
            Variant::MatmulBroadcast { lanes, rows, col4s } => {
                columns("matmul/broadcast.wgsl", lanes, rows, col4s)
            }
            Variant::MatmulShuffled { lanes, rows, col4s } => {
                columns("matmul/shuffled.wgsl", lanes, rows, col4s)
            }
            Variant::AttentionTiled { queries } => {
                (Shader::new("attention/tiled.wgsl").with("QUERIES", queries), 16 * queries, cols)
            }
            Variant::AttentionBroadcast { lanes, queries } => {
                whole_rows("attention/broadcast.wgsl", lanes, queries)
            }
            Variant::AttentionShuffled { lanes, queries } => {
                whole_rows("attention/shuffled.wgsl", lanes, queries)
            }
        };
        let shader = match node.op {
            Op::Activation(function) => shader.with("ACTIVATION", word(&function)),
            Op::Matmul(matmul) => shader
                .with("TRANSPOSED", matmul.transposed)
                .with("BIAS", matmul.bias)
                .with("ACTIVATION", word(&matmul.activation))
                .with("GATED", matmul.gated),
            Op::Softmax { .. } => shader,
            Op::Attention { .. } => shader.with("HEAD4", head4),
        };
        Self { variant, shader, tile_rows: tile_rows.into(), tile_cols }
    }

    /// The workgroups that cover `piece`.
    pub fn grid(&self, piece: &Region) -> [u64; 3] {
        let (rows, cols) = (piece[Loop::Row].len(), piece[Loop::Col].len());
        if let Variant::Activation { lanes, vec4s } = self.variant {
            let groups = (rows * cols.div_ceil(4)).div_ceil((lanes * vec4s).into());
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
