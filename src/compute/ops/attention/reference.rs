use std::f64::consts::LOG2_E;

use super::FusedAttention;
use crate::compute::reference::{Expected, Inputs, Matrix, Total, max_and_sum};
use crate::compute::tensor::{Loop, Region, Span};

/// `NO_SCORE` in shaders/attention/common.wgsl.
const NO_SCORE: f32 = -5e29;
/// shaders/attention/cooperative.wgsl multiplies its weights by at least this before it rounds them.
const LIFT: f64 = 128.0;

pub fn capped(options: FusedAttention, score: f64) -> f64 {
    options.cap.map(f64::from).map_or(score, |cap| cap * (score / cap).tanh())
}

/// The relative error of a weight whose dot product is exact. A capped score is a difference of numbers near the cap.
pub fn least_weight_error(options: FusedAttention) -> f64 {
    2e-5 + 1e-6 * f64::from(options.cap.unwrap_or(0.0))
}

/// The output, and for each query its largest score in base 2 and the sum of its softmax's numerators.
pub fn attention(
    options: FusedAttention,
    region: &Region,
    q: &Matrix,
    inputs: &Inputs,
) -> [Vec<Expected>; 2] {
    let (k, v, keys, scale) = (&inputs["k"], &inputs["v"], region[Loop::Depth], f64::from(options.scale));
    let unpadded = inputs.get("key_lengths").map_or(keys, |lengths| keys.up_to(lengths.at(0, 0) as u64));
    let (mut out, mut stats) = (Vec::new(), Vec::new());
    for (number, query) in (region[Loop::Row].start..).zip(q.rows()) {
        let visible = options.mask.keys().reach(Span::single(number), unpadded);
        let visible = (visible.start - keys.start) as usize..(visible.end - keys.start) as usize;
        let products: Vec<Total> = visible.clone().map(|key| Total::dot(query, k.row(key))).collect();
        let scores: Vec<f64> =
            products.iter().map(|product| capped(options, scale * product.value)).collect();
        let (row_max, sum) = max_and_sum(&scores);

        // An absolute error in a score is a relative error in its weight.
        let weight_error = least_weight_error(options)
            + 2e-6 * scale * products.iter().map(|p| p.magnitude).fold(0.0, f64::max);
        let factor = |numerator: f64| {
            let weight = Expected { value: numerator, tolerance: weight_error * numerator };
            weight.as_factor(inputs.factor_dtype, LIFT).times(sum.recip())
        };
        let weights: Vec<Expected> = scores.iter().map(|score| factor((score - row_max).exp())).collect();
        out.extend((0..options.value_len.map_or(v.cols, |len| len as usize)).map(|col| {
            let terms = visible.clone().zip(&weights).map(|(key, weight)| weight.times(v.at(key, col)));
            terms.fold(Expected::exact(0.0), |sum, term| sum + term)
        }));
        stats.push(Expected { value: (row_max * LOG2_E).max(NO_SCORE.into()), tolerance: weight_error });
        stats.push(Expected { value: sum, tolerance: 2.0 * weight_error * sum });
    }
    [out, stats]
}
