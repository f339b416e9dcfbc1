use super::activation::activate;
use super::{Expected, Matrix, Sum};
use crate::graph::Matmul;

/// A reduction that is not `finished` holds its bare sum.
pub fn matmul(options: Matmul, finished: bool, inputs: &[Matrix]) -> Vec<Expected> {
    let (a, b) = (&inputs[0], &inputs[1]);
    let b_at = |k, col| if options.transposed { b.at(col, k) } else { b.at(k, col) };
    let element = |row, col| {
        let sum = Sum::of((0..a.cols).map(|k| a.at(row, k) * b_at(k, col)));
        let mut out = Expected { value: sum.value, tolerance: 1e-5 * sum.magnitude };
        if !finished {
            return out;
        }
        out = times(out, options.scale.into());
        if options.bias {
            let bias = inputs[2].at(0, col);
            out = Expected { value: out.value + bias, tolerance: out.tolerance + 1e-6 * bias.abs() };
        }
        if let Some(function) = options.activation {
            out = activate(function, out);
        }
        if options.gated {
            out = times(out, inputs[3].at(row, col));
        }
        out
    };
    let (rows, cols) = (a.values.len() / a.cols, b.values.len() / a.cols);
    (0..rows * cols).map(|index| element(index / cols, index % cols)).collect()
}

fn times(x: Expected, factor: f64) -> Expected {
    Expected { value: x.value * factor, tolerance: x.tolerance * factor.abs() }
}
