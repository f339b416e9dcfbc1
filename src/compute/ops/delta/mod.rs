//! The gated delta rule, as in Qwen3.5's DeltaNet. Each head has a matrix in place of a cache. A token lets that decay, corrects
//! what it answers to the token's key, and then asks it with the query.
//!
//! The loops are sequences, key heads, the value heads that share one, a value's length, a key's length, and the tokens.
//! So each row of a state goes through the tokens by itself.

mod reference;

use std::sync::LazyLock;

use super::attention::trial_head;
use super::{TRIAL_SHORTFALL, UNIT_NOISE};
use crate::compute::graph::{
    Case, ColumnUse, Cost, Definition, Dim, Extent, Graph, Node, Op, Reduction, Step, TuningClass,
};
use crate::compute::kernels::{Need, Shader, Tile, Tried, Variant};
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::{Lifetime, Loop, Region, Role, Span, TensorId};

/// A few lanes keep four rows of a state in their registers.
pub const MAX_KEY_LEN: u64 = 256;

pub static DEFINITION: Definition = Definition {
    folder: "delta",
    columns: ColumnUse::Coupled,
    tuning_class: class,
    variants: LazyLock::new(variants),
    cases: &[
        Case::in_every_dtype("delta rule", |graph| {
            case(graph, [2, 3, 40, 24], &[(37, true), (19, false), (1, false)])
        }),
        Case::in_f32("delta rule, heads of 128", |graph| case(graph, [1, 2, 128, 128], &[(70, false)])),
    ],
};

fn variants() -> Vec<Variant> {
    let step = |lanes: u32, shares: u32| {
        let tile = Tile::Rows(4 * lanes / shares);
        Variant::new(format!("delta-step-{shares}"), "step", lanes, tile).with("SHARES", shares)
    };
    let plain = Variant::new("delta-plain", "plain", 32, Tile::Rows(128)).tried(Tried::Nowhere);
    vec![
        step(128, 16),
        step(64, 8).tried(Tried::OnGpus),
        Variant::new("delta-chunks-16", "chunks", 128, Tile::Rows(16))
            .needing([Need::WorkgroupMemory { bytes: 7552, per_col: 192 }])
            .tried(Tried::OnGpus),
        step(8, 1).needing([Need::Software]),
        // It loops over the key twice for each token, so fewer tokens reach llvmpipe's limit on loops.
        Variant { llvmpipe_depth: 256, ..plain },
    ]
}

/// The steps follow each other on one state. Each has its tokens, and whether it is fresh.
fn case(graph: &mut Graph, heads: [u64; 4], steps: &[(u64, bool)]) {
    let state = graph.state("state", &[&[3][..], &heads].concat());
    for &(tokens, is_fresh) in steps {
        on_noise(graph, tokens, Recurrence { state, sequences: Span::new(1, 3), is_fresh });
    }
}

fn on_noise(graph: &mut Graph, tokens: u64, earlier: Recurrence) {
    let [key_heads, group, value_len, key_len] = [1, 2, 3, 4].map(|at| graph[earlier.state].shape[at]);
    let widths = [key_heads * (2 * key_len + group * value_len), 2 * key_heads * group];
    let [qkv, gates] = widths.map(|cols| graph.noise("x", &[earlier.sequences.len(), tokens, cols]));
    let decay = ["log_rate", "step_bias"].map(|name| graph.noise(name, &[1, key_heads * group]));
    graph.delta(qkv, gates, decay, earlier);
}

fn class(node: &Node) -> TuningClass {
    let (head, is_one) = (trial_head(node), node.space[Loop::Depth].len() == 1);
    TuningClass::new(format!("delta {head} {is_one}"), move |graph, size| {
        let (key_heads, tokens) = if is_one { (16 * size, 1) } else { (size, 256 - TRIAL_SHORTFALL) };
        let state = graph.state("state", &[1, key_heads, 2, head, head]);
        on_noise(graph, tokens, Recurrence { state, sequences: Span::single(0), is_fresh: false });
    })
}

