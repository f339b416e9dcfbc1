use crate::compute::reference::{Expected, Inputs, Total};

pub fn attention_terms(inputs: &Inputs) -> Vec<Expected> {
    let rows = inputs["d_out"].rows().zip(inputs["out"].rows()).zip(inputs["stats"].rows());
    let terms = |((d_out, out), stats): ((_, _), &[f32])| {
        let (row_max, inverse) = (Expected::exact(stats[0].into()), f64::from(stats[1]).max(1.0).recip());
        [row_max, Expected { value: inverse, tolerance: 1e-6 * inverse }, Total::dot(d_out, out).expected()]
    };
    rows.flat_map(terms).collect()
}
