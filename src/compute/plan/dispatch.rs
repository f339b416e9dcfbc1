//! A piece as a kernel sees it.

use bytemuck::{Pod, Zeroable, bytes_of, cast_slice};

use super::{Kernel, Layout};
use crate::compute::graph::{Dim, Graph, Node, Operand, Step};
use crate::compute::tensor::{Loop, Region};

/// The fields of `Piece` in shaders/common/piece.wgsl that every op has.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(super) struct Extents {
    pub outer: [u32; 3],
    pub rows: u32,
    pub cols: u32,
    pub depth: u32,
    pub first: u32,
    pub last: u32,
    pub row_origin: u32,
    pub depth_origin: u32,
    pub split_depth: u32,
    pub whole_depth: u32,
}

/// `View` in shaders/common/piece.wgsl.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub(super) struct View {
    pub outer_strides: [u32; 3],
    pub start: u32,
    pub row_stride: u32,
    pub depth_stride: u32,
    pub padding: [u32; 2],
}

#[derive(Clone, Debug)]
pub struct Dispatch {
    /// The position of its kernel in [`super::Schedule::kernels`].
    pub kernel: usize,
    pub grid: [u64; 3],
    /// The layout's buffer for each operand, and then any carry.
    pub buffers: Vec<usize>,
    pub(super) extents: Extents,
    pub(super) views: Vec<View>,
    pub(super) options: Vec<u32>,
}

impl Dispatch {
    /// A piece lies within shards of at most 1 GiB, so its extents and offsets fit 32 bits. The origins
    /// that kernels read count a model's tokens or a sequence's, and there are fewer than 2^31 of those.
    pub fn new(
        graph: &Graph,
        layout: &Layout,
        node: &Node,
        kernel: &Kernel,
        piece: &Region,
        step: Step,
    ) -> Self {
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
            split_depth: 0,
            whole_depth: depth,
        };
        let (mut buffers, views): (Vec<_>, _) =
            node.operands.iter().map(|operand| view(graph, layout, node, operand, piece)).unzip();
        buffers.extend(layout.carry.filter(|_| node.uses_carry()));
        Self {
            kernel: 0,
            grid: kernel.grid(piece),
            buffers,
            extents,
            views,
            options: node.op.uniform(node, piece, step),
        }
    }

    /// The bytes of the shader's `Piece`.
    pub fn uniform(&self) -> Vec<u8> {
        [bytes_of(&self.extents), cast_slice(&self.views), cast_slice(&self.options)].concat()
    }
}

fn view(graph: &Graph, layout: &Layout, node: &Node, operand: &Operand, piece: &Region) -> (usize, View) {
    let (shards, rank) = (layout.shards(operand.tensor), operand.dims.len());
    let spans = node.spans(operand, &graph[operand.tensor], piece);
    // A head need not start on a vec4, so its kernel finds it from the first head.
    let corner = operand.dims.iter().zip(spans).map(|(&dim, span)| match dim {
        Dim::Heads { first, .. } => first,
        _ => span.start,
    });
    let (buffer, start) = layout.locate(operand.tensor, &corner.collect::<Vec<_>>());
    let stride = |dimension: usize| match operand.dims[dimension] {
        // Pieces are cut wherever such an index changes.
        Dim::Divided(..) => 0,
        _ => shards.stride_vec4s(rank, dimension) as u32,
    };
    let stride_of =
        |axis| operand.dimension_of(axis).filter(|&dimension| dimension < rank - 1).map_or(0, stride);
    let mut outer_strides = Loop::OUTER.map(stride_of);
    if let Dim::Part { strides, .. } = operand.dims[rank - 1] {
        outer_strides[1..].copy_from_slice(&strides.map(|stride| (stride / 4) as u32));
    }
    let view = View {
        outer_strides,
        start: start as u32,
        row_stride: stride(rank - 2),
        depth_stride: stride_of(Loop::Depth),
        padding: [0; 2],
    };
    (buffer, view)
}