/// What some sequences remember of their earlier tokens.
#[derive(Clone, Copy)]
pub struct Recurrence {
    pub state: TensorId,
    pub sequences: Span,
    /// Whether they have no earlier tokens, so that the state counts as zero.
    pub is_fresh: bool,
}

#[derive(Debug)]
struct Delta {
    is_fresh: bool,
}

impl Graph {
    /// A tensor that lasts from step to step, and does not grow with the context.
    pub fn state(&mut self, name: &str, shape: &[u64]) -> TensorId {
        let state = self.add(name, shape, Role::KvCache, Lifetime::Always, UNIT_NOISE);
        self.uncut(2, state);
        self.in_f32(state)
    }

    /// The state is `[sequences, key_heads, group, value_len, key_len]`, where both lengths are whole vec4s. `qkv` has each
    /// token's queries, keys and values side by side. `gates` has the logit of each value head's strength, and then each
    /// one's step. `log_rate` and `step_bias` are `[1, value_heads]`. Gives `[batch, tokens, value_heads * value_len]`.
    pub fn delta(
        &mut self,
        qkv: TensorId,
        gates: TensorId,
        [log_rate, step_bias]: [TensorId; 2],
        earlier: Recurrence,
    ) -> TensorId {
        let [key_heads, group, value_len, key_len] = [1, 2, 3, 4].map(|at| self[earlier.state].shape[at]);
        let out =
            self.result("recalled", &[&self[qkv].shape[..2], &[key_heads * group * value_len]].concat());
        let by_token = |name, id, cols| self.operand(name, id, &[Dim::BATCH, Dim::DEPTH, cols]);
        let values = |first| Dim::Part {
            first,
            strides: [group * value_len, value_len],
            extent: Extent::Of(Loop::Row),
        };
        let sequences = Dim::ring(Loop::Batch, earlier.sequences);
        let by_head = [sequences, Dim::KV_HEAD, Dim::By(Loop::Group), Dim::ROW, Dim::COL];
        let operands = vec![
            by_token("out", out, values(0)).written(),
            self.operand("state", earlier.state, &by_head).updated(),
            by_token("q", qkv, Dim::part(Loop::Col, 0, key_len)),
            by_token("k", qkv, Dim::part(Loop::Col, key_heads * key_len, key_len)),
            by_token("v", qkv, values(2 * key_heads * key_len)),
            by_token("gates", gates, Dim::Whole),
            self.operand("log_rate", log_rate, &[Dim::Whole; 2]),
            self.operand("step_bias", step_bias, &[Dim::Whole; 2]),
        ];
        self.push(&DEFINITION, Delta { is_fresh: earlier.is_fresh }, Reduction::Dense, operands);
        out
    }
}

impl Op for Delta {
    /// Each value of a state is in two dot products and one update.
    fn cost(&self, node: &Node) -> Cost {
        let lengths = Loop::ALL.map(|axis| u128::from(node.space[axis].len()));
        Cost::Flops { per_step: 6, useful: lengths.into_iter().fold(6, u128::saturating_mul) }
    }

    fn specialise(&self, node: &Node, shader: Shader) -> Shader {
        shader.with("HEAD4", node.space[Loop::Col].len() / 4)
    }

    fn uniform(&self, node: &Node, piece: &Region, _: Step) -> Vec<u32> {
        let [first_head, group_size] = node.heads_uniform(piece, Loop::Group);
        let heads = node.heads(&node.space, Loop::Group).len() as u32;
        vec![first_head, group_size, heads, u32::from(self.is_fresh && node.begins(piece))]
    }

    fn reference(&self, node: &Node, region: &Region, _: Step, inputs: &Inputs) -> Vec<Vec<Expected>> {
        reference::delta(self.is_fresh, node.heads(region, Loop::Group).start as usize, inputs).into()
    }
}
