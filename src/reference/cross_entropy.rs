use super::softmax::top_and_sum;
use super::{Expected, Matrix, id};

pub fn cross_entropy(scale: f64, skip_every: u64, first_row: u64, inputs: &[Matrix]) -> [Vec<Expected>; 2] {
    let (mut losses, mut d_logits) = (Vec::new(), Vec::new());
    for (row, logits) in inputs[0].rows().enumerate() {
        let weight = if (first_row + row as u64 + 1).is_multiple_of(skip_every) { 0.0 } else { scale };
        let logits: Vec<f64> = logits.iter().map(|&logit| logit.into()).collect();
        let (label, (top, sum)) =
            (id(inputs[1].at(row, 0), logits.len() as u64) as usize, top_and_sum(&logits));
        // Beside one dominant logit, a lane's f32 sum drops up to half a unit at each of its additions.
        let sum_error = 1e-4 + 2e-9 * logits.len() as f64;
        let loss = sum.ln() + top - logits[label];
        losses.push(Expected { value: loss, tolerance: sum_error + 1e-6 * loss }.times(weight));
        d_logits.extend(logits.iter().enumerate().map(|(col, logit)| {
            let p = (logit - top).exp() / sum;
            Expected { value: p, tolerance: sum_error * p + 1e-15 }
                .plus(-f64::from(col == label))
                .times(weight)
        }));
    }
    [losses, d_logits]
}
