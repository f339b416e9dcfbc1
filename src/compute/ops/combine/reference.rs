use std::f64::consts::LOG2_E;

use crate::compute::graph::Node;
use crate::compute::reference::{Expected, Inputs, Total};
use crate::compute::tensor::{Loop, Region};

/// Attention over some of the keys.
pub struct Part<'a> {
    pub values: &'a [f32],
    /// The largest score, in base 2.
    pub row_max: f64,
    pub sum: f64,
}

impl<'a> Part<'a> {
    pub fn of((values, stats): (&'a [f32], &[f32])) -> Self {
        Self { values, row_max: stats[0].into(), sum: stats[1].abs().into() }
    }
}

/// Attention over all the parts and any sink, for the region's head.
pub fn merged(node: &Node, region: &Region, inputs: &Inputs, parts: &[Part]) -> Vec<Expected> {
    let head = node.heads(region, Loop::Group).start as usize;
    let sink = inputs.get("sinks").map_or(f64::NEG_INFINITY, |sinks| LOG2_E * sinks.at(0, head));
    let row_max = parts.iter().map(|part| part.row_max).fold(sink, f64::max);
    let share = |part: &Part| part.sum * (part.row_max - row_max).exp2();
    let sum = (parts.iter().map(share).sum::<f64>() + (sink - row_max).exp2()).max(1e-30);
    let element = |col: usize| {
        let total =
            Total::of(parts.iter().map(|part| share(part) * f64::from(part.values[col]) / sum)).expected();
        // The exponentials are of scores that are only as good as f32.
        Expected { tolerance: 1e-30 + total.tolerance * (2.0 + row_max.abs() / 16.0), ..total }
    };
    (0..parts[0].values.len()).map(element).collect()
}
