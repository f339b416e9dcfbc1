use std::f64::consts::LOG2_E;

use crate::compute::ops::activation::{Function, activate};
use crate::compute::reference::{Expected, Inputs, Total};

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

/// Multiplies by the sigmoids of the gate, if there is one.
pub fn gated(mut out: Vec<Expected>, inputs: &Inputs) -> Vec<Expected> {
    for (out, &gate) in out.iter_mut().zip(inputs.values("gate")) {
        *out = *out * activate(Function::Sigmoid, Expected::exact(gate.into()));
    }
    out
}

/// Attention over all the parts and any sink, for one query head.
pub fn merged(head: u64, inputs: &Inputs, parts: &[Part]) -> Vec<Expected> {
    let sink = inputs.get("sinks").map_or(f64::NEG_INFINITY, |sinks| LOG2_E * sinks.at(0, head as usize));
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
