use crate::compute::reference::{Expected, Inputs, max_and_sum};
use crate::compute::tensor::{Loop, Mask, Region, Span};

pub fn softmax(mask: Mask, region: &Region, inputs: &Inputs) -> Vec<Expected> {
    let unpadded = region[Loop::Col].up_to(inputs["key_lengths"].at(0, 0) as u64);
    let mut out = Vec::new();
    for (query, scores) in (region[Loop::Row].start..).zip(inputs["scores"].rows()) {
        let visible = mask.keys().reach(Span::single(query), unpadded);
        let scores: Vec<f64> = scores.iter().map(|&score| score.into()).collect();
        let (row_max, sum) = max_and_sum(&scores[visible.start as usize..visible.end as usize]);
        out.extend((0..).zip(scores).map(|(key, score)| {
            let value = if visible.contains(key) { (score - row_max).exp() / sum } else { 0.0 };
            Expected { value, tolerance: 1e-4 * value + 1e-15 }
        }));
    }
    out
}
