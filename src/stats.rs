//! Summaries of timing samples, and bisection.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quartiles {
    pub lower: f64,
    pub median: f64,
    pub upper: f64,
}

impl Quartiles {
    /// Computes the quartiles, interpolating between neighbouring samples. There must be at least one sample.
    pub fn of(samples: &[f64]) -> Self {
        let mut sorted = samples.to_vec();
        sorted.sort_by(f64::total_cmp);
        let at = |fraction: f64| {
            let position = fraction * (sorted.len() - 1) as f64;
            let (below, above) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
            below + (above - below) * position.fract()
        };
        Self { lower: at(0.25), median: at(0.5), upper: at(0.75) }
    }

    /// The interquartile range as a share of the median.
    pub fn spread(&self) -> f64 {
        (self.upper - self.lower) / self.median
    }
}

/// Returns a size up to `most` that fits while the next one does not, or 0 if size 1 does not fit. A size
/// above 0 that it returns was really tried and did fit, even if `fits` is not monotonic.
pub fn largest(most: u64, fits: impl Fn(u64) -> bool) -> u64 {
    // Doubling first keeps the sizes that are tried small, and so quick to plan.
    let (mut low, mut high) = (0, 1);
    while low < most && fits(high.min(most)) {
        (low, high) = (high.min(most), high.saturating_mul(2));
    }
    high = high.min(most);
    while high > low + 1 {
        let middle = low.midpoint(high);
        if fits(middle) { low = middle } else { high = middle }
    }
    low
}

/// Rounds a measured figure to six significant digits, as further digits mean nothing.
pub fn six_digits(value: f64) -> f64 {
    format!("{value:.5e}").parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quartiles_interpolate_and_ignore_an_outlier() {
        let quartiles = Quartiles::of(&[4.0, 1.0, 1000.0, 2.0, 3.0, 5.0]);
        assert_eq!(quartiles, Quartiles { lower: 2.25, median: 3.5, upper: 4.75 });
        assert_eq!(Quartiles::of(&[7.0]).spread(), 0.0);
    }
}
