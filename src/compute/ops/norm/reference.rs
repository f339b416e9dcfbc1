use super::Norm;
use crate::compute::ops::activation::{Function, activate};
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

/// One row with its weights, or as it is if there is no norm.
pub fn weighted(norm: Option<Norm>, row: &[f32], weights: &[f32]) -> Vec<Expected> {
    let Some(norm) = norm else { return Expected::all_exact(row) };
    let gained = |(x, &weight): (f64, &f32)| normalised(x).times((weight + norm.weight_offset).into());
    normalise(norm, row).0.into_iter().zip(weights).map(gained).collect()
}

pub fn norm(norm: Norm, inputs: &Inputs) -> Vec<Expected> {
    let element = |(col, value)| {
        let scaled = normalised(value).times(inputs["weight"].at(0, col) + f64::from(norm.weight_offset));
        scaled.plus(inputs.get("bias").map_or(0.0, |bias| bias.at(0, col)))
    };
    let normed =
        inputs["x"].rows().flat_map(|row| normalise(norm, row).0.into_iter().enumerate().map(element));
    let ending = |(at, normed): (usize, Expected)| {
        let input = |name| inputs.values(name).get(at).map(|&value| f64::from(value));
        let gated =
            input("gate").map_or(normed, |gate| normed * activate(Function::Silu, Expected::exact(gate)));
        gated
            .plus(input("residual").unwrap_or(0.0))
            .times(inputs.get("scalar").map_or(1.0, |all| all.at(0, 0)))
    };
    normed.enumerate().map(ending).collect()
}
