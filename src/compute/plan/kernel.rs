//! A variant made for one node: its shader and its grid.

use minijinja::{Value, context};

use super::Layout;
use crate::compute::graph::{Access, Node, Operand, Step};
use crate::compute::kernels::{Shader, Tile, Variant, describe_dtype};
use crate::compute::tensor::{Loop, Region};

/// Where a flat grid wraps into its second dimension.
const FLAT_GRID_WIDTH: u64 = 32_768;

#[derive(Clone, Debug)]
pub struct Kernel {
    pub variant: &'static Variant,
    pub shader: Shader,
    /// The rows and columns of the output that a workgroup covers.
    pub tile_rows: u64,
    pub tile_cols: u64,
    /// The vec4s in a whole row, with its padding.
    row_vec4s: u64,
    /// Whether each workgroup finds its own expert, so that the grid needs no layer for each.
    is_routed: bool,
}

impl Kernel {
    /// `name` must be a variant of the node's op. If that variant cannot compute the node, as a row kernel with
    /// too few lanes for a very long row cannot, the first variant that can takes its place.
    pub fn named(name: &str, node: &Node) -> Self {
        let variant = node.variants().find(|variant| variant.name == name).or_else(|| node.variants().next());
        Self::new(variant.expect("every op has a variant without conditions"), node)
    }

    pub fn new(variant: &'static Variant, node: &Node) -> Self {
        let [mut tile_rows, tile_cols] = variant.tile.size(variant.lanes, node.space[Loop::Col].len());
        if let Tile::RowsUpTo(_) = variant.tile {
            tile_rows = tile_rows.min(node.space[Loop::Row].len());
        }
        let mut shader = Shader::new(node.definition.template_of(variant))
            .with("LANES", variant.lanes)
            .with("DTYPE", node.dtype.to_string())
            .with("LOAD_LEN", node.dtype.load_len())
            .binding(
                node.operands
                    .iter()
                    .map(|operand| operand.access != Access::Read)
                    .chain(node.uses_carry().then_some(true)),
            )
            .with("OPERANDS", node.operands.iter().map(describe).collect::<Value>())
            .with("HAS_OPTIONS", !node.op.uniform(node, &node.space, Step::default()).is_empty());
        // A size that follows the node's shape stays out of the shader, so that growing compiles little.
        shader = match variant.tile {
            Tile::Block { .. } => shader.with("ROWS", tile_rows).with("COLS", tile_cols),
            Tile::Rows(_) | Tile::RowsUpTo(_) | Tile::FewerRowsPast { .. } | Tile::RowsPerLane { .. } => {
                shader.with("ROWS", tile_rows)
            }
            Tile::RowInRegisters(most) => {
                let kept = tile_cols.div_ceil(4 * u64::from(variant.lanes));
                shader.with("KEPT", if kept <= most.into() { kept } else { 0 })
            }
            Tile::Flat(vec4s) => shader.with("VEC4S", vec4s).with("GRID_WIDTH", FLAT_GRID_WIDTH),
        };
        shader = variant.constants.iter().fold(shader, |shader, &(name, value)| shader.with(name, value));
        shader = node.operands.iter().fold(shader, |shader, operand| shader.with_codec(operand.dtype));
        if let Some(lattice) = node.operands.iter().find_map(|operand| operand.dtype.lattice()) {
            let buffer = node.operands.iter().position(|operand| operand.name == "lattice");
            shader = shader.with_lattice(buffer.expect("`Graph::push` binds it"), lattice);
        }
        if variant.matrix_side().is_some() {
            shader = shader.with_codec(node.dtype);
        }
        shader.kernel = Some(node.definition.id_of(&variant.name));
        let is_routed = node.routing().is_some();
        let row_vec4s = node.space[Loop::Col].len().next_multiple_of(node.dtype.load_len()) / 4;
        Self { variant, shader: node.op.specialise(node, shader), tile_rows, tile_cols, row_vec4s, is_routed }
    }

    /// Whether the node's reduction may be split across workgroups.
    pub fn splits(&self, node: &Node, layout: &Layout) -> bool {
        node.partials.is_some() && self.variant.splits_depth && layout.limits.splits_reductions
    }

    /// The workgroups that cover `piece`.
    pub fn grid(&self, piece: &Region) -> [u64; 3] {
        let [rows, cols, _] = piece.inner_lengths();
        if let Tile::Flat(vec4s) = self.variant.tile {
            let groups = (rows * self.row_vec4s).div_ceil(vec4s.into());
            return [groups.min(FLAT_GRID_WIDTH), groups.div_ceil(FLAT_GRID_WIDTH), 1];
        }
        [
            cols.div_ceil(self.tile_cols),
            rows.div_ceil(self.tile_rows),
            if self.is_routed { 1 } else { piece.outer_len() },
        ]
    }

    /// The work of `region`, including the lanes that idle at the edges of its tiles.
    pub fn padded_work(&self, node: &Node, region: &Region) -> f64 {
        let padding = |axis, tile: u64| {
            let length = region[axis].len();
            length.next_multiple_of(tile) as f64 / length as f64
        };
        node.work(region) * padding(Loop::Row, self.tile_rows) * padding(Loop::Col, self.tile_cols)
    }
}

/// An operand as shaders/common/operands.wgsl takes it.
fn describe(operand: &Operand) -> Value {
    context! {
        name => operand.name,
        access => <&str>::from(operand.access),
        is_carried => operand.is_carried(),
        ..describe_dtype(operand.dtype)
    }
}
