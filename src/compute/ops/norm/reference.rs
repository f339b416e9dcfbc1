use super::Norm;
use crate::compute::reference::{Expected, Inputs};

/// Subtracts the mean from a row and divides it by its deviation. Also gives one over that deviation.
pub fn normalise(norm: Norm, row: &[f32]) -> (Vec<f64>, f64) {
    let count = row.len() as f64;
    let mean = if norm.centered { row.iter().map(|&x| f64::from(x)).sum::<f64>() / count } else { 0.0 };
    let variance = row.iter().map(|&x| (f64::from(x) - mean).powi(2)).sum::<f64>() / count;
    let inverse = (variance + f64::from(norm.eps)).sqrt().recip();
    (row.iter().map(|&x| (f64::from(x) - mean) * inverse).collect(), inverse)
}

pub fn normalised(value: f64) -> Expected {
    Expected { value, tolerance: 1e-5 * (1.0 + value.abs()) }
}

pub fn norm(norm: Norm, inputs: &Inputs) -> Vec<Expected> {
    let element = |(col, value)| {
        let scaled = normalised(value).times(inputs["weight"].at(0, col) + f64::from(norm.weight_offset));
        scaled.plus(inputs.get("bias").map_or(0.0, |bias| bias.at(0, col)))
    };
    inputs["x"].rows().flat_map(|row| normalise(norm, row).0.into_iter().enumerate().map(element)).collect()
}
