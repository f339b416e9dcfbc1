use super::Append;
use crate::compute::ops::heads::reference::rotate;
use crate::compute::ops::norm::reference::{normalise, normalised};
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::Dtype;

/// The queries, keys and values of one head, for the tokens from `first_row` on.
pub fn append(op: &Append, first_row: u64, cache_dtype: Dtype, inputs: &Inputs) -> [Vec<Expected>; 3] {
    let exact = |row: &[f32]| row.iter().map(|&value| Expected::exact(value.into())).collect::<Vec<_>>();
    let [queries, keys] = [("q", "q_weight"), ("k", "k_weight")].map(|(name, weight)| {
        let finish = |(position, row): (u64, &[f32])| {
            let normed = op.norm.map_or(exact(row), |norm| {
                let gains = inputs.values(weight).iter().map(|&gain| f64::from(gain + norm.weight_offset));
                normalise(norm, row)
                    .0
                    .into_iter()
                    .zip(gains)
                    .map(|(x, gain)| normalised(x).times(gain))
                    .collect()
            });
            rotate(op.rotary, position, 1.0, &normed)
        };
        (op.first_position + first_row..).zip(inputs[name].rows()).flat_map(finish).collect()
    });
    [queries, quantised(keys, cache_dtype), quantised(exact(inputs.values("v")), cache_dtype)]
}

/// Allows for a block format's rounding, which is half a step. The largest magnitude in a block sets the step.
fn quantised(mut values: Vec<Expected>, dtype: Dtype) -> Vec<Expected> {
    let Some(format) = dtype.encoding().format else { return values };
    let most_steps = f64::from((1 << (format.quant_bits - 1)) - 1);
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
