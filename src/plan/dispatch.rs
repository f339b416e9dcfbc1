//! A piece as a kernel sees it.

use bytemuck::{Pod, Zeroable};

use super::Layout;
use crate::graph::{Graph, Loop, Node, Op, Operand, Region};

const MAX_OPERANDS: usize = 6;

/// `Piece` in shaders/common/piece.wgsl.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Params {
    outer: [u32; 3],
    rows: u32,
    cols: u32,
    depth: u32,
    first: u32,
    last: u32,
    row_origin: u32,
    depth_origin: u32,
    causal: u32,
    scale: f32,
    views: [View; MAX_OPERANDS],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
struct View {
    outer_strides: [u32; 3],
    start: u32,
    row_stride: u32,
    padding: [u32; 3],
}

#[derive(Clone, Debug)]
pub struct Dispatch {
    pub params: Params,
    /// The layout's buffer for each operand.
    pub buffers: Vec<usize>,
}

impl Dispatch {
    /// A piece lies within shards of at most 1 GiB, so its extents and offsets fit 32 bits. Only
    /// attention reads the origins, and a sequence is shorter than 2^31.
    pub fn new(graph: &Graph, layout: &Layout, node: &Node, piece: &Region) -> Self {
        let (causal, scale) = match node.op {
            Op::Activation(_) => (false, 1.0),
            Op::Matmul(matmul) => (false, matmul.scale),
            Op::Softmax { causal } => (causal, 1.0),
            Op::Attention { causal, scale } => (causal, scale),
        };
        let depth = piece[Loop::Depth];
        let mut params = Params {
            outer: Loop::OUTER.map(|axis| piece[axis].len() as u32),
            rows: piece[Loop::Row].len() as u32,
            cols: piece[Loop::Col].len() as u32,
            depth: depth.len() as u32,
            first: (depth.start == 0).into(),
            last: (depth.end == node.space[Loop::Depth].end).into(),
            row_origin: piece[Loop::Row].start as u32,
            depth_origin: depth.start as u32,
            causal: causal.into(),
            scale,
            views: Default::default(),
        };
        let mut buffers = Vec::new();
        for (binding, operand) in node.operands().enumerate() {
            let (buffer, view) = view(graph, layout, operand, piece);
            params.views[binding] = view;
            buffers.push(buffer);
        }
        Self { params, buffers }
    }
}

fn view(graph: &Graph, layout: &Layout, operand: &Operand, piece: &Region) -> (usize, View) {
    let shards = layout.shards(operand.tensor);
    let spans = operand.spans(&graph[operand.tensor].shape, piece);
    let corner = shards.locate(&spans.iter().map(|span| span.start).collect::<Vec<_>>());
    let stride = |dimension| shards.stride_vec4s(dimension) as u32;
    let view = View {
        outer_strides: Loop::OUTER
            .map(|axis| operand.loops.iter().position(|&a| a == Some(axis)).map_or(0, stride)),
        start: corner.offset_vec4s as u32,
        row_stride: stride(spans.len() - 2),
        padding: [0; 3],
    };
    (layout.buffer_of(operand.tensor, corner.shard), view)
}
