//! How fast each part of the resident memory reads, which is how a spill to host memory shows.
//!
//! A spill slows only the overflow, and an average would hide that. So the memory is cut into equal
//! stretches, old buffers and new alike, and each is timed and judged by itself.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::stats::Quartiles;
use crate::base::status::{Fault, Status};
use crate::base::units::{MIB, three_digits};
use crate::compute::tensor::{Span, VEC4_BYTES};

const STRETCH_BYTES: u64 = 32 * MIB;
/// A stretch of smaller buffers than this would time its dispatches, not its memory.
const MIN_TIMED_BYTES: u64 = MIB;
/// A collapse is a slowdown by more than this. A busy machine swings twofold.
const COLLAPSE: f64 = 3.0;
/// No PCIe link is this fast. Memory that slows but still beats it has only left the card's cache.
const FASTER_THAN_HOST_GBPS: f64 = 100.0;
const MAX_PASSES: usize = 8;
/// The passes in a row that must fail to clear any slow stretch, for the slowness to stand.
const STEADY_PASSES: usize = 2;
/// A stretch that is slow in this many reads in a row, over at least this long, has spilled.
const STEADY_READS: usize = 8;
const STEADY_TIME: Duration = Duration::from_secs(1);

/// Spans of vec4s, each with its buffer, that come to `STRETCH_BYTES`.
pub type Stretch = Vec<(usize, Span)>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadSpeed {
    pub median_gbps: f64,
    pub slowest_gbps: f64,
}

impl ReadSpeed {
    /// Whether any stretch is far slower than at a safe size, or, with none known, than the others.
    pub fn has_collapsed(&self, safe_gbps: Option<f64>) -> bool {
        is_collapse(self.slowest_gbps, safe_gbps.unwrap_or(self.median_gbps))
    }

    /// Ends a probe whose memory has collapsed.
    pub fn deny_spill(&self, safe_gbps: Option<f64>) -> Result<(), Fault> {
        let expected_gbps = safe_gbps.unwrap_or(self.median_gbps);
        if self.has_collapsed(safe_gbps) { Err(spill(self.slowest_gbps, expected_gbps)) } else { Ok(()) }
    }

    fn of(seconds: &[f64]) -> Self {
        let slowest = seconds.iter().copied().fold(0.0, f64::max);
        Self { median_gbps: gbps(Quartiles::of(seconds).median), slowest_gbps: gbps(slowest) }
    }
}

fn gbps(stretch_seconds: f64) -> f64 {
    STRETCH_BYTES as f64 / stretch_seconds / 1e9
}

pub fn is_collapse(gbps: f64, safe_gbps: f64) -> bool {
    gbps * COLLAPSE < safe_gbps && may_be_host_memory(gbps)
}

pub fn may_be_host_memory(gbps: f64) -> bool {
    gbps < FASTER_THAN_HOST_GBPS
}

fn spill(slowest_gbps: f64, expected_gbps: f64) -> Fault {
    let [slow, expected] = [slowest_gbps, expected_gbps].map(three_digits);
    // A row's detail keeps no word with a slash in it.
    let detail = format!("part of the memory reads at {slow} GB a second, against {expected}");
    Fault { slowest_read_gbps: Some(slowest_gbps), ..Fault::new(Status::Spill, detail) }
}

/// Times one stretch. If it stays far slower than `safe_gbps`, the probe ends there, since the rest of a
/// spilled size would only be slow too. If it recovers, its first time stands for [`settle`] to judge: the
/// driver may have moved it to the card in place of another.
pub fn time_or_deny_spill(
    safe_gbps: Option<f64>,
    mut time: impl FnMut() -> Result<f64, Fault>,
) -> Result<f64, Fault> {
    let first = time()?;
    let Some(safe_gbps) = safe_gbps else { return Ok(first) };
    let (mut best, mut reads, mut spent) = (first, 1, first);
    while is_collapse(gbps(best), safe_gbps) {
        if reads >= STEADY_READS && spent >= STEADY_TIME.as_secs_f64() {
            return Err(spill(gbps(best), safe_gbps));
        }
        let seconds = time()?;
        (best, reads, spent) = (best.min(seconds), reads + 1, spent + seconds);
    }
    Ok(first)
}

/// Cuts buffers of these sizes into stretches, and lists the buffers that are left out. The last stretch
/// overlaps the one before it, to be of full length.
pub fn stretches(buffer_bytes: &[u64]) -> (Vec<Stretch>, Vec<usize>) {
    let length = STRETCH_BYTES / VEC4_BYTES;
    let (timed, untimed): (Vec<usize>, _) =
        (0..buffer_bytes.len()).partition(|&i| buffer_bytes[i] >= MIN_TIMED_BYTES);
    // Where each timed buffer would lie if they stood end to end.
    let mut total = 0;
    let mut places = Vec::new();
    for &buffer in &timed {
        let start = total;
        total += buffer_bytes[buffer] / VEC4_BYTES;
        places.push((buffer, Span::new(start, total)));
    }
    if total < length {
        return (Vec::new(), (0..buffer_bytes.len()).collect());
    }
    let stretch = |start: u64| -> Stretch {
        let end = start + length;
        let from = places.partition_point(|(_, place)| place.end <= start);
        let touched = places[from..].iter().take_while(|(_, place)| place.start < end);
        let part =
            |place: Span| Span::new(start.max(place.start) - place.start, end.min(place.end) - place.start);
        touched.map(|&(buffer, place)| (buffer, part(place))).collect()
    };
    (
        (0..total.div_ceil(length)).map(|index| stretch((index * length).min(total - length))).collect(),
        untimed,
    )
}

