use super::Linear;
use crate::compute::graph::Node;
use crate::compute::ops::matmul::reference::{finish, sums};
use crate::compute::ops::norm::reference::normalise;
use crate::compute::reference::{Expected, Inputs, Matrix};
use crate::compute::tensor::{Loop, Region};

/// shaders/linear/rounded.wgsl rounds a run of inputs so that the largest becomes at least half of this.
const TOP: f64 = 32_512.0;

/// The region has one expert, which writes only the rows that chose it.
pub fn linear(op: Linear, node: &Node, region: &Region, inputs: &Inputs) -> Vec<Expected> {
    let (matmul, cols) = (op.as_matmul(), region[Loop::Col].len() as usize);
    let x = normed(op, inputs);
    let run = if node.rows_per_weight() == 1 { 16 } else { 32 };
    let product = |weights: &Matrix| {
        let mut sums = sums(matmul, node, [&x, weights], inputs.factor_dtype);
        for (at, sum) in sums.iter_mut().enumerate().filter(|_| inputs.is_rounded_in_runs) {
            sum.tolerance += rounding(x.row(at / cols), weights.row(at % cols), run);
        }
        sums
    };
    let mut out = finish(matmul, node, region, inputs, product(&inputs["b"]));
    for (gate, up) in out.iter_mut().zip(inputs.get("up").map(product).unwrap_or_default()) {
        *gate = *gate * up;
    }
    for (row, expert) in out.chunks_mut(cols).zip(inputs.values("experts")) {
        if !region[Loop::KvHead].contains(expert.abs() as u64) {
            row.fill(Expected::UNWRITTEN);
        }
    }
    out
}

fn normed(op: Linear, inputs: &Inputs) -> Matrix {
    let (x, Some(norm)) = (&inputs["a"], op.norm) else { return inputs["a"].clone() };
    let gained = |(x, &gain): (f64, &f32)| (x * (f64::from(gain) + f64::from(norm.weight_offset))) as f32;
    let row = |row| normalise(norm, row).0.into_iter().zip(inputs.values("gain")).map(gained);
    Matrix { cols: x.cols, values: x.rows().flat_map(row).collect() }
}

/// The most that rounding the inputs in runs of this length can move their dot product with `weights`.
fn rounding(x: &[f32], weights: &[f32], run: usize) -> f64 {
    let of_run = |(x, weights): (&[f32], &[f32])| {
        let half_step = f64::from(x.iter().fold(0.0, |largest, x| x.abs().max(largest))) / TOP;
        half_step * weights.iter().map(|&weight| f64::from(weight.abs())).sum::<f64>()
    };
    x.chunks(run).zip(weights.chunks(run)).map(of_run).sum()
}
