//! A piece as a kernel sees it.

use bytemuck::{Pod, Zeroable};

use super::Layout;
use crate::graph::{Dim, Graph, Lookup, Loop, Map, Masking, Node, Op, Operand, Region, Turn};

const MAX_OPERANDS: usize = 8;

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
    counts: [u32; 4],
    reals: [f32; 8],
    views: [View; MAX_OPERANDS],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
struct View {
    outer_strides: [u32; 3],
    start: u32,
    row_stride: u32,
    depth_stride: u32,
    padding: [u32; 2],
}

#[derive(Clone, Debug)]
pub struct Dispatch {
    pub params: Params,
    /// The layout's buffer for each operand, and then any carry.
    pub buffers: Vec<usize>,
}

impl Dispatch {
    /// A piece lies within shards of at most 1 GiB, so its extents and offsets fit 32 bits. The origins
    /// that kernels read count a model's tokens or a sequence's, and there are fewer than 2^31 of those.
    pub fn new(graph: &Graph, layout: &Layout, node: &Node, piece: &Region, turn: Turn) -> Self {
        let depth = piece[Loop::Depth];
        let mut params = Params {
            outer: Loop::OUTER.map(|axis| piece[axis].len() as u32),
            rows: piece[Loop::Row].len() as u32,
            cols: piece[Loop::Col].len() as u32,
            depth: depth.len() as u32,
            first: node.begins(piece).into(),
            last: (depth.end == node.space[Loop::Depth].end).into(),
            row_origin: piece[Loop::Row].start as u32,
            depth_origin: depth.start as u32,
            ..Params::default()
        };
        params.set_options(node, piece, turn);
        let mut buffers = Vec::new();
        for (binding, operand) in node.operands().enumerate() {
            let (buffer, view) = view(graph, layout, node, operand, piece);
            params.views[binding] = view;
            buffers.push(buffer);
        }
        buffers.extend(layout.carry.filter(|_| node.carried_outputs() > 0));
        Self { params, buffers }
    }
}

impl Params {
    fn set_options(&mut self, node: &Node, piece: &Region, turn: Turn) {
        match node.op {
            Op::Map(Map::Sgd(rate)) => self.reals[0] = if turn.learns { rate } else { 0.0 },
            Op::Map(Map::AdamW(adamw)) => self.reals = bytemuck::cast(adamw.coefficients(turn)),
            Op::Map(_) | Op::SoftmaxBackward | Op::AttentionTerms | Op::Sum => {}
            Op::Matmul(matmul) => self.scale = matmul.scale,
            Op::Softmax { causal } => self.causal = causal.into(),
            Op::Attention(masking) | Op::AttentionBackward { masking, .. } => {
                let Masking { causal, scale } = masking;
                (self.causal, self.scale) = (causal.into(), scale);
            }
            Op::Norm(norm) | Op::NormBackward(norm) => {
                self.reals[..2].copy_from_slice(&[norm.eps, norm.weight_offset])
            }
            Op::CrossEntropy { scale, skip_every } => {
                (self.scale, self.counts[0]) = (scale, skip_every as u32)
            }
            Op::Heads { rotary, .. } => {
                let (rotated, base) = rotary.map_or((0, 1.0), |rotary| (rotary.width, rotary.base));
                self.counts =
                    [node.heads(piece).start, node.space[Loop::Group].len(), rotated, 0].map(|n| n as u32);
                self.reals[0] = base.log2();
            }
            Op::Embed(lookup) => self.set_lookup(lookup, node.space[Loop::Depth].len()),
            Op::EmbedBackward(lookup) => self.set_lookup(lookup, node.space[Loop::Row].len()),
        }
    }

    fn set_lookup(&mut self, lookup: Lookup, table_rows: u64) {
        self.counts = [lookup.period, lookup.stride, lookup.offset, table_rows].map(|count| count as u32);
        self.scale = lookup.scale;
    }
}

fn view(graph: &Graph, layout: &Layout, node: &Node, operand: &Operand, piece: &Region) -> (usize, View) {
    let (shards, rank) = (layout.shards(operand.tensor), operand.dims.len());
    let spans = node.spans(operand, &graph[operand.tensor], piece);
    // A head need not start on a vec4, so its kernel finds it from the start of the row.
    let corner =
        operand.dims.iter().zip(spans).map(|(&dim, span)| if dim == Dim::Heads { 0 } else { span.start });
    let corner = shards.locate(&corner.collect::<Vec<_>>());
    let stride = |dimension| shards.stride_vec4s(rank, dimension) as u32;
    let stride_of =
        |axis| operand.dimension_of(axis).filter(|&dimension| dimension < rank - 1).map_or(0, stride);
    let view = View {
        outer_strides: Loop::OUTER.map(stride_of),
        start: corner.offset_vec4s as u32,
        row_stride: stride(rank - 2),
        depth_stride: stride_of(Loop::Depth),
        padding: [0; 2],
    };
    (layout.buffer_of(operand.tensor, corner.shard), view)
}
