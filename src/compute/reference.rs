//! What the ops' references are made of. A reference computes its op on the CPU in f64, and says how far
//! from that a kernel may land.

use crate::compute::tensor::Dtype;

/// The part of one operand that a region touches.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    pub cols: usize,
    pub values: Vec<f32>,
}

impl Matrix {
    pub fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.values.chunks(self.cols)
    }

    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.cols..][..self.cols]
    }

    pub fn at(&self, row: usize, col: usize) -> f64 {
        self.values[row * self.cols + col].into()
    }
}

/// What a node's operands held before it ran, and its intermediate outputs, by their names.
#[derive(Debug, Default)]
pub struct Inputs {
    pub operands: Vec<(&'static str, Matrix)>,
    /// Matrix units take their factors in this type, so a kernel on them rounds any factor that it computes.
    pub factor_dtype: Dtype,
    /// Whether the kernel rounds its input to whole numbers, with a scale for each run of them.
    pub is_rounded_in_runs: bool,
}

impl Inputs {
    pub fn get(&self, name: &str) -> Option<&Matrix> {
        self.operands.iter().find(|(known, _)| *known == name).map(|(_, matrix)| matrix)
    }

    /// The values of an optional input, which are none if the node lacks it.
    pub fn values(&self, name: &str) -> &[f32] {
        self.get(name).map_or(&[], |matrix| &matrix.values)
    }
}

impl std::ops::Index<&str> for Inputs {
    type Output = Matrix;

    fn index(&self, name: &str) -> &Matrix {
        self.get(name).unwrap_or_else(|| panic!("the node has no input `{name}`"))
    }
}

/// A true value, and how far correct f32 arithmetic may land from it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Expected {
    pub value: f64,
    pub tolerance: f64,
}

impl Expected {
    /// For a place that the node leaves as it was. Any finite value is right there.
    pub const UNWRITTEN: Self = Self { value: 0.0, tolerance: f64::INFINITY };

    pub fn exact(value: f64) -> Self {
        Self { value, tolerance: 0.0 }
    }

    pub fn all_exact(values: &[f32]) -> Vec<Self> {
        values.iter().map(|&value| Self::exact(value.into())).collect()
    }

    pub fn times(self, factor: f64) -> Self {
        Self { value: self.value * factor, tolerance: self.tolerance * factor.abs() }
    }

    pub fn plus(self, term: f64) -> Self {
        Self { value: self.value + term, tolerance: self.tolerance + 1e-6 * term.abs() }
    }

    /// Allows for the value being multiplied by `lift`, and rounded to `dtype` or flushed to zero, to serve as a factor.
    pub fn as_factor(self, dtype: Dtype, lift: f64) -> Self {
        let Some(rounding) = &dtype.encoding().rounding else { return self };
        let value = self.value.clamp(-rounding.largest / lift, rounding.largest / lift);
        let (size, least) = (value.abs(), rounding.smallest_normal / lift);
        let error = if size < least + self.tolerance { size.min(least) } else { 0.0 }
            + rounding.relative_error * size;
        Self { value, tolerance: self.tolerance + error }
    }

    /// Allows for one rounding to `dtype`, which saturates and may flush to zero.
    fn stored_as(self, dtype: Dtype, got: f32) -> Self {
        let Some(rounding) = &dtype.encoding().rounding else { return self };
        let value = self.value.clamp(-rounding.largest, rounding.largest);
        let least = if got == 0.0 { rounding.smallest_normal } else { rounding.smallest_subnormal };
        let error = (rounding.relative_error * (value.abs() + self.tolerance)).max(least);
        Self { value, tolerance: self.tolerance + error }
    }

    /// The error of `got`, which was read from a tensor of `dtype`, as a share of the tolerance. A share
    /// above 1 means that the value is wrong, and NaN counts as infinitely wrong.
    pub fn error_share(self, got: f32, dtype: Dtype) -> f64 {
        let Self { value, tolerance } = self.stored_as(dtype, got);
        let share = (f64::from(got) - value).abs() / tolerance.max(1e-30);
        if share.is_nan() { f64::INFINITY } else { share }
    }
}

impl std::ops::Add for Expected {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { value: self.value + other.value, tolerance: self.tolerance + other.tolerance }
    }
}

impl std::ops::Mul for Expected {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let of_other = other.tolerance * (self.value.abs() + self.tolerance);
        self.times(other.value) + Self { value: 0.0, tolerance: of_other }
    }
}

/// A sum, with the sum of its terms' magnitudes, to which its rounding error is proportional.
#[derive(Clone, Copy, Default)]
pub struct Total {
    pub value: f64,
    pub magnitude: f64,
}

impl Total {
    pub fn of(terms: impl Iterator<Item = f64>) -> Self {
        terms.fold(Self::default(), |sum, term| Self {
            value: sum.value + term,
            magnitude: sum.magnitude + term.abs(),
        })
    }

    pub fn dot(a: &[f32], b: &[f32]) -> Self {
        Self::of(a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)))
    }

    pub fn expected(self) -> Expected {
        Expected { value: self.value, tolerance: 1e-5 * self.magnitude }
    }
}

/// The largest score, and the sum of `exp(score - largest)`.
pub fn max_and_sum(scores: &[f64]) -> (f64, f64) {
    let row_max = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    (row_max, scores.iter().map(|score| (score - row_max).exp()).sum())
}
