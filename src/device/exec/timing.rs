//! Repeating a step until its time is known: roughly for a probe, and carefully for a speed that is published.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::stats::Quartiles;
use crate::base::status::Fault;

/// Short steps are repeated until a sample lasts this long, to hide the cost of a submit.
const ROUGH_SAMPLE: Duration = Duration::from_millis(10);
const STEADY_SAMPLE: Duration = Duration::from_millis(40);
const MIN_SAMPLES: usize = 5;
/// An interquartile range below this share of the median ends a rough timing early.
const LOW_NOISE: f64 = 0.03;

/// An idle card takes up to half a second to raise its clock.
pub const WARM_UP: Duration = Duration::from_millis(600);
/// After the warm-up, samples are gathered in windows of this length until two in a row agree.
const WINDOW: Duration = Duration::from_millis(300);
/// Two windows whose medians are this close agree, however little noise they have.
const DRIFT: f64 = 0.01;
/// The longest wait for windows that agree, with the warm-up.
const STEADY_CAP: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimingStop {
    LowNoise,
    TimeCap,
}

/// One timing of some steps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub elapsed: Duration,
    pub step_ns: f64,
    /// A step by the GPU's own clock, where that works.
    pub gpu_ns: Option<f64>,
}

impl Sample {
    pub fn of(elapsed: Duration, steps: u64) -> Self {
        Self { elapsed, step_ns: elapsed.as_nanos() as f64 / steps as f64, gpu_ns: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// There is at least one.
    pub samples: Vec<Sample>,
    pub stop: TimingStop,
}

impl Timing {
    /// The timing of a step that is too long to run again.
    pub fn once(elapsed: Duration) -> Self {
        Self { samples: vec![Sample::of(elapsed, 1)], stop: TimingStop::TimeCap }
    }

    pub fn step_ns(&self) -> Quartiles {
        quartiles(&self.samples)
    }

    pub fn gpu_ns(&self) -> Option<f64> {
        let times: Vec<_> = self.samples.iter().map(|sample| sample.gpu_ns).collect::<Option<_>>()?;
        Some(Quartiles::of(&times).median)
    }
}

fn quartiles(samples: &[Sample]) -> Quartiles {
    Quartiles::of(&samples.iter().map(|sample| sample.step_ns).collect::<Vec<_>>())
}

/// How many steps should outlast `length`, given that `steps` of them took only `elapsed`.
fn lengthened(steps: u64, elapsed: Duration, length: Duration) -> u64 {
    (steps as f64 * length.div_duration_f64(elapsed).min(100.0) * 1.5).ceil() as u64
}

/// Times steps for about `cap`. `first` is the time of a step that has just run. It is the only warm-up, and if it
/// took longer than `cap` it is the one sample.
pub fn rough(
    first: Duration,
    cap: Duration,
    mut run_steps: impl FnMut(u64) -> Result<Sample, Fault>,
) -> Result<Timing, Fault> {
    if first >= cap {
        return Ok(Timing::once(first));
    }
    let (mut samples, mut spent, mut steps) = (Vec::new(), Duration::ZERO, 1);
    loop {
        let sample = run_steps(steps)?;
        spent += sample.elapsed;
        // A sample that is short after a long one shows that the long one was a stall.
        if sample.elapsed < ROUGH_SAMPLE / if samples.is_empty() { 1 } else { 3 } {
            samples.clear();
            steps = lengthened(steps, sample.elapsed, ROUGH_SAMPLE);
            continue;
        }
        samples.push(sample);
        if samples.len() >= MIN_SAMPLES && quartiles(&samples).spread() < LOW_NOISE {
            return Ok(Timing { samples, stop: TimingStop::LowNoise });
        }
        if spent >= cap {
            return Ok(Timing { samples, stop: TimingStop::TimeCap });
        }
    }
}

/// Runs steps until their speed has stopped changing, and keeps only the samples from then on. If it never stops,
/// the last window stands. The adapter has already been at work for `busy_for`, which counts toward the warm-up.
pub fn steady(
    busy_for: Duration,
    mut run_steps: impl FnMut(u64) -> Result<Sample, Fault>,
) -> Result<Timing, Fault> {
    let (mut busy_for, mut earlier, mut window, mut steps) =
        (busy_for.min(WARM_UP), Vec::new(), Vec::new(), 1);
    loop {
        let sample = run_steps(steps)?;
        let is_warm = busy_for >= WARM_UP;
        busy_for += sample.elapsed;
        if sample.elapsed < STEADY_SAMPLE / 2 {
            steps = lengthened(steps, sample.elapsed, STEADY_SAMPLE);
        } else if is_warm {
            window.push(sample);
        }
        if window.iter().map(|sample| sample.elapsed).sum::<Duration>() < WINDOW {
            continue;
        }
        if !earlier.is_empty() && agree(quartiles(&earlier), quartiles(&window)) {
            return Ok(Timing { samples: [earlier, window].concat(), stop: TimingStop::LowNoise });
        }
        if busy_for >= STEADY_CAP {
            return Ok(Timing { samples: window, stop: TimingStop::TimeCap });
        }
        earlier = std::mem::take(&mut window);
    }
}

/// Runs steps for `length`, starting with `steps` of them in a sample. Returns how many a further sample should have.
pub fn keep_busy(
    length: Duration,
    mut steps: u64,
    mut run_steps: impl FnMut(u64) -> Result<Sample, Fault>,
) -> Result<u64, Fault> {
    let mut spent = Duration::ZERO;
    while spent < length {
        let elapsed = run_steps(steps)?.elapsed;
        spent += elapsed;
        if elapsed < STEADY_SAMPLE / 2 {
            steps = lengthened(steps, elapsed, STEADY_SAMPLE);
        }
    }
    Ok(steps)
}

/// Each median must lie within the other window's noise. A window that the change of speed falls in is noisy itself,
/// but its median is still outside the noise of a steady one.
fn agree(a: Quartiles, b: Quartiles) -> bool {
    let admits = |own: Quartiles, other: Quartiles| {
        let margin = (1.5 * own.spread()).max(DRIFT);
        (other.median / own.median - 1.0).abs() <= margin
    };
    admits(a, b) && admits(b, a)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn short_steps_are_repeated_until_the_cost_of_a_submit_is_hidden() {
        let run = |steps| Ok(Sample::of(Duration::from_micros(200 + 10 * steps), steps));
        let timing = rough(Duration::from_micros(210), SECOND, run).unwrap();
        assert!((10_000.0..10_300.0).contains(&timing.step_ns().median), "{timing:?}");
        assert_eq!((timing.samples.len(), timing.stop), (MIN_SAMPLES, TimingStop::LowNoise));
        assert!((10_000.0..10_100.0).contains(&steady(Duration::ZERO, run).unwrap().step_ns().median));
    }

    #[test]
    fn noisy_steps_stop_at_the_cap() {
        let mut millis = [50, 100, 150].into_iter().cycle();
        let run = |steps| Ok(Sample::of(Duration::from_millis(millis.next().unwrap()), steps));
        let timing = rough(SECOND / 10, SECOND, run).unwrap();
        assert_eq!(
            (timing.samples.len(), timing.stop, timing.step_ns().median),
            (11, TimingStop::TimeCap, 1e8)
        );
    }

    #[test]
    fn a_long_step_is_not_run_again() {
        let timing = rough(3 * SECOND, SECOND, |_| panic!("ran again")).unwrap();
        assert_eq!((timing.samples.len(), timing.step_ns().median), (1, 3e9));
    }

    /// Times steps of `step_ms` at full speed, on a card whose speed is a function of the seconds that it has run.
    /// Returns the share of full speed that was measured.
    fn measured(step_ms: f64, speed: impl Fn(f64) -> f64) -> (f64, TimingStop) {
        const TICK: f64 = 1e-4;
        let mut now = 0.0;
        let run = |steps| {
            let (start, mut work) = (now, steps as f64 * step_ms / 1e3);
            while work > 0.0 {
                (work, now) = (work - TICK * speed(now), now + TICK);
            }
            Ok(Sample::of(Duration::from_secs_f64(now - start), steps))
        };
        let timing = steady(Duration::ZERO, run).unwrap();
        (step_ms * 1e6 / timing.step_ns().median, timing.stop)
    }

    #[test]
    fn a_ramp_does_not_show_whatever_its_shape_and_the_length_of_a_step() {
        for step_ms in [0.01, 1.0, 15.0, 90.0, 400.0, 2500.0] {
            for ramp in [0.0, 0.25, 0.5, 0.8, 1.0] {
                let sudden = measured(step_ms, |now| if now < ramp { 0.5 } else { 1.0 }).0;
                let gradual = measured(step_ms, |now| (0.2 + 0.4 * now / ramp.max(1e-9)).min(1.0)).0;
                assert!(sudden > 0.99 && gradual > 0.97, "{step_ms} ms, {ramp} s: {sudden}, {gradual}");
            }
        }
    }

    #[test]
    fn a_card_that_throttles_at_once_has_its_lower_speed_and_one_that_never_settles_says_so() {
        let (throttled, stop) = measured(1.0, |now| if now < 0.9 { 1.0 } else { 0.7 });
        assert!((throttled - 0.7).abs() < 0.01 && stop == TimingStop::LowNoise, "{throttled}");
        assert_eq!(measured(1.0, |now| 1.0 + now).1, TimingStop::TimeCap);
    }
}
