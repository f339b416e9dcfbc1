use super::CrossEntropy;
use crate::compute::reference::{Expected, Inputs, max_and_sum};
use crate::compute::tensor::Lookup;

pub fn cross_entropy(op: &CrossEntropy, first_row: u64, inputs: &Inputs) -> [Vec<Expected>; 2] {
    let (mut losses, mut d_logits) = (Vec::new(), Vec::new());
    for ((row, logits), &label) in (first_row..).zip(inputs["logits"].rows()).zip(inputs.values("labels")) {
        let weight = if (row + 1).is_multiple_of(op.skip_every) { 0.0 } else { op.scale.into() };
        let logits: Vec<f64> = logits.iter().map(|&logit| logit.into()).collect();
        let (label, (row_max, sum)) = (Lookup::id(label, logits.len() as u64) as usize, max_and_sum(&logits));
        // Beside one dominant logit, a lane's f32 sum drops up to half a unit at each of its additions.
        let sum_error = 1e-4 + 2e-9 * logits.len() as f64;
        let loss = sum.ln() + row_max - logits[label];
        losses.push(Expected { value: loss, tolerance: sum_error + 1e-6 * loss }.times(weight));
        d_logits.extend(logits.iter().enumerate().map(|(col, logit)| {
            let p = (logit - row_max).exp() / sum;
            Expected { value: p, tolerance: sum_error * p + 1e-15 }
                .plus(-f64::from(col == label))
                .times(weight)
        }));
    }
    [losses, d_logits]
}
