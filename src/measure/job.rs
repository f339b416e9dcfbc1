//! One probe in this process: make a size resident, verify it, and time it.

use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::OpTime;
use crate::exec::{ReadSpeed, Runner, Session, Timing, timing};
use crate::stats::Quartiles;
use crate::status::{Fault, Stage};
use crate::tune::Choices;
use crate::verify::Coverage;
use crate::workload::Workload;

/// The most time that a sampled step's dispatches get.
const SAMPLE_TIME: Duration = Duration::from_millis(600);
/// How far two clocks that both work may disagree.
const CLOCK_MARGIN: f64 = 1.05;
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
    /// The median step by the GPU's own clock, where that works.
    pub gpu_ns: Option<f64>,
    pub uses_matrix_units: bool,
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
        let (kernels, uses_matrix_units) = (runner.plan.kernel_names(), runner.plan.uses_matrix_units());
        if let Some(limit) = self.step_limit
            && runner.plan.estimated_step_seconds() > limit.as_secs_f64()
        {
            let seconds = runner.verify_sample(limit.min(SAMPLE_TIME))?;
            return Ok(Measurement {
                kernels,
                step_ns: seconds * 1e9,
                timing: None,
                gpu_ns: None,
                uses_matrix_units,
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
        let mut gpu_samples = Vec::new();
        let timing = timing::time(first, self.timing_cap, |steps| {
            let (wall, gpu) = session.device.clocked(|| runner.time_steps(steps))?;
            // The GPU's time lies within the wall's, unless its clock is wrong.
            let gpu = gpu.filter(|&gpu| gpu <= wall.mul_f64(CLOCK_MARGIN));
            gpu_samples.push(gpu.map(|gpu| gpu.as_nanos() as f64 / steps as f64));
            Ok(wall)
        })?;
        // The timing keeps its last samples, and drops any before them that were too short.
        let kept: Option<Vec<f64>> = gpu_samples.into_iter().rev().take(timing.samples).collect();
        let gpu_ns = kept.filter(|samples| !samples.is_empty()).map(|samples| Quartiles::of(&samples).median);
        let ops = if self.per_op { runner.profile()? } else { Vec::new() };
        Ok(Measurement {
            kernels,
            step_ns: timing.step_ns.median,
            timing: Some(timing),
            gpu_ns,
            uses_matrix_units,
            read_speed,
            ops,
        })
    }
}
