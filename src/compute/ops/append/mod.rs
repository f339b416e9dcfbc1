//! What lies between the projections and attention in prefill, as one dispatch: the queries and keys are normed
//! and rotated, the queries are laid out by head, and the keys and values are stored in the cache.

pub(super) mod reference;
mod tokens;

use std::sync::LazyLock;

pub use self::tokens::{CacheRows, NewTokens, Turning};

use crate::compute::graph::{
    Case, ColumnUse, Cost, Definition, Dim, Graph, Node, Op, Operand, Reduction, Step, TuningClass,
};
use crate::compute::kernels::{Shader, Tile, Variant};
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::{Dtype, Loop, Region, Span, TensorId};

pub static DEFINITION: Definition = Definition {
    folder: "append",
    columns: ColumnUse::Coupled,
    tuning_class: class,
    variants: LazyLock::new(|| vec![Variant::new("cache-32", "staged", 32, Tile::Rows(1))]),
    cases: &[
        Case::in_every_dtype("into a cache", |graph| case(graph, graph.dtype, 20, 21)),
        Case::in_f32("into a q8_0 cache", |graph| case(graph, Dtype::Q8_0, 96, 21)),
        Case::in_f32("into a q4_0 cache", |graph| case(graph, Dtype::Q4_0, 512, 3)),
    ],
};

/// The last two of three sequences go round the end of their cache.
fn case(graph: &mut Graph, dtype: Dtype, head: u64, tokens: u64) {
    let cache = graph.noisy_cache(dtype, [3, 2, 45, head], Span::new(1, 3), Span::new(88, 88 + tokens));
    let tokens = graph.noisy_tokens(cache, 3, head - 6, head < 256);
    graph.append(tokens);
    if dtype == Dtype::F32 {
        graph.append(NewTokens { is_stored: true, ..tokens });
    }
}

#[derive(Debug)]
struct Append(Turning);

impl Graph {
    /// Stores the keys and values, and gives the queries as `[batch, kv_heads, group, tokens, head]`.
    pub fn append(&mut self, tokens: NewTokens) -> TensorId {
        let queries = self.queries_for(tokens.cache, &tokens.shape_by_head(self));
        let mut operands = vec![self.matrices("queries", queries, [Dim::ROW, Dim::COL]).written()];
        if !tokens.is_stored {
            operands.extend(tokens.cache.operands(self, ["keys", "values"], Loop::Row).map(Operand::written));
            operands.extend(tokens.keys_and_values(self));
        }
        operands.extend(tokens.queries(self, Dim::ROW, Loop::Group));
        self.push(&DEFINITION, Append(tokens.turning()), Reduction::Dense, operands);
        queries
    }

    /// A result in the type that matrix units take the queries in, which is that of the keys.
    pub(super) fn queries_for(&mut self, cache: CacheRows, shape: &[u64]) -> TensorId {
        let (keys, queries) = (self[cache.tensors[0]].dtype, self.result("queries", shape));
        self.stored_as(if keys.is_16_bit() { keys } else { self.dtype }, queries)
    }
}

fn class(_: &Node) -> TuningClass {
    TuningClass::new("append", |graph, size| {
        let cache =
            graph.noisy_cache(graph.dtype, [1, 4, 64 * size, 64], Span::single(0), Span::new(0, 64 * size));
        let tokens = graph.noisy_tokens(cache, 4, 64, false);
        graph.append(tokens);
    })
}

impl Op for Append {
    fn cost(&self, _: &Node) -> Cost {
        Cost::Unrated
    }

    fn specialise(&self, node: &Node, shader: Shader) -> Shader {
        self.0.specialise(node, shader)
    }

    fn uniform(&self, node: &Node, piece: &Region, _: Step) -> Vec<u32> {
        let (heads, first_kv_head) =
            (node.heads_uniform(piece, Loop::Group), piece[Loop::KvHead].start as u32);
        [&heads[..], &[first_kv_head], &self.0.uniform(piece[Loop::Row].start)].concat()
    }

    fn reference(&self, node: &Node, region: &Region, _: Step, inputs: &Inputs) -> Vec<Vec<Expected>> {
        let turned = |name| {
            let rows = (region[Loop::Row].start..).zip(inputs[name].rows());
            rows.flat_map(|(token, head)| reference::turned(self.0, token, name, head, inputs)).collect()
        };
        if node.find("keys").is_none() {
            return vec![turned("q")];
        }
        let [keys, values] = reference::cached(self.0, turned("k"), node, inputs);
        vec![turned("q"), keys, values]
    }
}
