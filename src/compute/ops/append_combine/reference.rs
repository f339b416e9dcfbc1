use std::f64::consts::LOG2_E;

use super::AppendCombine;
use crate::compute::graph::Node;
use crate::compute::ops::append::reference::{cached, quantised, turned, values};
use crate::compute::ops::attention::reference::{capped, least_weight_error};
use crate::compute::ops::combine::reference::{Part, gated, merged};
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::{Dtype, Loop, Region};

/// One query head's result, and the key and the value of its KV head.
pub fn append_combine(
    op: &AppendCombine,
    node: &Node,
    region: &Region,
    inputs: &Inputs,
) -> [Vec<Expected>; 3] {
    let key = turned(op.turning, 0, "k", inputs.values("k"), inputs);
    let product = product(&key, node.operands[1].dtype, inputs).times(op.attention.scale.into());
    let value = Vec::from_iter(values(op.turning, inputs).iter().map(|own| own.value as f32));
    let result_if = |side: f64| {
        let score = capped(op.attention, product.value + side * product.tolerance)
            + side * least_weight_error(op.attention);
        let own = Part { values: &value, row_max: LOG2_E * score, sum: 1.0 };
        let runs = inputs["runs"].rows().take(op.runs as usize);
        let parts = runs.map(|row| Part::of(row.split_at(key.len()))).chain([own]);
        merged(node.heads(region, Loop::Group).start, inputs, &Vec::from_iter(parts))
    };
    // Each result moves one way as the score rises.
    let between = |(low, high): (Expected, Expected)| Expected {
        value: low.value.midpoint(high.value),
        tolerance: (high.value - low.value).abs() / 2.0 + low.tolerance.max(high.tolerance),
    };
    let out = result_if(-1.0).into_iter().zip(result_if(1.0)).map(between).collect();
    let [keys, values] = cached(op.turning, key, node, inputs);
    [gated(out, inputs), keys, values]
}

/// The query's dot product with the key as it was before the cache rounded it. Far along a sequence the angles are so
/// uncertain that what the cache holds says more of that key than `key` does.
fn product(key: &[Expected], cache: Dtype, inputs: &Inputs) -> Expected {
    let stored =
        Expected::all_exact(inputs.values("keys")).into_iter().map(|stored| stored.as_factor(cache, 1.0));
    let closer =
        |(&own, stored): (&Expected, Expected)| if own.tolerance <= stored.tolerance { own } else { stored };
    let term = |(key, &query): (Expected, &f32)| {
        Expected { tolerance: key.tolerance + 2e-6 * key.value.abs(), ..key }.times(query.into())
    };
    let key = key.iter().zip(quantised(stored.collect(), cache)).map(closer);
    key.zip(inputs.values("queries")).map(term).fold(Expected::exact(0.0), |sum, term| sum + term)
}
