//! Measuring an adapter and keeping the rows: what `bench`, `ceiling` and `run` have in common.

mod journal;
mod prepare;
mod subject;
pub mod suite;

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use journal::Journal;

use crate::Error;
use crate::adapter::Adapter;
use crate::guard::Guard;
use crate::interrupt::Interrupted;
use crate::measure::{Choices, OpTime, Policy};
use crate::plan::{BufferLimits, Layout};
use crate::probe::{self, Claim, Ladder, Outcome, Prober, Subject};
use crate::results::{Capacity, Device, Row, Shape};
use crate::status::{Stage, Status};
use crate::workload::{Axis, Growth, Workload};

#[derive(Clone, Debug)]
pub struct Settings {
    /// The `vramceil` binary, for workers.
    pub program: PathBuf,
    pub max_memory_bytes: Option<u64>,
    pub time_limit: Duration,
    pub step_limit: Duration,
    pub probe_timeout: Duration,
    pub shard_bytes: Option<u64>,
}

/// Why a command ends early.
#[derive(Debug)]
pub enum Halt {
    Interrupted,
    Error(Error),
}

impl From<Interrupted> for Halt {
    fn from(_: Interrupted) -> Self {
        Self::Interrupted
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// Who is told how things are going.
pub trait Observer {
    fn tuning(&self, shape: &Shape);
    fn roofline(&self);
    fn probing(&self, shape: &Shape);
    fn stage(&self, stage: Stage);
    fn found(&self, row: &Row);
    fn warn(&self, message: &str);
}

/// One search or one bench on one adapter.
pub struct Survey<'a> {
    adapter: &'a Adapter,
    settings: &'a Settings,
    policy: Policy,
    journal: &'a mut Journal,
    observer: &'a dyn Observer,
    prober: Prober<'a>,
    guard: Guard,
    claim: &'a Claim,
    choices: Choices,
    /// The axis and the deadline, during a search.
    search: Option<(Axis, Instant)>,
    per_op: bool,
}

impl<'a> Survey<'a> {
    pub fn new(
        claim: &'a Claim,
        settings: &'a Settings,
        policy: Policy,
        journal: &'a mut Journal,
        observer: &'a dyn Observer,
    ) -> Self {
        let adapter = &claim.adapter;
        Self {
            prober: Prober::new(&settings.program, adapter, settings.probe_timeout, |stage| {
                observer.stage(stage)
            }),
            guard: Guard::new(adapter, settings.max_memory_bytes)
                .within(journal.safe_bytes_after_reset(&Device::new(adapter))),
            choices: Choices::default(),
            search: None,
            per_op: false,
            adapter,
            settings,
            policy,
            journal,
            observer,
            claim,
        }
    }

    /// Measures one shape, running its step whole. With `per_op` it gives each op's time too.
    pub fn bench(mut self, workload: &Workload, per_op: bool) -> Result<Vec<OpTime>, Halt> {
        self.per_op = per_op;
        let planned_bytes = Layout::new(&workload.graph(), self.limits())?.planned_bytes();
        let result = match self.guard.admit(planned_bytes) {
            Ok(()) => self.probe(workload, None, false)?,
            Err(limit) => Err(limit),
        };
        if result.as_ref().is_ok_and(|found| found.read_speed.is_some_and(|speed| speed.has_collapsed(None)))
        {
            self.observer
                .warn("part of the memory reads far more slowly than the rest, as it does after a spill");
        }
        let outcome = Outcome {
            workload: workload.clone(),
            planned_bytes: Some(planned_bytes),
            result,
            spilled: false,
        };
        self.record(&outcome)?;
        Ok(outcome.result.map(|measurement| measurement.ops).unwrap_or_default())
    }

    /// Finds a ceiling, going on from any rows that the journal has for this search. What was found is
    /// added to `capacities` even if the search is cut short.
    pub fn ceiling(mut self, growth: &Growth, capacities: &mut Vec<Capacity>) -> Result<(), Halt> {
        let ladder = Ladder::new(growth.clone(), self.adapter, self.settings.shard_bytes, self.guard);
        let (device, fixed) = (self.device(), Shape::new(&growth.at(1), Some(growth.axis)).split().0);
        // A stop by a limit that has since been raised is no reason to stop again.
        let still_holds = |row: &Row, steps| match row.finding.status {
            Status::TimeLimit => row.conditions.time_limit_s >= Some(self.settings.time_limit.as_secs_f64()),
            status if status.is_our_limit() => ladder.admit(steps).is_err(),
            _ => (1..=growth.max_steps()).contains(&steps),
        };
        let attempt = |row: &Row| row.attempt().filter(|attempt| still_holds(row, attempt.steps));
        let history = self.journal.search(&device, &fixed).iter().filter_map(attempt).collect();

        self.search = Some((growth.axis, Instant::now() + self.settings.time_limit));
        let result = probe::find_ceiling(&ladder, history, &mut self);
        let mut capacity = Capacity::of_rows(&self.journal.search(&device, &fixed)).pop();
        if let (Some(capacity), Err(_)) = (&mut capacity, &result) {
            capacity.mark_unfinished();
        }
        capacities.extend(capacity);
        result
    }

    pub fn device(&self) -> Device {
        Device::new(self.adapter)
    }

    fn limits(&self) -> BufferLimits {
        BufferLimits::new(self.adapter, self.settings.shard_bytes)
    }

    fn shape(&self, workload: &Workload) -> Shape {
        Shape::new(workload, self.search.map(|(axis, _)| axis))
    }
}
