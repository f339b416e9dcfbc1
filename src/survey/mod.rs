//! Measuring an adapter and keeping the rows: what `bench`, `ceiling` and `run` have in common.

mod journal;
mod prepare;
pub mod resume;
mod target;

use std::path::PathBuf;
use std::time::Duration;

pub use journal::Journal;

use crate::adapter::Adapter;
use crate::guard::{self, Guard};
use crate::interrupt::Interrupted;
use crate::measure::OpTime;
use crate::plan::{Layout, PlanLimits};
use crate::probe::{self, AdapterLock, Attempt, Listener, Outcome, ProbeTarget, Prober, SearchSizes};
use crate::results::{Capacity, DeviceInfo, Row, Shape};
use crate::status::Status;
use crate::tune::{Choices, Policy};
use crate::workload::{Axis, Growth, Workload};
use crate::{Error, host};

#[derive(Clone, Debug)]
pub struct Settings {
    /// The `vramceil` binary, from which workers are started.
    pub program: PathBuf,
    pub max_memory_bytes: Option<u64>,
    pub host_share: Option<f64>,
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

/// Receives a survey's progress.
pub trait Observer: Listener {
    fn tuning(&self, shape: &Shape);
    fn roofline(&self);
    fn probing(&self, shape: &Shape);
    fn found(&self, row: &Row);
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
    lock: &'a AdapterLock,
    choices: Choices,
    /// The axis that is grown, during a search.
    axis: Option<Axis>,
    /// Whether another run was using the adapter when the latest probe began.
    began_shared: bool,
    per_op: bool,
}

impl<'a> Survey<'a> {
    pub fn new(
        lock: &'a AdapterLock,
        settings: &'a Settings,
        policy: Policy,
        journal: &'a mut Journal,
        observer: &'a dyn Observer,
    ) -> Self {
        let adapter = &lock.adapter;
        let free_bytes = guard::host_free_for_search(adapter, lock.host_free_bytes, host::free_bytes());
        let guard = Guard {
            max_memory_bytes: settings.max_memory_bytes,
            ..Guard::on_host(adapter, free_bytes, settings.host_share)
        };
        let silence = settings.probe_timeout;
        Self {
            prober: Prober::new(&settings.program, adapter, silence, guard.host_floor_bytes, observer),
            guard: guard.within(journal.safe_bytes_after_reset(&DeviceInfo::new(adapter), silence)),
            choices: Choices::default(),
            axis: None,
            began_shared: false,
            per_op: false,
            adapter,
            settings,
            policy,
            journal,
            observer,
            lock,
        }
    }

    /// Measures one shape, running its whole step and not a sample. With `per_op`, it returns each op's time.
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
        let outcome =
            Outcome { workload: workload.clone(), planned_bytes: Some(planned_bytes), result, number: None };
        self.record(&outcome)?;
        Ok(outcome.result.map(|measurement| measurement.ops).unwrap_or_default())
    }

    /// Finds a ceiling, resuming from any rows that the journal has for this search. What was found is added
    /// to `capacities` even if the search is cut short.
    pub fn ceiling(mut self, growth: &Growth, capacities: &mut Vec<Capacity>) -> Result<(), Halt> {
        let sizes = SearchSizes::new(growth.clone(), self.adapter, self.settings.shard_bytes, self.guard);
        let (device, fixed) = (self.device(), Shape::of_search(growth));
        let rows = self.journal.search(&device, &fixed);
        let history = rows.iter().filter_map(|row| self.earlier_attempt(row, &sizes)).collect();

        self.axis = Some(growth.axis);
        self.prober.limit_time(self.settings.time_limit);
        let result = probe::find_ceiling(&sizes, history, &mut self);
        capacities.extend(Capacity::of_rows(&self.journal.search(&device, &fixed)).pop());
        result
    }

    /// Converts an earlier row to an attempt for a resumed search. A row that was stopped by a limit that has
    /// since been raised gives `None`, so that it does not stop the search again.
    fn earlier_attempt(&self, row: &Row, sizes: &SearchSizes) -> Option<Attempt> {
        let attempt = row.attempt()?;
        let still_holds = match attempt.status {
            Status::TimeLimit => row.conditions.time_limit_s >= Some(self.settings.time_limit.as_secs_f64()),
            Status::Unsupported => self.adapter.admit(sizes.growth.at(1).dtype).is_err(),
            status if status.is_our_limit() => {
                sizes.admit(attempt.steps).is_err_and(|limit| limit.status == status)
            }
            _ => (1..=sizes.growth.max_steps()).contains(&attempt.steps),
        };
        still_holds
            .then(|| Attempt { may_be_reset: row.may_be_reset(self.settings.probe_timeout), ..attempt })
    }

    pub fn device(&self) -> DeviceInfo {
        DeviceInfo::new(self.adapter)
    }

    fn limits(&self) -> PlanLimits {
        PlanLimits::new(self.adapter, self.settings.shard_bytes)
    }

    fn shape(&self, workload: &Workload) -> Shape {
        Shape::new(workload, self.axis)
    }
}
