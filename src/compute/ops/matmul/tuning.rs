//! The shapes of matmul that are tuned apart.

use super::{Factors, Matmul};
use crate::compute::graph::{Dim, Graph, Node, TuningClass};
use crate::compute::ops::{TRIAL_SHORTFALL, trial_rows, trial_widening};

/// A matmul with at most this many rows has too few tiles to fill a GPU.
const SKINNY_ROWS: u64 = 16;
/// A matmul with at most this many columns cannot fill a wide tile.
const NARROW_COLS: u64 = 128;
/// A matmul with at most this depth spends much of its time storing.
const SHALLOW_DEPTH: u64 = 128;
/// With at most this many outputs, the largest tiles would leave most of a large card idle.
const SMALL_OUTPUTS: u64 = 1 << 21;
/// Past this size, a trial of such a matmul does not grow taller, but has more of them.
const TALLEST_SMALL: u64 = 4;

#[derive(Clone, Copy, Debug)]
enum Proportions {
    Wide,
    /// Few outputs, like a layer on one sequence. A weight's gradient is not among these, as its reduction is split.
    Small,
    /// A short reduction into a large output, like attention's scores.
    Shallow,
    /// Few columns, like attention's weighted values.
    Narrow,
    /// Few rows, like a layer on a few tokens.
    Skinny,
}

pub fn class(node: &Node) -> TuningClass {
    let transposed_a = node.operands[1].dims.ends_with(&[Dim::ROW]);
    let transposed_b = node.operands[2].dims.ends_with(&[Dim::DEPTH]);
    let proportions = match node.space.inner_lengths() {
        [rows, _, depth] if rows <= SKINNY_ROWS && depth > SHALLOW_DEPTH => Proportions::Skinny,
        [_, ..=NARROW_COLS, _] => Proportions::Narrow,
        [_, _, ..=SHALLOW_DEPTH] => Proportions::Shallow,
        [rows, cols, _]
            if !transposed_a
                && rows.saturating_mul(cols).saturating_mul(node.space.outer_len()) <= SMALL_OUTPUTS =>
        {
            Proportions::Small
        }
        _ => Proportions::Wide,
    };
    let trial = move |graph: &mut Graph, size: u64| {
        let [rows, cols, depth] = match proportions {
            // A weight's gradient has the size of the weight, and sums over all the tokens.
            Proportions::Wide if transposed_a => [768, 768, trial_rows(2 * size)],
            Proportions::Wide => {
                let (widening, size) = trial_widening(size);
                [trial_rows(size), 1024 * widening, 768 * widening]
            }
            Proportions::Small => [trial_rows(size.min(TALLEST_SMALL)), 1024, 768],
            Proportions::Shallow => [trial_rows(size), 1024, 64],
            Proportions::Narrow => [trial_rows(size), 64, 1024],
            Proportions::Skinny => [8 - TRIAL_SHORTFALL, 256 * size, 2048],
        };
        let a = graph.noise("a", &if transposed_a { [depth, rows] } else { [rows, depth] });
        let b = graph.noise("b", &if transposed_b { [cols, depth] } else { [depth, cols] });
        // The default workloads have a bias here, so they go on to use the winner's pipeline.
        let is_layer = matches!(proportions, Proportions::Wide | Proportions::Small | Proportions::Skinny);
        let bias = (is_layer && !transposed_a && !transposed_b).then(|| graph.noise("bias", &[1, cols]));
        let matmul = Matmul { transposed_a, transposed_b, ..Matmul::PLAIN };
        let repeats =
            if matches!(proportions, Proportions::Small) { size.div_ceil(TALLEST_SMALL) } else { 1 };
        for _ in 0..repeats {
            graph.matmul("output", matmul, Factors { bias, ..Factors::of(a, b) });
        }
    };
    let group = format!("matmul {proportions:?}");
    TuningClass {
        name: format!("{group} {transposed_a} {transposed_b}"),
        group,
        widest_tile: None,
        trial: Box::new(trial),
    }
}
