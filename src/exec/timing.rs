//! Repeating a step until its time is known.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::stats::Quartiles;
use crate::status::Fault;

/// Short steps are repeated until a sample lasts this long, to hide the cost of a submit.
const SAMPLE_TIME: Duration = Duration::from_millis(10);
const MIN_SAMPLES: usize = 5;
/// An interquartile range below this share of the median ends the timing early.
const LOW_NOISE: f64 = 0.03;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimingStop {
    LowNoise,
    TimeCap,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub step_ns: Quartiles,
    pub samples: usize,
    pub stop: TimingStop,
}

/// Times steps for about `cap`. `first` is the time of a step that has just run. It is a warm-up, unless
/// it alone took longer than `cap`, when warming up no longer matters and it is the one sample.
pub fn time(
    first: Duration,
    cap: Duration,
    mut run_steps: impl FnMut(u64) -> Result<Duration, Fault>,
) -> Result<Timing, Fault> {
    let finish =
        |samples: &[f64], stop| Ok(Timing { step_ns: Quartiles::of(samples), samples: samples.len(), stop });
    if first >= cap {
        return finish(&[first.as_nanos() as f64], TimingStop::TimeCap);
    }
    let (mut samples, mut spent, mut steps) = (Vec::new(), Duration::ZERO, 1);
    loop {
        let elapsed = run_steps(steps)?;
        spent += elapsed;
        // A sample that is short after a long one shows that the long one was a stall.
        if elapsed < SAMPLE_TIME / if samples.is_empty() { 1 } else { 3 } {
            samples.clear();
            let shortfall = SAMPLE_TIME.div_duration_f64(elapsed).min(100.0);
            steps = (steps as f64 * shortfall * 1.5).ceil() as u64;
            continue;
        }
        samples.push(elapsed.as_nanos() as f64 / steps as f64);
        if samples.len() >= MIN_SAMPLES && Quartiles::of(&samples).spread() < LOW_NOISE {
            return finish(&samples, TimingStop::LowNoise);
        }
        if spent >= cap {
            return finish(&samples, TimingStop::TimeCap);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn short_steps_are_repeated_until_the_cost_of_a_submit_is_hidden() {
        let run = |steps| Ok(Duration::from_micros(200 + 10 * steps));
        let timing = time(Duration::from_micros(210), SECOND, run).unwrap();
        assert!((10_000.0..10_300.0).contains(&timing.step_ns.median), "{timing:?}");
        assert_eq!((timing.samples, timing.stop), (MIN_SAMPLES, TimingStop::LowNoise));
    }

    #[test]
    fn noisy_steps_stop_at_the_cap() {
        let mut millis = [50, 100, 150].into_iter().cycle();
        let timing =
            time(SECOND / 10, SECOND, |_| Ok(Duration::from_millis(millis.next().unwrap()))).unwrap();
        assert_eq!((timing.samples, timing.stop, timing.step_ns.median), (11, TimingStop::TimeCap, 1e8));
    }

    #[test]
    fn a_long_step_is_not_run_again() {
        let timing = time(3 * SECOND, SECOND, |_| panic!("ran again")).unwrap();
        assert_eq!((timing.samples, timing.step_ns.median), (1, 3e9));
    }
}
