use super::{Expected, Mask, Matrix, Sum};

pub fn softmax(scores: &Matrix, mask: Mask) -> Vec<Expected> {
    let mut out = Vec::with_capacity(scores.values.len());
    for (row, scores) in scores.rows().enumerate() {
        let visible: Vec<f64> = scores.iter().take(mask.visible(row)).map(|&s| s.into()).collect();
        let (top, sum) = top_and_sum(&visible);
        out.extend((0..scores.len()).map(|col| {
            let value = visible.get(col).map_or(0.0, |score| (score - top).exp() / sum);
            Expected { value, tolerance: 1e-4 * value + 1e-15 }
        }));
    }
    out
}

pub fn softmax_backward(d_out: &Matrix, out: &Matrix) -> Vec<Expected> {
    let mut d_scores = Vec::with_capacity(out.values.len());
    for (d_out, out) in d_out.rows().zip(out.rows()) {
        let less_mean = Sum::dot(d_out, out).expected().times(-1.0);
        d_scores.extend(d_out.iter().zip(out).map(|(&d, &p)| less_mean.plus(d.into()).times(p.into())));
    }
    d_scores
}

/// The largest score, and the sum of `exp(score - largest)`.
pub fn top_and_sum(scores: &[f64]) -> (f64, f64) {
    let top = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    (top, scores.iter().map(|score| (score - top).exp()).sum())
}
