//! The linear modules that are tuned apart: by their types, and by how many tokens share each weight.

use super::Terms;
use super::variants::FEW_ROWS;
use crate::compute::graph::{Graph, Node, Routing, TuningClass};
use crate::compute::ops::{trial_rows, trial_widening};
use crate::compute::tensor::Contents;

/// With at most this many tokens, a tall tile would be half empty.
const SHORT_CHUNK: u64 = 64;
/// With at most this depth, a row of weights has too few chunks for a large team of lanes.
const SHALLOW_DEPTH: u64 = 1024;

#[derive(Clone, Copy, Debug)]
enum Tokens {
    OneShallow,
    One,
    Few,
    /// Each expert has whole blocks of this many.
    InBlocks(u64),
    ShortChunk,
    Many,
}

pub fn class(node: &Node) -> TuningClass {
    let ([rows, _, depth], block) = (node.space.inner_lengths(), node.routing().map(|routing| routing.block));
    let tokens = match block.unwrap_or(rows) {
        1 if depth <= SHALLOW_DEPTH => Tokens::OneShallow,
        1 => Tokens::One,
        rows if block.is_some() => Tokens::InBlocks(rows),
        rows if rows <= FEW_ROWS => Tokens::Few,
        rows if rows <= SHORT_CHUNK => Tokens::ShortChunk,
        _ => Tokens::Many,
    };
    let [x_dtype, weight_dtype] = [1, 2].map(|at| node.operands[at].dtype);
    let trial = move |graph: &mut Graph, size| {
        let [rows, cols, depth] = match tokens {
            Tokens::OneShallow => [1, trial_rows(8 * size), 768],
            Tokens::One => [1, trial_rows(2 * size), 2048],
            Tokens::Few => [FEW_ROWS / 2, trial_rows(size), 2048],
            Tokens::InBlocks(block) => [block * size, 1024, 768],
            Tokens::ShortChunk => [SHORT_CHUNK / 2, trial_rows(2 * size), 768],
            Tokens::Many => {
                let (widening, size) = trial_widening(size);
                [trial_rows(size), 1024 * widening, 768 * widening]
            }
        };
        graph.dtype = x_dtype;
        let experts = if let Tokens::InBlocks(block) = tokens {
            Some((
                graph.integers("experts", rows, Contents::Constant(0.0)),
                Routing { block, useful_rows: rows, active: 1 },
            ))
        } else {
            None
        };
        let x = graph.noise("x", &[rows, depth]);
        let weight = graph.weight("weight", &[1, cols, depth][usize::from(experts.is_none())..], depth);
        graph.stored_as(weight_dtype, weight);
        graph.linear("output", Terms { experts, ..Terms::of(x, weight) });
    };
    let group = format!("linear {tokens:?} {}", weight_dtype.is_quantised());
    TuningClass { name: format!("{group} {x_dtype} {weight_dtype}"), group, trial: Box::new(trial) }
}
