//! The linear modules that are tuned apart: by their types, and by how many tokens share each weight.

use super::variants::{FEW_ROWS, SHORT_CHUNK};
use super::{FEWEST_WORKGROUPS, Terms, has_up};
use crate::compute::graph::{Graph, Node, Routing, TuningClass};
use crate::compute::ops::{TRIAL_SHORTFALL, trial_rows, trial_widening};
use crate::compute::tensor::Contents;

/// The depths at which a module is tried for one token. A shallow row of weights has too few chunks for a large team
/// of lanes. Each stands for all that are up to a third deeper.
const DEPTHS: [u64; 4] = [256, 768, 2048, DEEPEST];
const DEEPEST: u64 = 4096;
/// The width of the keys or the values in most large models.
const NARROW_COLS: u64 = 1024;
/// The kernels that read the weights for several tokens at once take this many.
const HANDFUL: u64 = 4;
/// In decoding, how a kernel starts and ends counts as much as its loop. So past this size, a trial does not grow wider
/// than real modules, but has more of them.
const WIDEST_SIZE: u64 = 16;

#[derive(Clone, Copy, Debug)]
enum Tokens {
    /// One token, and the depth of the trial.
    One(u64),
    /// One token in a module like the values of a large model, whose columns are too few for wide tiles.
    OneNarrow,
    /// Up to this many.
    Few(u64),
    /// Each expert has whole blocks of this many.
    InBlocks(u64),
    ShortChunk,
    Many,
}

pub fn class(node: &Node) -> TuningClass {
    let ([_, cols, depth], is_routed) = (node.space.inner_lengths(), node.routing().is_some());
    let is_narrow = (NARROW_COLS / 4..=NARROW_COLS * 3 / 2).contains(&cols) && depth >= DEEPEST;
    let tokens = match node.rows_per_weight() {
        1 if !is_routed && is_narrow => Tokens::OneNarrow,
        1 => Tokens::One(DEPTHS.into_iter().find(|&tried| depth <= tried + tried / 3).unwrap_or(DEEPEST)),
        rows if is_routed => Tokens::InBlocks(rows),
        rows if rows <= FEW_ROWS => Tokens::Few(rows.next_power_of_two().max(HANDFUL)),
        rows if rows <= SHORT_CHUNK => Tokens::ShortChunk,
        _ => Tokens::Many,
    };
    let [x_dtype, weight_dtype] = [1, 2].map(|at| node.operands[at].dtype);
    // A second matrix doubles the rows that a lane reads at once, which favours other kernels.
    let has_up = has_up(node);
    let trial = move |graph: &mut Graph, size: u64| {
        let (width, modules) = (trial_rows(size.min(WIDEST_SIZE)), size.div_ceil(WIDEST_SIZE));
        let ([rows, cols, depth], modules) = match tokens {
            Tokens::One(depth) => ([1, width, depth], modules),
            Tokens::OneNarrow => ([1, NARROW_COLS - TRIAL_SHORTFALL, DEEPEST], size),
            Tokens::Few(most) => ([most, width, 2048], modules),
            Tokens::InBlocks(block) => ([block * size, 1024, 768], 1),
            Tokens::ShortChunk => ([SHORT_CHUNK / 2, width, 2048], modules),
            Tokens::Many => {
                let (widening, size) = trial_widening(size);
                ([trial_rows(size), 1024 * widening, 768 * widening], 1)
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
        for _ in 0..modules {
            let mut weight = || {
                let weight =
                    graph.weight("weight", &[1, cols, depth][usize::from(experts.is_none())..], depth);
                graph.stored_as(weight_dtype, weight)
            };
            let terms = Terms { experts, up: has_up.then(&mut weight), ..Terms::of(x, weight()) };
            graph.linear("output", terms);
        }
    };
    let group = format!("linear {tokens:?} {}", weight_dtype.is_quantised());
    let widest_tile = matches!(tokens, Tokens::OneNarrow).then_some(NARROW_COLS / FEWEST_WORKGROUPS);
    TuningClass {
        name: format!("{group} {x_dtype} {weight_dtype} {has_up}"),
        group,
        widest_tile,
        trial: Box::new(trial),
    }
}