/// Times all stretches again for as long as that clears slow ones, and keeps each one's best time. Noise
/// moves from pass to pass, and a spill stays. Whole passes keep a slow stretch from being read back out
/// of a cache, or from the card that the driver has just moved it to.
pub fn settle(
    mut best_seconds: Vec<f64>,
    safe_gbps: Option<f64>,
    mut time_again: impl FnMut() -> Result<Vec<f64>, Fault>,
) -> Result<Option<ReadSpeed>, Fault> {
    if best_seconds.is_empty() {
        return Ok(None);
    }
    let mut slow_counts = Vec::new();
    loop {
        let speed = ReadSpeed::of(&best_seconds);
        let safe_gbps = safe_gbps.unwrap_or(speed.median_gbps);
        let slow = best_seconds.iter().filter(|&&seconds| is_collapse(gbps(seconds), safe_gbps)).count();
        slow_counts.push(slow);
        let steady = slow_counts.iter().rev().nth(STEADY_PASSES) == Some(&slow);
        if slow == 0 || steady || slow_counts.len() == MAX_PASSES {
            return Ok(Some(speed));
        }
        for (best, seconds) in best_seconds.iter_mut().zip(time_again()?) {
            *best = best.min(seconds);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The seconds of 100 stretches at 10 GB/s, with those in `slow` at 1 GB/s.
    fn pass(slow: &[usize]) -> Vec<f64> {
        (0..100).map(|i| STRETCH_BYTES as f64 / if slow.contains(&i) { 1e9 } else { 1e10 }).collect()
    }

    #[test]
    fn one_stretch_that_stays_slow_is_a_collapse() {
        let speed = settle(pass(&[0]), Some(10.0), || Ok(pass(&[0]))).unwrap().unwrap();
        assert!(speed.has_collapsed(Some(10.0)) && speed.has_collapsed(None));
        assert!(speed.median_gbps > 9.99, "an average would not have shown it");
    }

    #[test]
    fn slowness_that_moves_about_is_noise() {
        let mut passes = [pass(&[2, 3, 50]), pass(&[3, 60]), pass(&[70])].into_iter();
        let speed = settle(pass(&[1, 2, 3]), Some(10.0), || Ok(passes.next().unwrap())).unwrap().unwrap();
        assert!(!speed.has_collapsed(Some(10.0)));
    }

    #[test]
    fn a_stretch_that_stays_slow_ends_the_probe_and_one_that_recovers_does_not() {
        let [slow, fast] = [pass(&[0])[0], pass(&[])[0]];
        let mut reads = 0;
        let spilled = time_or_deny_spill(Some(10.0), || {
            reads += 1;
            Ok(slow)
        });
        assert_eq!((spilled.unwrap_err().status, reads), (Status::Spill, 30));
        let mut busy = std::iter::repeat_n(slow, 29).chain([fast]);
        assert_eq!(time_or_deny_spill(Some(10.0), || Ok(busy.next().unwrap())), Ok(slow));
        assert_eq!(time_or_deny_spill(None, || Ok(slow)), Ok(slow));
    }

    #[test]
    fn a_twofold_swing_and_leaving_the_cache_are_no_collapse() {
        let steady = |gbps| ReadSpeed { median_gbps: gbps, slowest_gbps: gbps };
        assert!(!steady(5.0).has_collapsed(Some(10.0)));
        assert!(!steady(450.0).has_collapsed(Some(2000.0)));
        assert!(steady(25.0).has_collapsed(Some(450.0)));
    }

    proptest! {
        #[test]
        fn stretches_are_equal_and_with_the_rest_cover_every_byte(
            vec4s in prop::collection::vec(prop_oneof![1..100_000_u64, 1..9_000_000_u64], 1..12),
        ) {
            let bytes: Vec<u64> = vec4s.iter().map(|count| count * VEC4_BYTES).collect();
            let (stretches, untimed) = stretches(&bytes);
            let mut covered = vec![0; bytes.len()];
            for stretch in &stretches {
                prop_assert_eq!(stretch.iter().map(|(_, span)| span.len() * VEC4_BYTES).sum::<u64>(), STRETCH_BYTES);
                for &(buffer, span) in stretch {
                    prop_assert!(span.start <= covered[buffer]);
                    covered[buffer] = covered[buffer].max(span.end);
                }
            }
            for buffer in untimed {
                covered[buffer] = vec4s[buffer];
            }
            prop_assert_eq!(covered, vec4s);
        }
    }
}
