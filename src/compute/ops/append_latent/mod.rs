//! `append` for latent attention. A token's key is its latent, normed, and then a rotated part that all heads share. A query is
//! what its plain part became in the latent's space, and then its own rotated part. The keys serve as the values too.

use std::sync::LazyLock;

use super::append::reference::quantised;
use super::append::{CacheRows, Turning};
use super::heads::Rotary;
use super::heads::reference::rotate;
use super::norm::Norm;
use super::norm::reference::weighted;
use crate::compute::graph::{
    Case, ColumnUse, Cost, Definition, Dim, Extent, Graph, Node, Op, Reduction, Step, TuningClass,
};
use crate::compute::kernels::{Shader, Tile, Variant};
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::{Dtype, Loop, Region, Span, TensorId};

pub static DEFINITION: Definition = Definition {
    folder: "append_latent",
    columns: ColumnUse::Coupled,
    tuning_class: |_| {
        TuningClass::new("append_latent", |graph, size| case(graph, graph.dtype, 512, 16 * size))
    },
    variants: LazyLock::new(|| vec![Variant::new("latent-32", "staged", 32, Tile::Rows(1))]),
    cases: &[
        Case::in_every_dtype("into a latent cache", |graph| case(graph, graph.dtype, 24, 21)),
        Case::in_f32("into a latent cache in q8_0", |graph| case(graph, Dtype::Q8_0, 544, 3)),
    ],
};

fn case(graph: &mut Graph, dtype: Dtype, rank: u64, tokens: u64) {
    let (positions, rotary) = (Span::new(88, 88 + tokens), Rotary { width: 32, pairs: 16, base: 10_000.0 });
    let cache = graph.noisy_cache(dtype, [3, 1, tokens + 24, rank + 32], Span::new(1, 3), positions);
    let [q, absorbed, latent] =
        [3 * 48, 3 * rank, rank + 32].map(|cols| graph.noise("x", &[2, tokens, cols]));
    let norm = (Norm::RMS, graph.noise("gain", &[1, rank]));
    graph.append_latent(LatentTokens { cache, q, absorbed, latent, rotary, norm });
}

/// Each tensor is `[batch, tokens, width]`, and each part of a head is a whole number of vec4s.
pub struct LatentTokens {
    /// The rows that the tokens are to have. Both of its tensors are the same one.
    pub cache: CacheRows,
    /// Each head ends in the part that is to be rotated.
    pub q: TensorId,
    pub absorbed: TensorId,
    /// The latent, and the part that is to be rotated.
    pub latent: TensorId,
    pub rotary: Rotary,
    /// The latent's RMSNorm, and its weight.
    pub norm: (Norm, TensorId),
}

#[derive(Debug)]
struct AppendLatent(Turning);

impl Graph {
    /// Stores the keys, and gives the queries as `[batch, 1, heads, tokens, rank + rotated]`.
    pub fn append_latent(&mut self, tokens: LatentTokens) -> TensorId {
        let LatentTokens { cache, q, absorbed, latent, rotary, norm: (norm, gain) } = tokens;
        let (rank, count) = (self[gain].cols(), cache.positions.len());
        let heads = self[absorbed].cols() / rank;
        let queries = self.queries_for(cache, &[cache.sequences.len(), 1, heads, count, rank + rotary.width]);
        let end_of_head = |name, id: TensorId, len| {
            let stride = self[id].cols() / heads;
            let part = Dim::Part { first: stride - len, strides: [0, stride], extent: Extent::Fixed(len) };
            self.operand(name, id, &[Dim::BATCH, Dim::ROW, part])
        };
        let [keys, _] = cache.operands(self, ["keys"; 2], Loop::Row);
        let operands = vec![
            self.matrices("queries", queries, [Dim::ROW, Dim::COL]).written(),
            keys.written(),
            end_of_head("q", q, rotary.width),
            end_of_head("absorbed", absorbed, rank),
            self.operand("k", latent, &[Dim::BATCH, Dim::ROW, Dim::COL]),
            self.operand("gain", gain, &[Dim::Whole; 2]),
        ];
        let first_position = cache.positions.start;
        let turning = Turning { first_position, rotary: Some(rotary), norm: Some(norm), norms_values: false };
        self.push(&DEFINITION, AppendLatent(turning), Reduction::Dense, operands);
        queries
    }
}

impl Op for AppendLatent {
    fn cost(&self, _: &Node) -> Cost {
        Cost::Unrated
    }

    /// The parts that are rotated have no norm.
    fn specialise(&self, node: &Node, shader: Shader) -> Shader {
        Turning { norm: None, ..self.0 }.specialise(node, shader)
    }

    fn uniform(&self, _: &Node, piece: &Region, _: Step) -> Vec<u32> {
        // Its views find the heads.
        [vec![0; 3], self.0.uniform(piece[Loop::Row].start)].concat()
    }

    fn reference(&self, node: &Node, region: &Region, _: Step, inputs: &Inputs) -> Vec<Vec<Expected>> {
        let (Turning { first_position, rotary, norm, .. }, gains) = (self.0, inputs.values("gain"));
        let (mut queries, mut keys) = (Vec::new(), Vec::new());
        for (row, position) in (0..inputs["k"].rows().count()).zip(first_position + region[Loop::Row].start..)
        {
            let rotated = |part| rotate(rotary, position, 1.0, &Expected::all_exact(part));
            let (latent, of_key) = inputs["k"].row(row).split_at(gains.len());
            queries.extend(
                [Expected::all_exact(inputs["absorbed"].row(row)), rotated(inputs["q"].row(row))].concat(),
            );
            keys.extend([weighted(norm, latent, gains), rotated(of_key)].concat());
        }
        vec![queries, quantised(keys, node.operands[1].dtype)]
    }
}
