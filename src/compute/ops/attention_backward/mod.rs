//! The gradients of fused attention. Those of the queries and those of the keys and values are two nodes, so
//! that each row has one writer.

mod reference;

use std::sync::LazyLock;

use super::attention::cases::{CAPPED, MASKED, PLAIN, USUAL, WIDE, WINDOWED};
use super::attention::variants::{cooperative, lean, resident, tiled};
use super::attention::{FusedAttention, Qkv, trial_head, trial_inputs};
use crate::compute::graph::{
    Case, ColumnUse, Cost, Definition, Dim, Graph, Node, Op, Reduction, Step, TuningClass,
};
use crate::compute::kernels::{Need, Shader, Tile, Variant};
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::{Band, Loop, Region, TensorId};

pub static DEFINITION: Definition = Definition {
    folder: "attention_backward",
    columns: ColumnUse::Coupled,
    tuning_class: class,
    variants: LazyLock::new(variants),
    cases: &[
        Case::in_every_dtype("masked", |graph| MASKED.train(graph)),
        Case::in_f32("plain", |graph| PLAIN.train(graph)),
        Case::in_every_dtype("sliding window", |graph| WINDOWED.train(graph)),
        Case::in_every_dtype("head of 128", |graph| USUAL.train(graph)),
        Case::in_every_dtype("capped scores", |graph| CAPPED.train(graph)),
        Case::in_f32("wide head", |graph| WIDE.train(graph)),
    ],
};

fn variants() -> Vec<Variant> {
    let op = "attention-backward";
    let shuffled = Variant::new(
        "attention-backward-shuffled-8x4",
        "shuffled",
        8,
        Tile::RowsPerLane { most: 4, cols: 64 },
    );
    let mut variants = vec![
        tiled(op, Tile::Rows(32), 32),
        tiled(op, Tile::FewerRowsPast { rows: 64, cols: 128 }, 64),
        resident(op, 32, 2),
        lean(op, Tile::FewerRowsPast { rows: 32, cols: 128 }),
        shuffled.needing([Need::Software, Need::OneSubgroup]),
    ];
    variants.extend(cooperative(op, 2));
    variants
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AttentionBackward {
    forward: FusedAttention,
    /// The node's rows are keys and its depth is queries. Otherwise it is the other way round.
    of_keys: bool,
}

impl AttentionBackward {
    fn band(self) -> Band {
        if self.of_keys { self.forward.mask.keys().transposed() } else { self.forward.mask.keys() }
    }

    /// The loops over the queries and over the keys.
    fn axes(self) -> [Loop; 2] {
        if self.of_keys { [Loop::Depth, Loop::Row] } else { [Loop::Row, Loop::Depth] }
    }
}

impl Graph {
    /// Gives `["d_q"]` or `["d_k", "d_v"]`, as `names` says. The latter have a matrix for each query head, and must
    /// still be summed over each group.
    pub(super) fn attention_gradients<const N: usize>(
        &mut self,
        forward: FusedAttention,
        names: [&'static str; N],
        inputs: Qkv,
        d_out: TensorId,
        terms: TensorId,
    ) -> [TensorId; N] {
        let op = AttentionBackward { forward, of_keys: names.contains(&"d_k") };
        let ([query, key], gradients) =
            (op.axes().map(Dim::By), names.map(|name| self.result_like(name, d_out)));
        let output = |(name, id)| self.matrices(name, id, [Dim::ROW, Dim::COL]).accumulated();
        let mut operands: Vec<_> = names.into_iter().zip(gradients).map(output).collect();
        operands.extend(inputs.operands(self, query, key));
        operands.push(self.matrices("d_out", d_out, [query, Dim::COL]));
        operands.push(self.matrices("terms", terms, [query, Dim::Whole]));
        self.push(&DEFINITION, op, Reduction::Banded(op.band()), operands);
        gradients
    }
}

fn class(node: &Node) -> TuningClass {
    let (head, of_keys) = (trial_head(node), node.find("d_k").is_some());
    let trial = move |graph: &mut Graph, size| {
        let inputs = trial_inputs(graph, size, head);
        let shape = graph[inputs.q].shape.clone();
        let (d_out, terms) =
            (graph.noise("d_out", &shape), graph.noise("terms", &[&shape[..4], &[3]].concat()));
        graph.in_f32(terms);
        if of_keys {
            graph.attention_gradients(FusedAttention::TRIAL, ["d_k", "d_v"], inputs, d_out, terms);
        } else {
            graph.attention_gradients(FusedAttention::TRIAL, ["d_q"], inputs, d_out, terms);
        }
    };
    let group = format!("attention_backward {head}");
    TuningClass { name: format!("{} {head}", node.name()), group, widest_tile: None, trial: Box::new(trial) }
}

impl Op for AttentionBackward {
    fn form(&self, _: &Node) -> Option<&'static str> {
        Some(if self.of_keys { "attention_d_kv" } else { "attention_d_q" })
    }

    fn cost(&self, node: &Node) -> Cost {
        // The gradients take four matmuls, which are counted as two for each node. The others are computed again.
        let [queries, keys] = self.axes();
        Cost::Flops {
            per_step: if self.of_keys { 8 } else { 6 },
            useful: self.forward.flops(node, queries, keys),
        }
    }

    fn specialise(&self, node: &Node, shader: Shader) -> Shader {
        self.forward.specialise_head(node, shader).with("KEYS", self.of_keys)
    }

    fn uniform(&self, _: &Node, piece: &Region, _: Step) -> Vec<u32> {
        self.forward.uniform_for(self.band(), piece)
    }

    fn reference(&self, _: &Node, region: &Region, _: Step, inputs: &Inputs) -> Vec<Vec<Expected>> {
        reference::attention_backward(*self, region, inputs)
    }
}
