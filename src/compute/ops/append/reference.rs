use super::Turning;
use crate::compute::graph::Node;
use crate::compute::ops::heads::reference::rotate;
use crate::compute::ops::norm::reference::{normalise, normalised, weighted};
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::Dtype;

/// One head of the operand `name`, normed and rotated for the token of this number.
pub fn turned(turning: Turning, token: u64, name: &str, head: &[f32], inputs: &Inputs) -> Vec<Expected> {
    let normed = weighted(turning.norm, head, inputs.values(&format!("{name}_weight")));
    rotate(turning.rotary, turning.first_position + token, 1.0, &normed)
}

/// What the cache gets of these keys, and of the values.
pub fn cached(turning: Turning, keys: Vec<Expected>, node: &Node, inputs: &Inputs) -> [Vec<Expected>; 2] {
    [keys, values(turning, inputs)].map(|values| quantised(values, node.operands[1].dtype))
}

pub fn values(turning: Turning, inputs: &Inputs) -> Vec<Expected> {
    match turning.norm.filter(|_| turning.norms_values) {
        Some(norm) => inputs["v"].rows().flat_map(|head| normalise(norm, head).0).map(normalised).collect(),
        None => Expected::all_exact(inputs.values("v")),
    }
}

/// Allows for a block format's rounding, which is half a step. The largest magnitude in a block sets the step.
pub fn quantised(mut values: Vec<Expected>, dtype: Dtype) -> Vec<Expected> {
    let Some(format) = dtype.encoding().format else { return values };
    let most_steps = f64::from((1 << (format.quant_bits() - 1)) - 1);
    for block in values.chunks_mut(format.block_len) {
        let largest = block.iter().map(|x| x.value.abs() + x.tolerance).fold(0.0, f64::max);
        // The step is an f16, which may be flushed to zero.
        let step = (1.002 * largest / most_steps).max(if largest < most_steps * 6.2e-5 {
            2.0 * largest
        } else {
            0.0
        });
        for x in block {
            // A scale that was rounded down clamps the largest values. So does Q4_0, which has one step less above zero.
            let is_extreme = x.value.abs() + x.tolerance > 0.9 * largest;
            x.tolerance += if is_extreme { step } else { step / 2.0 };
        }
    }
    values
}
