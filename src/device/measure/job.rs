//! One probe or one round in this process: make a size resident, verify it, and time it.

use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::OpTime;
use crate::base::stats::Estimate;
use crate::base::status::{Fault, Stage};
use crate::device::exec::{ReadSpeed, Runner, Sample, Session, Sign, Timing, TimingStop, timing};
use crate::device::tune::Choices;
use crate::device::verify::Coverage;
use crate::workload::Request;

/// The most time that the checked dispatches of a sampled step get.
const SAMPLE_TIME: Duration = Duration::from_millis(600);
/// The longest that a probe is timed for. A search has many, and their speeds only draw its curve.
const PROBE_TIMING: Duration = Duration::from_millis(300);
/// How far two clocks that both work may disagree.
const CLOCK_MARGIN: f64 = 1.05;
/// The verified step waits after every node and is the first to write its outputs, so it can stand as a timing only
/// if it and its nodes are long. In a round, it must also be so long that a ramp is lost in it.
const LONG_NODE: Duration = Duration::from_millis(25);
const LONG_PROBE: Duration = Duration::from_millis(500);
const LONG_ROUND: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    /// To learn whether a size fits. A spill ends it, and is judged against the read speed at a safe size, if
    /// there is one.
    Probe { safe_gbps: Option<f64> },
    /// To measure a speed, and with `per_op` that of each op as well. The step runs on until it has run for
    /// `least_load`, so that a slow sensor can be read.
    Round { per_op: bool, least_load: Duration },
    /// To keep the step running for this long. Only the samples that are announced meanwhile give its speed.
    Sustain(Duration),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub workload: Request,
    pub shard_bytes: Option<u64>,
    pub choices: Choices,
    /// A step expected to take longer than this is sampled.
    pub step_limit: Option<Duration>,
    pub purpose: Purpose,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub kernels: String,
    /// The median, or for a sampled step what its sample implies. Rates are derived from it.
    pub step_ns: f64,
    /// `None` if the step was sampled.
    pub timing: Option<Timing>,
    pub uses_matrix_units: bool,
    pub read_speed: Option<ReadSpeed>,
    pub ops: Vec<OpTime>,
}

impl Job {
    pub fn measure(&self, session: &Rc<Session>) -> Result<Measurement, Fault> {
        let plan = self.choices.plan(self.workload.graph(), &session.adapter, self.shard_bytes)?;
        let (is_probe, safe_gbps) = match self.purpose {
            Purpose::Probe { safe_gbps } => (true, safe_gbps),
            Purpose::Round { .. } | Purpose::Sustain(_) => (false, None),
        };
        let runner = Runner::load_unless_spilled(session, plan, safe_gbps)?;
        let read_speed = runner.memory.read_speed(safe_gbps)?;
        if let Some(speed) = read_speed.filter(|_| is_probe) {
            speed.deny_spill(safe_gbps).map_err(|spill| spill.at(Stage::Check))?;
        }
        let (kernels, uses_matrix_units) = (runner.plan.kernel_names(), runner.plan.uses_matrix_units());
        let found = Measurement { kernels, uses_matrix_units, read_speed, ..Measurement::default() };

        if let Purpose::Sustain(length) = self.purpose {
            return sustain(&runner, length).map(|()| found);
        }
        let is_exceeded = |limit: &Duration| runner.plan.estimated_step_seconds() > limit.as_secs_f64();
        let step_ns = match self.step_limit.filter(is_exceeded) {
            Some(limit) if is_probe => 1e9 * runner.verify_sample(limit.min(SAMPLE_TIME))?,
            Some(_) => {
                runner.verify_sample(Duration::ZERO)?;
                timing::steady(session.busy_for(), |patches| runner.time_sample(patches))?.step_ns().median
            }
            None => {
                let timing = time_whole_steps(&runner, self.purpose)?;
                let ops = if matches!(self.purpose, Purpose::Round { per_op: true, .. }) {
                    runner.profile()?
                } else {
                    Vec::new()
                };
                return Ok(Measurement {
                    step_ns: timing.step_ns().median,
                    timing: Some(timing),
                    ops,
                    ..found
                });
            }
        };
        Ok(Measurement { step_ns, ..found })
    }
}

fn time_whole_steps(runner: &Runner, purpose: Purpose) -> Result<Timing, Fault> {
    let first = runner.verify(Coverage::Spots)?.elapsed;
    let long_step = if matches!(purpose, Purpose::Probe { .. }) { LONG_PROBE } else { LONG_ROUND };
    if first >= long_step.max(LONG_NODE * runner.plan.schedules.len() as u32) {
        return Ok(Timing::once(first));
    }
    let Purpose::Round { least_load, .. } = purpose else {
        return timing::rough(Duration::ZERO, PROBE_TIMING, |steps| sample(runner, steps));
    };
    let (mut spent, mut last_steps) = (Duration::ZERO, 1);
    runner.session().announce(Sign::Load);
    let timing = timing::steady(runner.session().busy_for(), |steps| {
        announced_sample(runner, steps)
            .inspect(|sample| (spent, last_steps) = (spent + sample.elapsed, steps))
    })?;
    timing::keep_busy(least_load.saturating_sub(spent), last_steps, |steps| announced_sample(runner, steps))?;
    Ok(timing)
}

/// The warm-up comes before the load is announced, or a clock that is still rising would hide a later fall.
fn sustain(runner: &Runner, length: Duration) -> Result<(), Fault> {
    runner.verify(Coverage::Spots)?;
    let steps = timing::keep_busy(timing::WARM_UP, 1, |steps| sample(runner, steps))?;
    runner.session().announce(Sign::Load);
    timing::keep_busy(length, steps, |steps| announced_sample(runner, steps)).map(drop)
}

fn sample(runner: &Runner, steps: u64) -> Result<Sample, Fault> {
    let (wall, gpu) = runner.session().device.clocked(|| runner.time_steps(steps))?;
    // The GPU's time lies within the wall's, unless its clock is wrong.
    let gpu = gpu.filter(|&gpu| gpu <= wall.mul_f64(CLOCK_MARGIN));
    Ok(Sample { gpu_ns: gpu.map(|gpu| Sample::of(gpu, steps).step_ns), ..Sample::of(wall, steps) })
}

fn announced_sample(runner: &Runner, steps: u64) -> Result<Sample, Fault> {
    sample(runner, steps).inspect(|&sample| runner.session().announce(Sign::Sample(sample)))
}

impl Measurement {
    /// Sums up rounds as one measurement, whose step is the median of theirs. Also returns the estimate of its rate,
    /// as a multiple of that step's.
    pub fn of_rounds(mut rounds: Vec<Self>) -> Option<(Self, Estimate)> {
        let step_ns = Estimate::of(rounds.iter().map(|round| round.step_ns))?.median;
        let rate = Estimate::of(rounds.iter().map(|round| step_ns / round.step_ns))?;
        let timings: Option<Vec<_>> = rounds.iter_mut().map(|round| round.timing.take()).collect();
        let timing = timings.map(|timings| Timing {
            stop: match timings.iter().all(|timing| timing.stop == TimingStop::TimeCap) {
                true => TimingStop::TimeCap,
                false => TimingStop::LowNoise,
            },
            samples: timings.into_iter().flat_map(|timing| timing.samples).collect(),
        });
        let ops = rounds.iter_mut().flat_map(|round| std::mem::take(&mut round.ops)).collect();
        rounds.sort_by(|a, b| a.step_ns.total_cmp(&b.step_ns));
        Some((Self { step_ns, timing, ops, ..rounds.swap_remove(rounds.len() / 2) }, rate))
    }
}
