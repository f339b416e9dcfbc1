//! One probe in this process: make a size resident, verify it, and time it.

use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::OpTime;
use crate::exec::{ReadSpeed, Runner, Session, Timing, timing};
use crate::status::{Fault, Stage};
use crate::tune::Choices;
use crate::verify::Coverage;
use crate::workload::Workload;

/// The most time that a sampled step's dispatches get.
const SAMPLE_TIME: Duration = Duration::from_millis(600);
const LONG_STEP: Duration = Duration::from_secs(2);
const LONG_NODE: Duration = Duration::from_millis(25);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub workload: Workload,
    pub shard_bytes: Option<u64>,
    pub choices: Choices,
    /// A step expected to take longer than this is sampled.
    pub step_limit: Option<Duration>,
    /// How long to keep timing a step that stays noisy.
    pub timing_cap: Duration,
    /// Whether a spill ends the probe, as it does in a search.
    pub stops_at_spill: bool,
    /// In a search, how fast memory read at a size that did not spill.
    pub safe_gbps: Option<f64>,
    /// Whether to time each op as well.
    pub per_op: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub kernels: String,
    /// The median, or for a sampled step what its sample implies. Rates are derived from it.
    pub step_ns: f64,
    /// `None` if the step was sampled.
    pub timing: Option<Timing>,
    pub read_speed: Option<ReadSpeed>,
    pub ops: Vec<OpTime>,
}

impl Job {
    pub fn measure(&self, session: &Rc<Session>) -> Result<Measurement, Fault> {
        let plan = self.choices.plan(self.workload.graph(), &session.adapter, self.shard_bytes)?;
        let runner = Runner::load_unless_spilled(session, plan, self.safe_gbps)?;
        let read_speed = runner.memory.read_speed(self.safe_gbps)?;
        if let Some(speed) = read_speed.filter(|_| self.stops_at_spill) {
            speed.deny_spill(self.safe_gbps).map_err(|spill| spill.at(Stage::Check))?;
        }
        let kernels = runner.plan.kernel_names();
        if let Some(limit) = self.step_limit
            && runner.plan.estimated_step_seconds() > limit.as_secs_f64()
        {
            let seconds = runner.verify_sample(limit.min(SAMPLE_TIME))?;
            return Ok(Measurement {
                kernels,
                step_ns: seconds * 1e9,
                timing: None,
                read_speed,
                ops: Vec::new(),
            });
        }
        // The verified step waits after every node and is the first to write its outputs, so it can stand as
        // a timing only if it and its nodes are long.
        let mut first = runner.verify(Coverage::Spots)?.elapsed;
        if first < LONG_STEP.max(LONG_NODE * runner.plan.schedules.len() as u32) {
            first = Duration::ZERO;
        }
        let timing = timing::time(first, self.timing_cap, |steps| runner.time_steps(steps))?;
        let ops = if self.per_op { runner.profile()? } else { Vec::new() };
        Ok(Measurement { kernels, step_ns: timing.step_ns.median, timing: Some(timing), read_speed, ops })
    }
}
