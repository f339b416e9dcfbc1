use super::Route;
use crate::compute::reference::{Expected, Inputs, max_and_sum};

/// The positions of `values`, from the largest to the smallest. Of two that are equal, the earlier one comes first.
fn ranked(values: &[f32]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..values.len());
    order.sort_by(|&a, &b| (values[b] + 0.0).total_cmp(&(values[a] + 0.0)));
    order
}

/// One token's experts and their shares. A close choice depends on how sums are rounded, so those are in f32 here too.
pub fn route(op: &Route, inputs: &Inputs) -> [Vec<Expected>; 2] {
    let (router, logits) = (op.router, inputs.values("logits"));
    let mut merits = Vec::from(logits);
    merits.iter_mut().zip(inputs.values("bias")).for_each(|(merit, bias)| *merit += bias);
    let group_len = merits.len() / router.groups as usize;
    let of_group =
        |group: &[f32]| ranked(group)[..1 + usize::from(router.is_sigmoid)].iter().map(|&at| group[at]).sum();
    if router.groups > 1 {
        let groups = ranked(&Vec::from_iter(merits.chunks(group_len).map(of_group)));
        for group in &groups[router.kept_groups as usize..] {
            merits[group * group_len..][..group_len].fill(f32::MIN);
        }
    }
    let chosen = &ranked(&merits)[..op.active as usize];

    let scaled = Vec::from_iter(logits.iter().map(|&logit| f64::from(logit) * f64::from(op.logit_scale)));
    let (largest, of_all) = max_and_sum(&scaled);
    let weight =
        |at: usize| if router.is_sigmoid { scaled[at] } else { (scaled[at] - largest).exp() / of_all };
    let sum = if router.normalises { chosen.iter().map(|&at| weight(at)).sum::<f64>() + 1e-20 } else { 1.0 };
    let share = |&at: &usize| {
        let (value, own) = (weight(at) / sum, inputs.get("scales").map_or(1.0, |scales| scales.at(0, at)));
        Expected { value, tolerance: 1e-7 + 2e-5 * value.abs() }.times(f64::from(router.scale) * own)
    };
    [
        chosen.iter().map(|&expert| Expected::exact(expert as f64)).collect(),
        chosen.iter().map(share).collect(),
    ]
}
