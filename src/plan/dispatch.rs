//! A piece as a kernel sees it.

use bytemuck::{Pod, Zeroable, bytes_of};

use super::Layout;
use crate::graph::{Dim, Graph, Node, Operand, Step};
use crate::tensor::{Loop, Region};

/// The fields of `Piece` in shaders/common/piece.wgsl that every op has.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Extents {
    outer: [u32; 3],
    rows: u32,
    cols: u32,
    depth: u32,
    first: u32,
    last: u32,
    row_origin: u32,
    depth_origin: u32,
    padding: [u32; 2],
}

/// `View` in shaders/common/piece.wgsl.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct View {
    outer_strides: [u32; 3],
    start: u32,
    row_stride: u32,
    depth_stride: u32,
    padding: [u32; 2],
}

#[derive(Clone, Debug)]
pub struct Dispatch {
    /// The bytes of the shader's `Piece`: the extents, a view of each operand, and the op's options.
    pub uniform: Vec<u8>,
    /// The layout's buffer for each operand, and then any carry.
    pub buffers: Vec<usize>,
}

impl Dispatch {
    /// A piece lies within shards of at most 1 GiB, so its extents and offsets fit 32 bits. The origins
    /// that kernels read count a model's tokens or a sequence's, and there are fewer than 2^31 of those.
    pub fn new(graph: &Graph, layout: &Layout, node: &Node, piece: &Region, step: Step) -> Self {
        let [rows, cols, depth] = piece.inner_lengths().map(|length| length as u32);
        let extents = Extents {
            outer: Loop::OUTER.map(|axis| piece[axis].len() as u32),
            rows,
            cols,
            depth,
            first: node.begins(piece).into(),
            last: node.ends(piece).into(),
            row_origin: piece[Loop::Row].start as u32,
            depth_origin: piece[Loop::Depth].start as u32,
            padding: [0; 2],
        };
        let (mut uniform, mut buffers) = (bytes_of(&extents).to_vec(), Vec::new());
        for operand in &node.operands {
            let (buffer, view) = view(graph, layout, node, operand, piece);
            uniform.extend(bytes_of(&view));
            buffers.push(buffer);
        }
        uniform.extend(node.op.uniform(node, piece, step));
        buffers.extend(layout.carry.filter(|_| node.uses_carry()));
        Self { uniform, buffers }
    }
}

fn view(graph: &Graph, layout: &Layout, node: &Node, operand: &Operand, piece: &Region) -> (usize, View) {
    let (shards, rank) = (layout.shards(operand.tensor), operand.dims.len());
    let spans = node.spans(operand, &graph[operand.tensor], piece);
    // A head need not start on a vec4, so its kernel finds it from the start of the row.
    let corner =
        operand.dims.iter().zip(spans).map(|(&dim, span)| if dim == Dim::Heads { 0 } else { span.start });
    let corner = shards.locate(&corner.collect::<Vec<_>>());
    let stride = |dimension: usize| match operand.dims[dimension] {
        // Pieces are cut wherever such an index changes.
        Dim::Divided(..) => 0,
        _ => shards.stride_blocks(rank, dimension) as u32,
    };
    let stride_of =
        |axis| operand.dimension_of(axis).filter(|&dimension| dimension < rank - 1).map_or(0, stride);
    let view = View {
        outer_strides: Loop::OUTER.map(stride_of),
        start: corner.offset_blocks as u32,
        row_stride: stride(rank - 2),
        depth_stride: stride_of(Loop::Depth),
        padding: [0; 2],
    };
    (layout.buffer_of(operand.tensor, corner.shard), view)
}
