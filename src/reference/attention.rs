use std::f64::consts::LOG2_E;

use super::softmax::top_and_sum;
use super::{Expected, Mask, Matrix, Sum};

/// The output, and for each query its largest score in base 2 and its softmax's sum.
pub fn attention(scale: f64, inputs: &[Matrix], mask: Mask) -> [Vec<Expected>; 2] {
    let (q, k, v) = (&inputs[0], &inputs[1], &inputs[2]);
    let (mut out, mut stats) = (Vec::new(), Vec::new());
    for (row, query) in q.rows().enumerate() {
        let score =
            |key: &[f32]| Sum::of(query.iter().zip(key).map(|(&q, &k)| scale * f64::from(q) * f64::from(k)));
        let sums: Vec<Sum> = k.rows().take(mask.visible(row)).map(score).collect();
        let scores: Vec<f64> = sums.iter().map(|sum| sum.value).collect();
        let (top, sum) = top_and_sum(&scores);
        let weights: Vec<f64> = scores.iter().map(|score| (score - top).exp() / sum).collect();

        // An absolute error in a score is a relative error in its weight.
        let weight_error = 2e-5 + 2e-6 * sums.iter().map(|sum| sum.magnitude).fold(0.0, f64::max);
        out.extend((0..v.cols).map(|col| {
            let mixed = Sum::of(weights.iter().enumerate().map(|(key, weight)| weight * v.at(key, col)));
            Expected { value: mixed.value, tolerance: weight_error * mixed.magnitude }
        }));
        stats.push(Expected { value: top * LOG2_E, tolerance: weight_error });
        stats.push(Expected { value: sum, tolerance: 2.0 * weight_error * sum });
    }
    [out, stats]
}
