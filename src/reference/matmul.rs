use super::map::activate;
use super::{Expected, Matrix, Sum};
use crate::graph::Matmul;

/// A reduction that is not `finished` holds its bare sum.
pub fn matmul(options: Matmul, finished: bool, depth: usize, inputs: &[Matrix]) -> Vec<Expected> {
    let (a, b) = (&inputs[0], &inputs[1]);
    let a_at = |row, k| if options.transposed_a { a.at(k, row) } else { a.at(row, k) };
    let b_at = |k, col| if options.transposed_b { b.at(col, k) } else { b.at(k, col) };
    let element = |row, col| {
        let mut out = Sum::of((0..depth).map(|k| a_at(row, k) * b_at(k, col))).expected();
        if !finished {
            return out;
        }
        out = out.times(options.scale.into());
        if options.bias {
            out = out.plus(inputs[2].at(0, col));
        }
        if let Some(function) = options.activation {
            out = activate(function, out);
        }
        if options.gated {
            out = out.times(inputs[3].at(row, col));
        }
        out
    };
    let (rows, cols) = (a.values.len() / depth, b.values.len() / depth);
    (0..rows * cols).map(|index| element(index / cols, index % cols)).collect()
}
