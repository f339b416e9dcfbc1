//! Each op's twin on the CPU, in f64 and written for clarity. Kernels are judged against these.

mod activation;
mod attention;
mod matmul;
mod softmax;

use crate::graph::{Loop, Node, Op, Region};

/// The part of one operand that a region touches.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    pub cols: usize,
    pub values: Vec<f32>,
}

impl Matrix {
    fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.values.chunks(self.cols)
    }

    fn at(&self, row: usize, col: usize) -> f64 {
        self.values[row * self.cols + col].into()
    }
}

/// A true value, and how far honest f32 arithmetic may land from it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Expected {
    pub value: f64,
    pub tolerance: f64,
}

impl Expected {
    /// The error of `got` as a share of the tolerance. Above 1 is wrong, and so is NaN.
    pub fn error_share(&self, got: f32) -> f64 {
        let share = (f64::from(got) - self.value).abs() / self.tolerance.max(1e-30);
        if share.is_nan() { f64::INFINITY } else { share }
    }
}

/// What each of the node's outputs must hold, row-major, once `region` has run. The region is part of
/// one matrix, and its depth starts at zero but may stop short.
pub fn expected(node: &Node, region: &Region, inputs: &[Matrix]) -> Vec<Vec<Expected>> {
    let first_row = region[Loop::Row].start as usize;
    match node.op {
        Op::Activation(function) => vec![activation::activation(function, &inputs[0])],
        Op::Matmul(options) => {
            let finished = region[Loop::Depth] == node.space[Loop::Depth];
            vec![matmul::matmul(options, finished, inputs)]
        }
        Op::Softmax { causal } => {
            vec![softmax::softmax(&inputs[0], Mask::new(causal, first_row, &inputs[1]))]
        }
        Op::Attention { causal, scale } => {
            attention::attention(scale.into(), inputs, Mask::new(causal, first_row, &inputs[3])).into()
        }
    }
}

/// Which keys each query sees.
#[derive(Clone, Copy)]
struct Mask {
    causal: bool,
    first_row: usize,
    key_length: usize,
}

impl Mask {
    fn new(causal: bool, first_row: usize, key_lengths: &Matrix) -> Self {
        Self { causal, first_row, key_length: key_lengths.at(0, 0) as usize }
    }

    /// The number of visible keys, which are always the first ones.
    fn visible(self, row: usize) -> usize {
        if self.causal { self.key_length.min(self.first_row + row + 1) } else { self.key_length }
    }
}

/// A sum, with the sum of its terms' magnitudes, to which its rounding error is proportional.
#[derive(Clone, Copy, Default)]
struct Sum {
    value: f64,
    magnitude: f64,
}

impl Sum {
    fn of(terms: impl Iterator<Item = f64>) -> Self {
        terms.fold(Self::default(), |sum, term| Self {
            value: sum.value + term,
            magnitude: sum.magnitude + term.abs(),
        })
    }
}
