use crate::compute::ops::activation::sigmoid;
use crate::compute::reference::{Expected, Inputs};

/// What one token's arithmetic in f32 may add to the error of a row of the state, as a share of the row's length.
const STEP_ERROR: f64 = 2e-6;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn widened(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&value| value.into()).collect()
}

fn unit(vector: &[f32]) -> Vec<f64> {
    let vector = widened(vector);
    let length = (dot(&vector, &vector) + 1e-6).sqrt();
    vector.iter().map(|value| value / length).collect()
}

/// The output for each token, and the state after the last, for some rows of one value head.
///
/// A key has unit length, so no token makes an earlier error larger. Errors only decay with the state.
pub fn delta(is_fresh: bool, head: usize, inputs: &Inputs) -> [Vec<Expected>; 2] {
    let (heads, scale) = (inputs["log_rate"].cols, (inputs["k"].cols as f64).sqrt().recip());
    let start = |row: &[f32]| (if is_fresh { vec![0.0; row.len()] } else { widened(row) }, 0.0);
    let (mut rows, mut out) = (Vec::from_iter(inputs["state"].rows().map(start)), Vec::new());
    let rate = inputs["log_rate"].at(0, head).exp();
    for (token, values) in inputs["v"].rows().enumerate() {
        let [query, key] = ["q", "k"].map(|name| unit(inputs[name].row(token)));
        let step = inputs["gates"].at(token, heads + head) + inputs["step_bias"].at(0, head);
        let log_decay = -rate * (step.max(0.0) + (-step.abs()).exp().ln_1p());
        let (decay, strength) = (log_decay.exp(), sigmoid(inputs["gates"].at(token, head)));
        for ((row, error), value) in rows.iter_mut().zip(widened(values)) {
            let of_decay = decay * dot(row, row).sqrt() * (1.0 + rate - log_decay);
            *error = decay * *error + STEP_ERROR * (of_decay + value.abs());
            let correction = strength * (value - decay * dot(row, &key));
            row.iter_mut().zip(&key).for_each(|(held, key)| *held = decay * *held + correction * key);
            out.push(Expected { value: dot(row, &query), tolerance: *error }.times(scale));
        }
    }
    let state = rows
        .iter()
        .flat_map(|(row, tolerance)| row.iter().map(|&value| Expected { value, tolerance: *tolerance }));
    [out, state.collect()]
}
