use std::f64::consts::LOG2_E;

use crate::compute::reference::{Expected, Inputs, Total};

/// The outputs of one head. A token's runs are the rows of `x` from its own on.
pub fn combine(runs: usize, head: u64, tokens: u64, inputs: &Inputs) -> Vec<Expected> {
    let (x, stats) = (&inputs["x"], &inputs["stats"]);
    let sink = inputs.get("sinks").map_or(f64::NEG_INFINITY, |sinks| LOG2_E * sinks.at(0, head as usize));
    let token = |first: usize| {
        let rows = first..first + runs;
        let row_max = rows.clone().map(|row| stats.at(row, 0)).fold(sink, f64::max);
        let share = move |row| stats.at(row, 1).abs() * (stats.at(row, 0) - row_max).exp2();
        let sum = (rows.clone().map(share).sum::<f64>() + (sink - row_max).exp2()).max(1e-30);
        (0..x.cols).map(move |col| {
            let total = Total::of(rows.clone().map(|row| share(row) * x.at(row, col) / sum)).expected();
            // The exponentials are of scores that are only as good as f32.
            Expected { tolerance: 1e-30 + total.tolerance * (2.0 + row_max.abs() / 16.0), ..total }
        })
    };
    (0..tokens as usize).flat_map(token).collect()
}
