use crate::compute::reference::{Expected, Inputs, Total};

pub fn softmax_backward(inputs: &Inputs) -> Vec<Expected> {
    let mut d_scores = Vec::new();
    for (d_p, p) in inputs["d_p"].rows().zip(inputs["p"].rows()) {
        let less_mean = Total::dot(d_p, p).expected().times(-1.0);
        d_scores.extend(d_p.iter().zip(p).map(|(&d_p, &p)| less_mean.plus(d_p.into()).times(p.into())));
    }
    d_scores
}
