use super::Matmul;
use crate::compute::graph::Node;
use crate::compute::ops::activation::activate;
use crate::compute::reference::{Expected, Inputs, Total};
use crate::compute::tensor::{Loop, Region};

/// A reduction that is not finished holds its bare sum.
pub fn matmul(options: Matmul, node: &Node, region: &Region, inputs: &Inputs) -> Vec<Expected> {
    let (finished, depth) =
        (region[Loop::Depth] == node.space[Loop::Depth], region[Loop::Depth].len() as usize);
    // Matrix units round a factor that is stored in another type.
    let [rounds_a, rounds_b] =
        [1, 2].map(|at| inputs.factor_dtype.is_16_bit() && node.operands[at].dtype != inputs.factor_dtype);
    let rounding = |rounds: bool, factor: f64, other: f64| match rounds {
        true => Expected::exact(factor).as_factor(inputs.factor_dtype, 1.0).times(other).tolerance,
        false => 0.0,
    };
    let (a, b) = (&inputs["a"], &inputs["b"]);
    let a_at = |row, k| if options.transposed_a { a.at(k, row) } else { a.at(row, k) };
    let b_at = |k, col| if options.transposed_b { b.at(col, k) } else { b.at(k, col) };
    let element = |row, col| {
        let mut out = Total::of((0..depth).map(|k| a_at(row, k) * b_at(k, col))).expected();
        let terms = (0..depth).map(|k| (a_at(row, k), b_at(k, col)));
        out.tolerance += terms.map(|(a, b)| rounding(rounds_a, a, b) + rounding(rounds_b, b, a)).sum::<f64>();
        if !finished {
            return out;
        }
        out = out.times(options.scale.into());
        if let Some(bias) = inputs.get("bias") {
            out = out.plus(bias.at(0, col));
        }
        if let Some(function) = options.activation {
            out = activate(function, out);
        }
        out = inputs.get("gate").map_or(out, |gate| out.times(gate.at(row, col)));
        inputs.get("residual").map_or(out, |residual| out.plus(residual.at(row, col)))
    };
    let (rows, cols) = (a.values.len() / depth, b.values.len() / depth);
    (0..rows * cols).map(|index| element(index / cols, index % cols)).collect()
}
