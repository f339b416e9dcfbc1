use std::f64::consts::LOG2_E;

use super::{Expected, Matrix, Sum};
use crate::graph::{Loop, Masking, Region};

pub fn attention_terms(inputs: &[Matrix]) -> Vec<Expected> {
    let rows = inputs[0].rows().zip(inputs[1].rows()).zip(inputs[2].rows());
    let terms = |((d_out, out), stats): ((_, _), &[f32])| {
        let inverse = f64::from(stats[1]).max(1.0).recip();
        let top = Expected { value: stats[0].into(), tolerance: 0.0 };
        [top, Expected { value: inverse, tolerance: 1e-6 * inverse }, Sum::dot(d_out, out).expected()]
    };
    rows.flat_map(terms).collect()
}

/// `d_q`, or with `keys`, `d_k` and `d_v`. shaders/attention_backward/operands.wgsl has the formulas.
pub fn attention_backward(
    masking: Masking,
    keys: bool,
    region: &Region,
    inputs: &[Matrix],
) -> Vec<Vec<Expected>> {
    let [q, k, v, key_lengths, d_out, terms] = inputs else { unreachable!("the op has six inputs") };
    let (own, others, scale) = (region[Loop::Row], region[Loop::Depth], f64::from(masking.scale));
    let zeros = vec![Expected { value: 0.0, tolerance: 0.0 }; own.len() as usize * q.cols];
    let mut gradients = vec![zeros; if keys { 2 } else { 1 }];

    for (row, other) in
        (0..own.len() as usize).flat_map(|row| (0..others.len() as usize).map(move |o| (row, o)))
    {
        let (own_number, other_number) = (own.start + row as u64, others.start + other as u64);
        let ((query, query_number), (key, key_number)) = if keys {
            ((other, other_number), (row, own_number))
        } else {
            ((row, own_number), (other, other_number))
        };
        if key_number as f64 >= key_lengths.at(0, 0) || (masking.causal && key_number > query_number) {
            continue;
        }
        let (score, d_p) = (Sum::dot(q.row(query), k.row(key)), Sum::dot(d_out.row(query), v.row(key)));
        let p = (score.value * scale * LOG2_E - terms.at(query, 0)).min(0.0).exp2() * terms.at(query, 1);
        // An absolute error in a score is a relative error in its weight.
        let p = Expected { value: p, tolerance: p.abs() * (2e-5 + 2e-6 * scale * score.magnitude) };
        let mut d_score = p.times(d_p.value - terms.at(query, 2));
        d_score.tolerance += 2e-6 * p.value.abs() * (d_p.magnitude + terms.at(query, 2).abs());

        let mixed = [(d_score.times(scale), if keys { q } else { k }), (p, d_out)];
        for (gradient, (weight, source)) in gradients.iter_mut().zip(mixed) {
            for (total, &value) in gradient[row * q.cols..].iter_mut().zip(source.row(other)) {
                let term = weight.times(value.into());
                *total =
                    Expected { value: total.value + term.value, tolerance: total.tolerance + term.tolerance };
            }
        }
    }
    gradients
}
