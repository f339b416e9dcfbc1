use super::Matmul;
use crate::ops::activation::activate;
use crate::reference::{Expected, Inputs, Total};

/// A reduction that is not `finished` holds its bare sum.
pub fn matmul(options: Matmul, finished: bool, depth: usize, inputs: &Inputs) -> Vec<Expected> {
    let (a, b) = (&inputs["a"], &inputs["b"]);
    let a_at = |row, k| if options.transposed_a { a.at(k, row) } else { a.at(row, k) };
    let b_at = |k, col| if options.transposed_b { b.at(col, k) } else { b.at(k, col) };
    let element = |row, col| {
        let mut out = Total::of((0..depth).map(|k| a_at(row, k) * b_at(k, col))).expected();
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
        inputs.get("gate").map_or(out, |gate| out.times(gate.at(row, col)))
    };
    let (rows, cols) = (a.values.len() / depth, b.values.len() / depth);
    (0..rows * cols).map(|index| element(index / cols, index % cols)).collect()
}
