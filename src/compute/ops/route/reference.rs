use super::Route;
use crate::compute::reference::{Expected, max_and_sum};

/// One token's experts and their shares. Of two equal logits, the earlier one wins.
pub fn route(op: &Route, logits: &[f32]) -> [Vec<Expected>; 2] {
    let mut ranked: Vec<(usize, f64)> =
        logits.iter().map(|&logit| f64::from(logit) + 0.0).enumerate().collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    let chosen = &ranked[..op.active as usize];
    let counted = if op.normalises { chosen } else { &ranked };
    let (largest, sum) = max_and_sum(&counted.iter().map(|&(_, logit)| logit).collect::<Vec<_>>());
    let share = |&(_, logit): &(usize, f64)| {
        let value = (logit - largest).exp() / sum;
        Expected { value, tolerance: 1e-7 + 2e-5 * value }
    };
    [
        chosen.iter().map(|&(expert, _)| Expected::exact(expert as f64)).collect(),
        chosen.iter().map(share).collect(),
    ]
}
