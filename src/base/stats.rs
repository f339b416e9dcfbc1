//! Summaries of timing samples and of rounds, and bisection.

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

/// The share of intervals that may miss the true value, on each side.
const TAIL: f64 = 0.05;
/// Student's t for that tail, with 1, 2 and 3 degrees of freedom.
const STUDENTS_T: [f64; 3] = [6.314, 2.920, 2.353];

/// A card is ahead only by more than this. Rounds that follow each other agree more closely than two runs do.
const LEAST_LEAD: f64 = 1.01;

/// What independent rounds say of a positive quantity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub median: f64,
    /// A confidence interval of at least 90%, which one round cannot give.
    pub interval: Option<(f64, f64)>,
}

impl Estimate {
    /// Works in logarithms, so that a time and its rate give the same answer. From five rounds on, the interval is two
    /// of the rounds themselves, which assumes nothing of the noise. Fewer rounds need Student's t.
    pub fn of(rounds: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut logs: Vec<_> = rounds.into_iter().map(f64::ln).collect();
        logs.sort_by(f64::total_cmp);
        let (last, count) = (logs.len().checked_sub(1)?, logs.len() as f64);
        let interval = last.checked_sub(1).map(|index| match STUDENTS_T.get(index) {
            Some(t) => {
                let mean = logs.iter().sum::<f64>() / count;
                let variance = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0);
                let margin = t * (variance / count).sqrt();
                (logs[0].min(mean - margin), logs[last].max(mean + margin))
            }
            None => (logs[outliers(logs.len())], logs[last - outliers(logs.len())]),
        });
        let interval = interval.map(|(low, high)| (low.exp(), high.exp()));
        Some(Self { median: Quartiles::of(&logs).median.exp(), interval }.times(1.0))
    }

    /// The estimate of a multiple of the quantity, to six digits.
    pub fn times(self, factor: f64) -> Self {
        let scaled = |value: f64| six_digits(value * factor);
        Self {
            median: scaled(self.median),
            interval: self.interval.map(|(low, high)| (scaled(low), scaled(high))),
        }
    }

    /// Puts together an estimate that was stored as three cells.
    pub fn stored(median: Option<f64>, low: Option<f64>, high: Option<f64>) -> Option<Self> {
        let median = median.filter(|&median| median > 0.0)?;
        Some(Self { median, interval: low.zip(high).map(|(low, high)| (low.min(median), high.max(median))) })
    }

    /// Whether the rounds show this to be the higher of the two.
    pub fn is_above(self, other: Self) -> bool {
        let are_apart = self.low().zip(other.high()).is_some_and(|(low, high)| low > high);
        are_apart && six_digits(self.median / other.median) > LEAST_LEAD
    }

    pub fn low(self) -> Option<f64> {
        self.interval.map(|(low, _)| low)
    }

    pub fn high(self) -> Option<f64> {
        self.interval.map(|(_, high)| high)
    }
}

/// How many of `count` rounds the interval leaves out at each end. Each round is as likely to lie below the true
/// median as above it, so the number below is binomial.
fn outliers(count: usize) -> usize {
    let (mut chance, mut at_most) = (0.5_f64.powi(count as i32), 0.0);
    let is_unlikely = |&below: &usize| {
        at_most += chance;
        chance *= (count - below) as f64 / (below + 1) as f64;
        at_most <= TAIL
    };
    (0..count / 2).take_while(is_unlikely).last().unwrap_or(0)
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

/// Like [`largest`], for sizes that fit if they need at most `room`. It takes few tries if the need grows about evenly.
pub fn largest_within(most: u64, room: u64, need: impl Fn(u64) -> u64) -> u64 {
    let [mut low, mut high] = [most.min(1), most].map(|size| (size, need(size)));
    if low.1 > room || high.1 <= room {
        return if low.1 > room { 0 } else { most };
    }
    for turn in 0.. {
        let span = high.0 - low.0;
        if span == 1 {
            break;
        }
        // Halving on every third turn bounds the tries if the need is far from a line.
        let share = if turn % 3 == 2 { 0.5 } else { (room - low.1) as f64 / (high.1 - low.1) as f64 };
        let size = low.0 + ((share * span as f64) as u64).clamp(1, span - 1);
        let tried = (size, need(size));
        if tried.1 <= room { low = tried } else { high = tried }
    }
    low.0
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

    #[test]
    fn one_round_has_no_interval_and_eight_outvote_a_disturbed_one() {
        assert_eq!(Estimate::of([]), None);
        assert_eq!(Estimate::of([4.0]), Some(Estimate { median: 4.0, interval: None }));
        let five = Estimate::of([3.0, 1.0, 5.0, 2.0, 4.0]).unwrap();
        assert_eq!((five.median, five.interval), (3.0, Some((1.0, 5.0))));
        let eight = Estimate::of([10.0, 10.0, 11.0, 1.0, 9.0, 10.0, 10.0, 11.0]).unwrap();
        assert_eq!((eight.median, eight.interval), (10.0, Some((9.0, 11.0))));
    }

    #[test]
    fn nine_intervals_in_ten_hold_the_truth_however_many_rounds_there_are() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut noisy = || (0.1 * ((0..12).map(|_| random.f64()).sum::<f64>() - 6.0)).exp();
        for count in [2, 3, 4, 5, 8, 11, 30, 100] {
            let intervals =
                (0..2000).map(|_| Estimate::of((0..count).map(|_| noisy())).unwrap().interval.unwrap());
            let hits = intervals.filter(|&(low, high)| (low..=high).contains(&1.0)).count();
            assert!((1760..1940).contains(&hits), "{hits} with {count} rounds");
        }
    }

    #[test]
    fn interpolating_finds_what_halving_finds() {
        let needs: [fn(u64) -> u64; 3] =
            [|size| 50 + 3 * size, |size| size * size, |size| size.next_multiple_of(256)];
        for (need, room) in
            needs.into_iter().flat_map(|need| [0, 53, 1000, 70_000, u64::MAX].map(|room| (need, room)))
        {
            assert_eq!(largest_within(100_000, room, need), largest(100_000, |size| need(size) <= room));
        }
    }
}
