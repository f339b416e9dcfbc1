//! What the parent sees while a worker times a step: the worker's samples, and the card's sensors beside them.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::sensors::{Reading, Throttle};
use crate::base::groups::grouped;
use crate::base::stats::Quartiles;
use crate::device::exec::{Sample, timing};

/// NVML's power is the average of the last second on cards since Ampere. No other sensor is documented to be slower.
const POWER_AVERAGE: Duration = Duration::from_secs(1);
/// From this long after the load begins, a reading of power holds nothing of the time before the card was warm.
const FRESH_POWER: Duration = timing::WARM_UP.saturating_add(POWER_AVERAGE);
/// How long a round keeps its load on if the card can report its power.
pub const POWER_LOAD: Duration = FRESH_POWER.saturating_add(Duration::from_millis(400));
/// NVIDIA's driver may report a slowdown for a moment whenever the clock changes, so one reading proves nothing.
const LEAST_THROTTLED_READINGS: usize = 2;

#[derive(Clone, Debug, Default)]
pub struct Recording {
    /// When the load began, and when its latest sample ended.
    span: Option<Range<Instant>>,
    /// Each sample, with the seconds of all samples up to its end.
    samples: Vec<(f64, Sample)>,
    /// Each reading, with how long the load had lasted.
    readings: Vec<(Duration, Reading)>,
}

impl Recording {
    pub fn begun(now: Instant) -> Self {
        Self { span: Some(now..now), ..Self::default() }
    }

    /// Adds a sample that has just ended, and the readings that were taken up to then.
    pub fn add(&mut self, now: Instant, sample: Sample, readings: impl Iterator<Item = (Instant, Reading)>) {
        let seconds = self.seconds() + sample.elapsed.as_secs_f64();
        let Some(span) = &mut self.span else { return };
        span.end = now;
        self.samples.push((seconds, sample));
        for (at, reading) in readings {
            let age = at.saturating_duration_since(span.start);
            if age >= timing::WARM_UP {
                self.readings.push((
                    age,
                    Reading { power_w: reading.power_w.filter(|_| age >= FRESH_POWER), ..reading },
                ));
            }
        }
    }

    /// How long the steps have run.
    pub fn seconds(&self) -> f64 {
        self.samples.last().map_or(0.0, |&(end, _)| end)
    }

    pub fn sample_count(&self) -> usize {
        self.samples.len()
    }

    /// The steps in a second, between two shares of the whole time. A sample that lies partly there counts in part.
    pub fn steps_per_s(&self, part: Range<f64>) -> f64 {
        let (from, to) = (part.start * self.seconds(), part.end * self.seconds());
        let steps = |&(end, sample): &(f64, Sample)| {
            (end.min(to) - (end - sample.elapsed.as_secs_f64()).max(from)).max(0.0) * 1e9 / sample.step_ns
        };
        self.samples.iter().map(steps).sum::<f64>() / (to - from)
    }

    /// Sums up the readings between two shares of the whole time: the mean power, the highest temperature, the median
    /// clock, and the widest link.
    pub fn sensors(&self, part: Range<f64>) -> Reading {
        let whole = self.span.as_ref().map_or(Duration::ZERO, |span| span.end - span.start);
        let within = whole.mul_f64(part.start)..=whole.mul_f64(part.end);
        let readings =
            || self.readings.iter().filter(|(age, _)| within.contains(age)).map(|(_, reading)| reading);
        let all = |figure: fn(&Reading) -> Option<f64>| {
            Some(Vec::from_iter(readings().filter_map(figure))).filter(|all| !all.is_empty())
        };
        let counts = grouped(readings().flat_map(|reading| &reading.throttles).map(|&why| (why, ())));
        let lasted =
            |(why, times): (Throttle, Vec<()>)| (times.len() >= LEAST_THROTTLED_READINGS).then_some(why);
        Reading {
            power_w: all(|reading| reading.power_w).map(|all| all.iter().sum::<f64>() / all.len() as f64),
            temperature_c: readings().filter_map(|reading| reading.temperature_c).reduce(f64::max),
            clock_mhz: all(|reading| reading.clock_mhz).map(|all| Quartiles::of(&all).median),
            throttles: counts.into_iter().filter_map(lasted).collect(),
            link: readings().filter_map(|reading| reading.link).max(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TENTH: Duration = Duration::from_millis(100);

    /// Records a sample and a reading in each tenth of a second, both of which follow from its number.
    fn recorded(tenths: u32, steps: fn(u32) -> u64, reading: fn(u32) -> Reading) -> Recording {
        let start = Instant::now();
        let mut recording = Recording::begun(start);
        for tenth in 1..=tenths {
            let now = start + TENTH * tenth;
            recording.add(now, Sample::of(TENTH, steps(tenth)), [(now, reading(tenth))].into_iter());
        }
        recording
    }

    #[test]
    fn watts_come_only_from_readings_whose_whole_second_was_under_load() {
        // The card idles at 20 W, and takes 300 W once it is warm.
        let averaged = |tenth: u32| Reading {
            power_w: Some(20.0 + 28.0 * f64::from(tenth.clamp(6, 16) - 6)),
            temperature_c: Some(f64::from(40 + tenth)),
            ..Reading::default()
        };
        let [short, long] = [15, 20].map(|tenths| recorded(tenths, |_| 1, averaged).sensors(0.0..1.0));
        assert_eq!((short.power_w, short.temperature_c), (None, Some(55.0)));
        assert_eq!((long.power_w, long.temperature_c), (Some(300.0), Some(60.0)));
    }

    #[test]
    fn a_throttle_counts_only_if_it_is_seen_twice_after_the_warm_up() {
        let reading = |tenth| {
            let why = match tenth {
                ..6 | 9 => Throttle::Hardware,
                _ => Throttle::Thermal,
            };
            Reading { throttles: [why].into(), ..Reading::default() }
        };
        assert_eq!(recorded(12, |_| 1, reading).sensors(0.0..1.0).throttles, [Throttle::Thermal].into());
    }

    #[test]
    fn a_part_that_cuts_through_samples_has_their_speeds_in_proportion() {
        let recording = recorded(4, |tenth| if tenth <= 2 { 10 } else { 4 }, |_| Reading::default());
        let speeds = [0.0..0.1, 0.4..0.6, 0.9..1.0].map(|part| recording.steps_per_s(part).round());
        assert_eq!(speeds, [100.0, 70.0, 40.0]);
    }
}
