//! `append` and `combine` for one new token of each sequence, as one dispatch after `attention_decode`. That op left out
//! the token's own key and value. This one stores them in the cache, and merges them with the runs of earlier keys.

mod reference;

use std::sync::LazyLock;

use super::append::{NewTokens, Turning};
use super::attention::{FusedAttention, trial_head};
use super::attention_decode::Runs;
use super::combine::Ending;
use crate::compute::graph::{
    Case, ColumnUse, Cost, Definition, Dim, Graph, Node, Op, Reduction, Step, TuningClass,
};
use crate::compute::kernels::{Need, Shader, Tile, Variant};
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::{Contents, Dtype, Loop, Region, Span, TensorId};

pub static DEFINITION: Definition = Definition {
    folder: "append_combine",
    columns: ColumnUse::Coupled,
    tuning_class: class,
    variants: LazyLock::new(|| {
        vec![variant(256), variant(32).needing([Need::Software, Need::ColsUpTo(128)])]
    }),
    cases: &[
        Case::in_every_dtype("a token's runs and sink", |graph| case(graph, graph.dtype, 20, 77, true)),
        Case::in_f32("a token into a q8_0 cache", |graph| case(graph, Dtype::Q8_0, 96, 3, false)),
        Case::in_f32("a first token, into a q4_0 cache", |graph| case(graph, Dtype::Q4_0, 256, 0, false)),
    ],
};

fn variant(lanes: u32) -> Variant {
    Variant::new(format!("append-combine-{lanes}"), "lines", lanes, Tile::Rows(1))
}

fn case(graph: &mut Graph, dtype: Dtype, head: u64, runs: u64, has_sinks: bool) {
    let cache = graph.noisy_cache(dtype, [3, 2, 45, head], Span::new(1, 3), Span::single(88));
    let token = graph.noisy_tokens(cache, 3, if has_sinks { head - 6 } else { head }, !has_sinks);
    let (runs, cap) = (noisy_runs(graph, token, runs), has_sinks.then_some(1.5));
    let sinks = has_sinks.then(|| graph.input("sinks", &[1, 6], Contents::Random(2.0)));
    let gate = (runs.count == 3).then_some((token.projected[0].0, 8));
    graph.append_combine(
        FusedAttention { cap, ..FusedAttention::TRIAL },
        token,
        runs,
        Ending { sinks, gate },
    );
}

fn noisy_runs(graph: &mut Graph, token: NewTokens, count: u64) -> Runs {
    let shape = token.shape_by_head(graph);
    let [rows, queries] = [(count + 1, shape[4] + 2), (1, shape[4])].map(|(rows, cols)| {
        let input = graph.noise("input", &[&shape[..3], &[rows, cols]].concat());
        graph.uncut(2, input);
        graph.in_f32(input)
    });
    Runs { rows, count, queries }
}

fn class(node: &Node) -> TuningClass {
    let head = trial_head(node);
    TuningClass::new(format!("append_combine {head}"), move |graph, size| {
        let cache = graph.noisy_cache(graph.dtype, [size, 8, 1, head], Span::new(0, size), Span::single(9));
        let token = graph.noisy_tokens(cache, 4, head, false);
        let runs = noisy_runs(graph, token, 4);
        graph.append_combine(FusedAttention::TRIAL, token, runs, Ending::default());
    })
}

#[derive(Debug)]
struct AppendCombine {
    attention: FusedAttention,
    turning: Turning,
    runs: u64,
}

impl Graph {
    /// Gives `[batch, 1, width]`.
    pub fn append_combine(
        &mut self,
        attention: FusedAttention,
        token: NewTokens,
        runs: Runs,
        ending: Ending,
    ) -> TensorId {
        let mut operands = self.operands_to_merge(&token.shape_by_head(self), Loop::Group, ending);
        let [keys, values] = token.cache.operands(self, ["keys", "values"], Loop::Row);
        operands.splice(1..1, [keys.intermediate(), values.written()]);
        operands.push(self.matrices("runs", runs.rows, [Dim::Whole; 2]));
        operands.push(self.matrices("queries", runs.queries, [Dim::ROW, Dim::COL]));
        operands.extend(token.keys_and_values(self));
        let op = AppendCombine { attention, turning: token.turning(), runs: runs.count };
        self.push(&DEFINITION, op, Reduction::Dense, operands).result()
    }
}

impl Op for AppendCombine {
    fn cost(&self, _: &Node) -> Cost {
        Cost::Unrated
    }

    fn specialise(&self, node: &Node, shader: Shader) -> Shader {
        self.turning.specialise(node, shader).with("CAPPED", self.attention.cap.is_some())
    }

    fn uniform(&self, node: &Node, piece: &Region, _: Step) -> Vec<u32> {
        let (scale, cap) = (self.attention.scale.to_bits(), self.attention.shader_cap().to_bits());
        let own = [piece[Loop::KvHead].start as u32, self.runs as u32, scale, cap];
        [&node.heads_uniform(piece, Loop::Group)[..], &own, &self.turning.uniform(0)].concat()
    }

    fn reference(&self, node: &Node, region: &Region, _: Step, inputs: &Inputs) -> Vec<Vec<Expected>> {
        reference::append_combine(self, node, region, inputs).into()
    }
}
