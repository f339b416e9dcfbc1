//! Timing variants against each other on a machine whose speed swings.

use std::rc::Rc;
use std::time::Duration;

use super::{Class, Coverage, Runner, Session, timing};
use crate::kernels::Variant;
use crate::plan::{BufferLimits, Choice, Plan};
use crate::status::{Fault, Status};

/// A trial grows until a step takes this long.
const TRIAL_TIME: Duration = Duration::from_millis(20);
const FIRST_ROWS: u64 = 256;
/// Slow enough that the first trial's pieces are safe on any adapter.
const FIRST_WORK_PER_SECOND: f64 = 2e9;
/// Variants this close to the best after a round run in the next too, since a busy machine can halve
/// any one figure. Each variant is judged by its best round.
const ROUND_MARGINS: [f64; 3] = [2.5, 2.0, 1.5];

pub struct Race<'a> {
    pub session: &'a Rc<Session>,
    pub class: Class,
    pub max_bytes: u64,
}

/// A variant's latest trial.
struct Trial {
    choice: Choice,
    rows: u64,
    step: Duration,
    planned_bytes: u64,
}

impl Race<'_> {
    /// The fastest candidate that computes correctly. Each one that does not adds to `warnings`.
    pub fn run(&self, candidates: Vec<Variant>, warnings: &mut Vec<String>) -> Result<Choice, Fault> {
        let mut last_fault = Fault::new(Status::Unsupported, "no kernel fits this adapter's limits");
        let mut field = Vec::new();
        for variant in candidates {
            match self.qualify(variant) {
                Ok(trial) => field.push(trial),
                Err(fault) if matches!(fault.status, Status::WrongResult | Status::Crashed) => {
                    warnings.push(format!("the kernel {variant} is not used, as it failed with {fault}"));
                    last_fault = fault;
                }
                Err(fault) => return Err(fault),
            }
        }
        let speed = |trial: &Trial| trial.choice.work_per_second;
        for margin in ROUND_MARGINS {
            let best = field.iter().map(speed).fold(0.0, f64::max);
            field.retain(|trial| speed(trial) * margin >= best);
            if field.len() < 2 {
                break;
            }
            for trial in &mut field {
                trial.choice.work_per_second =
                    speed(trial).max(speed(&self.trial(trial.choice, trial.rows)?));
            }
        }
        field
            .into_iter()
            .max_by(|a, b| speed(a).total_cmp(&speed(b)))
            .map(|winner| winner.choice)
            .ok_or(last_fault)
    }

    /// Grows a variant's trial until it is large enough to show the variant's speed.
    fn qualify(&self, variant: Variant) -> Result<Trial, Fault> {
        let mut trial = self.trial(Choice { variant, work_per_second: FIRST_WORK_PER_SECOND }, FIRST_ROWS)?;
        while trial.step < TRIAL_TIME && 2 * trial.planned_bytes <= self.max_bytes {
            match self.trial(trial.choice, 2 * trial.rows) {
                Err(fault) if fault.status == Status::DriverOom => break,
                larger => trial = larger?,
            }
        }
        Ok(trial)
    }

    /// Verifies and times a variant. A few rows short, it has to compute a ragged edge too.
    fn trial(&self, choice: Choice, rows: u64) -> Result<Trial, Fault> {
        let limits = BufferLimits::new(&self.session.adapter, None);
        let runner = Runner::load(self.session, Plan::new(self.class.trial(rows - 3), limits, |_| choice)?)?;
        let first = runner.verify(Coverage::Spots)?.elapsed;
        let timing = timing::time(first, 3 * TRIAL_TIME, |steps| runner.time_steps(steps))?;
        let step = Duration::from_nanos(timing.step_ns.lower as u64);
        let Plan { graph, layout, .. } = &runner.plan;
        let work_per_second = graph.nodes[0].work(&graph.nodes[0].space) / step.as_secs_f64();
        Ok(Trial {
            choice: Choice { work_per_second, ..choice },
            rows,
            step,
            planned_bytes: layout.planned_bytes(),
        })
    }
}
