use crate::compute::ops::norm::Norm;
use crate::compute::ops::norm::reference::{normalise, normalised};
use crate::compute::reference::{Expected, Inputs, Total};

pub fn norm_backward(norm: Norm, inputs: &Inputs) -> [Vec<Expected>; 2] {
    let (mut d_x, mut weight_terms) = (Vec::new(), Vec::new());
    for (d_out, x) in inputs["d_out"].rows().zip(inputs["x"].rows()) {
        let ((n, inverse), count) = (normalise(norm, x), x.len() as f64);
        let gain = |col| inputs["weight"].at(0, col) + f64::from(norm.weight_offset);
        let g: Vec<f64> = d_out.iter().enumerate().map(|(col, &d)| f64::from(d) * gain(col)).collect();
        let (sum, along) = (Total::of(g.iter().copied()), Total::of(g.iter().zip(&n).map(|(g, n)| g * n)));
        let mean = if norm.centered { sum.value / count } else { 0.0 };
        for col in 0..x.len() {
            let size = g[col].abs() + (1.0 + n[col].abs()) * (sum.magnitude + along.magnitude) / count;
            let value = g[col] - mean - n[col] * along.value / count;
            d_x.push(Expected { value, tolerance: 2e-5 * size }.times(inverse));
            weight_terms.push(normalised(n[col]).times(d_out[col].into()));
        }
    }
    [d_x, weight_terms]
}
