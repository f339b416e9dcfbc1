//! A step's new tokens and their layer's cache, as the ops of serving take them.

use crate::compute::graph::{Dim, Graph, Node, Operand};
use crate::compute::kernels::Shader;
use crate::compute::ops::heads::Rotary;
use crate::compute::ops::norm::Norm;
use crate::compute::tensor::{Dtype, Loop, Span, TensorId};

/// Some rows of a layer's cache.
#[derive(Clone, Copy)]
pub struct CacheRows {
    /// The keys and the values, each `[sequences, kv_heads, 1, capacity, head]`. Position `p` is in row `p % capacity`.
    pub tensors: [TensorId; 2],
    pub sequences: Span,
    pub positions: Span,
}

impl CacheRows {
    /// The operands of a node whose loop `axis` walks the positions.
    pub fn operands(self, graph: &Graph, names: [&'static str; 2], axis: Loop) -> [Operand; 2] {
        let sequences = Dim::ring(Loop::Batch, self.sequences);
        let dims = [sequences, Dim::KV_HEAD, Dim::Whole, Dim::ring(axis, self.positions), Dim::COL];
        [0, 1].map(|at| graph.operand(names[at], self.tensors[at], &dims))
    }
}

/// Tokens that have been through the projections, and are not in the cache yet. A head is a whole number of vec4s.
#[derive(Clone, Copy)]
pub struct NewTokens {
    /// The rows that they are to have.
    pub cache: CacheRows,
    /// For the queries, the keys and the values: a tensor of `[batch, tokens, width]`, and their first column in it.
    pub projected: [(TensorId, u64); 3],
    /// The query heads of each KV head.
    pub group: u64,
    pub rotary: Option<Rotary>,
    /// A norm of each head, with its weights for the queries and for the keys.
    pub norm: Option<(Norm, [TensorId; 2])>,
    /// Whether the values get that norm too, without weights.
    pub norms_values: bool,
    /// Whether another layer has stored the keys and values already, so that there are only queries.
    pub is_stored: bool,
}

impl NewTokens {
    pub fn turning(self) -> Turning {
        let norm = self.norm.map(|(norm, _)| norm);
        Turning {
            first_position: self.cache.positions.start,
            rotary: self.rotary,
            norm,
            norms_values: self.norms_values,
        }
    }

    /// `[batch, kv_heads, group, tokens, head]`
    pub fn shape_by_head(self, graph: &Graph) -> [u64; 5] {
        let (CacheRows { sequences, positions, .. }, keys) = (self.cache, &graph[self.cache.tensors[0]]);
        [sequences.len(), keys.shape[1], self.group, positions.len(), keys.cols()]
    }

    /// `q` and any weight of its norm, for a node whose loop `group` walks the query heads of a KV head.
    pub fn queries(self, graph: &Graph, tokens: Dim, group: Loop) -> impl Iterator<Item = Operand> + use<> {
        let (q, first) = self.projected[0];
        let q = graph.operand("q", q, &[Dim::BATCH, tokens, Dim::Heads { first, group: Some(group) }]);
        [q].into_iter().chain(self.weight(graph, "q_weight", 0))
    }

    /// `k`, `v` and any weight of the keys' norm, for a node whose rows are the tokens.
    pub fn keys_and_values(self, graph: &Graph) -> impl Iterator<Item = Operand> + use<> {
        let both = [("k", self.projected[1]), ("v", self.projected[2])].map(|(name, (tensor, first))| {
            graph.operand(name, tensor, &[Dim::BATCH, Dim::ROW, Dim::Heads { first, group: None }])
        });
        both.into_iter().chain(self.weight(graph, "k_weight", 1))
    }

    fn weight(self, graph: &Graph, name: &'static str, at: usize) -> Option<Operand> {
        self.norm.map(|(_, weights)| graph.operand(name, weights[at], &[Dim::Whole, Dim::COL]))
    }
}

/// What is done to each head before attention.
#[derive(Clone, Copy, Debug)]
pub struct Turning {
    pub first_position: u64,
    pub rotary: Option<Rotary>,
    pub norm: Option<Norm>,
    pub norms_values: bool,
}

impl Turning {
    /// What shaders/append/heads.wgsl needs.
    pub fn specialise(self, node: &Node, shader: Shader) -> Shader {
        let shader = Rotary::specialise(self.rotary, node, shader).with("NORMED", self.norm.is_some());
        shader
            .with("NORMS_VALUES", self.norms_values)
            .with("MOST_CHUNKS", node.space[Loop::Col].len().div_ceil(32).max(8))
    }

    /// The last fields of `Options`, for a piece that starts at this token.
    pub fn uniform(self, token: u64) -> Vec<u32> {
        let (position, norm) = ((self.first_position + token) as u32, self.norm.unwrap_or(Norm::RMS));
        [&[position][..], &Rotary::uniform(self.rotary), &[norm.eps, norm.weight_offset].map(f32::to_bits)]
            .concat()
    }
}

/// For cases and trials.
impl Graph {
    pub fn noisy_cache(
        &mut self,
        dtype: Dtype,
        [count, kv_heads, capacity, head]: [u64; 4],
        sequences: Span,
        positions: Span,
    ) -> CacheRows {
        let tensors = ["keys", "values"].map(|name| {
            let tensor = self.noise(name, &[count, kv_heads, 1, capacity, head]);
            self.stored_as(dtype, tensor)
        });
        CacheRows { tensors, sequences, positions }
    }

    /// The queries, keys and values lie in one tensor. `rotated` values of each head are rotated.
    pub fn noisy_tokens(&mut self, cache: CacheRows, group: u64, rotated: u64, is_normed: bool) -> NewTokens {
        let (kv_heads, head) = (self[cache.tensors[0]].shape[1], self[cache.tensors[0]].cols());
        let x =
            self.noise("qkv", &[cache.sequences.len(), cache.positions.len(), (group + 2) * kv_heads * head]);
        NewTokens {
            cache,
            projected: [0, group, group + 1].map(|before| (x, before * kv_heads * head)),
            group,
            rotary: Rotary::of_width(rotated),
            norms_values: is_normed,
            is_stored: false,
            norm: is_normed
                .then(|| (Norm::RMS, ["q_weight", "k_weight"].map(|name| self.noise(name, &[1, head])))),
        }
    }
}
