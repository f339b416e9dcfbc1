//! Each op's twin on the CPU, in f64 and written for clarity. Kernels are judged against these.

mod attention;
mod attention_backward;
mod cross_entropy;
mod embed;
mod heads;
mod map;
mod matmul;
mod norm;
mod softmax;
mod sum;

pub use embed::looked_up;

use half::f16;

use crate::graph::{Dtype, Loop, Node, Op, Region, Turn};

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

    fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.cols..][..self.cols]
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
    fn times(self, factor: f64) -> Self {
        Self { value: self.value * factor, tolerance: self.tolerance * factor.abs() }
    }

    fn plus(self, term: f64) -> Self {
        Self { value: self.value + term, tolerance: self.tolerance + 1e-6 * term.abs() }
    }

    /// The value after one rounding to f16, in either direction, that saturates and may flush to zero.
    fn in_f16(self, got: f32) -> Self {
        let value = self.value.clamp(f16::MIN.into(), f16::MAX.into());
        let least = if got == 0.0 { f16::MIN_POSITIVE } else { f16::MIN_POSITIVE_SUBNORMAL };
        let rounding = (f64::from(f16::EPSILON) * (value.abs() + self.tolerance)).max(least.into());
        Self { value, tolerance: self.tolerance + rounding }
    }

    /// The error of `got`, as read from a tensor of `dtype`, as a share of the tolerance. Above 1 is
    /// wrong, and so is NaN.
    pub fn error_share(self, got: f32, dtype: Dtype) -> f64 {
        let Self { value, tolerance } = if dtype == Dtype::F16 { self.in_f16(got) } else { self };
        let share = (f64::from(got) - value).abs() / tolerance.max(1e-30);
        if share.is_nan() { f64::INFINITY } else { share }
    }
}

/// What each of the node's outputs must hold, row-major, once `region` has run. The region is part of
/// one matrix, and its depth starts with the first that counts but may stop short.
pub fn expected(node: &Node, region: &Region, turn: Turn, inputs: &[Matrix]) -> Vec<Vec<Expected>> {
    let (first_row, depth) = (region[Loop::Row].start, region[Loop::Depth]);
    let mask = |causal, key_lengths| Mask::new(causal, first_row as usize, key_lengths);
    match node.op {
        Op::Map(map) => map::map(map, turn, inputs),
        Op::Matmul(options) => {
            vec![matmul::matmul(options, depth == node.space[Loop::Depth], depth.len() as usize, inputs)]
        }
        Op::Softmax { causal } => vec![softmax::softmax(&inputs[0], mask(causal, &inputs[1]))],
        Op::SoftmaxBackward => vec![softmax::softmax_backward(&inputs[0], &inputs[1])],
        Op::Attention(masking) => {
            attention::attention(masking.scale.into(), inputs, mask(masking.causal, &inputs[3])).into()
        }
        Op::AttentionTerms => vec![attention_backward::attention_terms(inputs)],
        Op::AttentionBackward { masking, keys } => {
            attention_backward::attention_backward(masking, keys, region, inputs)
        }
        Op::Norm(norm) => vec![norm::norm(norm, inputs)],
        Op::NormBackward(norm) => norm::norm_backward(norm, inputs).into(),
        Op::CrossEntropy { scale, skip_every } => {
            cross_entropy::cross_entropy(scale.into(), skip_every, first_row, inputs).into()
        }
        Op::Heads { merge, rotary } => vec![heads::heads(merge, rotary, first_row, &inputs[0])],
        Op::Embed(lookup) => vec![embed::embed(lookup, region, node.space[Loop::Depth].len(), inputs)],
        Op::EmbedBackward(lookup) => {
            vec![embed::embed_backward(lookup, region, node.space[Loop::Row].len(), inputs)]
        }
        Op::Sum => vec![sum::sum(depth.len() as usize, &inputs[0])],
    }
}

/// The id that a value stands for. Seeded noise can then serve as tokens.
fn id(value: f64, count: u64) -> u64 {
    (value.abs() as u64).min(count - 1)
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
    fn dot(a: &[f32], b: &[f32]) -> Self {
        Self::of(a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)))
    }

    fn expected(self) -> Expected {
        Expected { value: self.value, tolerance: 1e-5 * self.magnitude }
    }

    fn of(terms: impl Iterator<Item = f64>) -> Self {
        terms.fold(Self::default(), |sum, term| Self {
            value: sum.value + term,
            magnitude: sum.magnitude + term.abs(),
        })
    }
}
