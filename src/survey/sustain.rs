//! Keeps a bench's step running, to see whether its speed lasts.

use std::time::Duration;

use super::{Activity, Visit};
use crate::base::interrupt::Interrupted;
use crate::base::units::format_ns;
use crate::device::measure::Purpose;
use crate::probe::Recording;
use crate::results::{LEAST_SUSTAINED_STEPS, Row, Sensed, SpeedUnit, Sustained};

/// How a sustained step is doing, over the latest tenth of its time.
pub struct Moment {
    pub seconds: f64,
    pub length: Duration,
    pub speed: (f64, SpeedUnit),
    pub sensed: Sensed,
}

impl Visit<'_> {
    /// Adds the result to `row`, which sums up the bench's rounds. If the user interrupts, that covers the time so far.
    pub(super) fn sustain(&mut self, row: &mut Row, length: Duration) -> Result<(), Interrupted> {
        let (Some((speed, unit)), Some(step_ns)) = (row.finding.speed(&row.shape), row.finding.median_ns)
        else {
            return Ok(());
        };
        let (per_step, observer, mut tenths) = (speed * step_ns as f64 / 1e9, self.observer, 0.0);
        let show = |recording: &Recording| {
            let (seconds, tenth) = (recording.seconds(), length.as_secs_f64() / 10.0);
            if (seconds / tenth).floor() > tenths {
                tenths = (seconds / tenth).floor();
                let latest = 1.0 - tenth / seconds..1.0;
                let speed = (per_step * recording.steps_per_s(latest.clone()), unit);
                observer.sustained(&Moment {
                    seconds,
                    length,
                    speed,
                    sensed: Sensed::new(&recording.sensors(latest)),
                });
            }
        };
        observer.begin(Activity::Sustaining(&row.shape, length));
        let job = self.job(&self.test.workload, Purpose::Sustain(length));
        let (reply, recording) = self.prober.record(job, show);
        row.conditions = self.conditions();
        match (&reply, Sustained::new(&recording, per_step)) {
            (Ok(Err(fault)), _) => {
                let planned_bytes = row.finding.planned_bytes;
                *row = self.row_of_rounds(planned_bytes, Err(fault.clone()), None, &[], row.peaks);
                observer.warn(&format!("the step failed after it was sustained for {:.0} s", recording.seconds()));
            }
            (_, Some(sustained)) => row.sustained = sustained,
            (Err(Interrupted), None) => {}
            (Ok(_), None) => observer.warn(&format!(
                "a step takes {}, which is too long for a tenth of the time to have its own speed\n  give --sustain {} or more",
                format_ns(step_ns),
                (2 * LEAST_SUSTAINED_STEPS as u64 * step_ns).div_ceil(1_000_000_000).max(2 * length.as_secs())
            )),
        }
        reply.map(drop)
    }
}
