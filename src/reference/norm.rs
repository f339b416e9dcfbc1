use super::{Expected, Matrix, Sum};
use crate::graph::Norm;

/// A row less its mean and over its deviation, and one over that deviation.
fn normalise(norm: Norm, row: &[f32]) -> (Vec<f64>, f64) {
    let count = row.len() as f64;
    let mean = if norm.centered { row.iter().map(|&x| f64::from(x)).sum::<f64>() / count } else { 0.0 };
    let variance = row.iter().map(|&x| (f64::from(x) - mean).powi(2)).sum::<f64>() / count;
    let inverse = (variance + f64::from(norm.eps)).sqrt().recip();
    (row.iter().map(|&x| (f64::from(x) - mean) * inverse).collect(), inverse)
}

fn normalised(value: f64) -> Expected {
    Expected { value, tolerance: 1e-5 * (1.0 + value.abs()) }
}

pub fn norm(norm: Norm, inputs: &[Matrix]) -> Vec<Expected> {
    let element = |(col, value)| {
        let scaled = normalised(value).times(inputs[1].at(0, col) + f64::from(norm.weight_offset));
        scaled.plus(inputs.get(2).map_or(0.0, |bias| bias.at(0, col)))
    };
    inputs[0].rows().flat_map(|row| normalise(norm, row).0.into_iter().enumerate().map(element)).collect()
}

pub fn norm_backward(norm: Norm, inputs: &[Matrix]) -> [Vec<Expected>; 2] {
    let (mut d_x, mut weight_terms) = (Vec::new(), Vec::new());
    for (d_out, x) in inputs[0].rows().zip(inputs[1].rows()) {
        let ((n, inverse), count) = (normalise(norm, x), x.len() as f64);
        let gain = |col| inputs[2].at(0, col) + f64::from(norm.weight_offset);
        let g: Vec<f64> = d_out.iter().enumerate().map(|(col, &d)| f64::from(d) * gain(col)).collect();
        let (sum, along) = (Sum::of(g.iter().copied()), Sum::of(g.iter().zip(&n).map(|(g, n)| g * n)));
        let mean = if norm.centered { sum.value / count } else { 0.0 };
        for col in 0..x.len() {
            let size = g[col].abs() + (1.0 + n[col].abs()) * (sum.magnitude + along.magnitude) / count;
            let value = g[col] - mean - n[col] * along.value / count;
            d_x.push(Expected { value, tolerance: 2e-5 * size }.times(inverse));
            weight_terms.push(normalised(n[col]).times(d_out[col].into()));
        }
    }
    [d_x, weight_terms]
}
