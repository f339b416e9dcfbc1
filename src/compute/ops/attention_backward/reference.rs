use std::f64::consts::LOG2_E;

use super::AttentionBackward;
use crate::compute::ops::attention::reference::{capped, least_weight_error};
use crate::compute::reference::{Expected, Inputs, Total};
use crate::compute::tensor::{Loop, Region, Span};

/// `LIFT` in shaders/attention_backward/cooperative.wgsl.
const LIFT: f64 = 16_384.0;

/// `d_q`, or `d_k` and `d_v`. shaders/attention_backward/common.wgsl has the formulas.
pub fn attention_backward(op: AttentionBackward, region: &Region, inputs: &Inputs) -> Vec<Vec<Expected>> {
    let [q, k, v, d_out, terms] = ["q", "k", "v", "d_out", "terms"].map(|name| &inputs[name]);
    let ([queries, keys], scale) = (op.axes().map(|axis| region[axis]), f64::from(op.forward.scale));
    let unpadded = keys.up_to(inputs["key_lengths"].at(0, 0) as u64);
    let zeros = vec![Expected::exact(0.0); region[Loop::Row].len() as usize * q.cols];
    let mut gradients = vec![zeros; if op.of_keys { 2 } else { 1 }];

    for (query, number) in (queries.start..queries.end).enumerate() {
        let [row_max, inverse_sum, d_out_dot_out] = [0, 1, 2].map(|term| terms.at(query, term));
        let visible = op.forward.mask.keys().reach(Span::single(number), unpadded);
        for key in (visible.start - keys.start) as usize..(visible.end - keys.start) as usize {
            let (score, d_p) =
                (Total::dot(q.row(query), k.row(key)), Total::dot(d_out.row(query), v.row(key)));
            let final_score = capped(op.forward, score.value * scale);
            let p = (final_score * LOG2_E - row_max).min(0.0).exp2() * inverse_sum;
            // An absolute error in a score is a relative error in its weight.
            let p = Expected {
                value: p,
                tolerance: p.abs() * (least_weight_error(op.forward) + 2e-6 * scale * score.magnitude),
            };
            let mut d_score = p.times(d_p.value - d_out_dot_out);
            d_score.tolerance += 2e-6 * p.value.abs() * (d_p.magnitude + d_out_dot_out.abs());
            if let Some(cap) = op.forward.cap {
                // The slope is one less a square, so its error does not shrink with it.
                let slope = 1.0 - (final_score / f64::from(cap)).powi(2);
                d_score = Expected { value: d_score.value * slope, tolerance: 2.0 * d_score.tolerance };
            }

            let (d_score, p) =
                (d_score.as_factor(inputs.factor_dtype, 1.0), p.as_factor(inputs.factor_dtype, LIFT));
            let (row, source) = if op.of_keys { (key, q.row(query)) } else { (query, k.row(key)) };
            let weighted_rows = [(d_score.times(scale), source), (p, d_out.row(query))];
            for (gradient, (weight, values)) in gradients.iter_mut().zip(weighted_rows) {
                for (total, &value) in gradient[row * q.cols..].iter_mut().zip(values) {
                    *total = *total + weight.times(value.into());
                }
            }
        }
    }
    gradients
}
