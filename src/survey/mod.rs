//! Measuring an adapter and keeping the rows: what `bench`, `ceiling` and `run` have in common.

mod journal;
pub mod suite;

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use journal::Journal;

use crate::adapter::Adapter;
use crate::guard::Guard;
use crate::interrupt::Interrupted;
use crate::measure::{Choices, Job, Measurement, OpTime, Policy};
use crate::plan::{BufferLimits, Layout};
use crate::probe::{self, Claim, Ladder, Outcome, Prober, Subject};
use crate::results::{Capacity, Conditions, Device, Finding, Limits, METHOD_VERSION, Row, Shape};
use crate::status::{Fault, Stage, Status, may_be_reset};
use crate::workload::{Axis, Growth, Workload};
use crate::{Error, gpu, host, kernels};

/// How long a noisy step is timed for. A search has many sizes to get through.
const BENCH_TIMING: Duration = Duration::from_secs(4);
const SEARCH_TIMING: Duration = Duration::from_millis(400);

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

    /// Makes `choices` cover the workload.
    fn tune(&mut self, workload: &Workload) -> Result<Result<(), Fault>, Interrupted> {
        if self.choices.cover(&workload.graph()) {
            return Ok(Ok(()));
        }
        self.observer.tuning(&self.shape(workload));
        let max_bytes = self.guard.cap().map(|(bytes, _)| bytes);
        let mut tuned = self.prober.tune(workload, &self.policy, max_bytes)?;
        // A driver that refuses a pipeline loses its device.
        let is_of_a_kernel = |fault: &&Fault| {
            matches!(
                (fault.status, fault.stage),
                (Status::Crashed | Status::Killed, _) | (Status::DeviceLost, Some(Stage::Compile))
            )
        };
        while let Some(fault) =
            tuned.as_ref().err().filter(is_of_a_kernel).filter(|_| self.policy == Policy::Tune)
        {
            let rest = if self.prober.forgo_matrix_units() {
                "without the experimental matrix units"
            } else {
                self.policy = Policy::Untuned;
                "with the portable kernels"
            };
            self.observer.warn(&format!("tuning failed with {fault}; going on {rest}"));
            tuned = self.prober.tune(workload, &self.policy, max_bytes)?;
        }
        Ok(tuned.map(|tuned| {
            tuned.warnings.iter().for_each(|warning| self.observer.warn(warning));
            self.choices = tuned.choices;
        }))
    }

    /// Measures the adapter's roofline, unless this run has. Rows do without it if that fails.
    fn find_roofline(&mut self) -> Result<Result<(), Fault>, Interrupted> {
        let device = self.device();
        if self.journal.roofline(&device).is_some() {
            return Ok(Ok(()));
        }
        self.observer.roofline();
        let measured = self.prober.roofline(self.guard.cap().map(|(bytes, _)| bytes))?;
        self.journal.rooflines.push((device, measured.clone().unwrap_or_default()));
        Ok(measured.map(drop).or_else(|fault| {
            if may_be_reset(fault.status, fault.stage, &fault.detail) {
                return Err(fault);
            }
            self.observer.warn(&format!(
                "the adapter's own limits are unknown, as measuring them failed with {fault}"
            ));
            Ok(())
        }))
    }

    /// What has to be known before a probe. The time that takes is not the search's.
    fn prepare(&mut self, workload: &Workload) -> Result<Result<(), Fault>, Interrupted> {
        let start = Instant::now();
        let prepared = match self.tune(workload)? {
            Ok(()) => self.find_roofline()?,
            failed => failed,
        };
        if let Some((_, deadline)) = &mut self.search {
            *deadline += start.elapsed();
        }
        Ok(prepared)
    }

    fn conditions(&self) -> Conditions {
        let in_search = |limit: Duration| self.search.map(|_| limit.as_secs_f64());
        Conditions {
            shard_bytes: self.limits().shard_bytes,
            tuned: self.policy == Policy::Tune,
            max_memory_bytes: self.guard.max_memory_bytes,
            host_guard_bytes: self.guard.host_guard_bytes,
            budget_guard_bytes: self.guard.budget_guard_bytes,
            process_limit_bytes: host::process_limit_bytes(),
            time_limit_s: in_search(self.settings.time_limit),
            step_limit_s: in_search(self.settings.step_limit),
            probe_timeout_s: self.settings.probe_timeout.as_secs_f64(),
            shared_adapter: self.claim.is_shared(),
            tool_version: env!("CARGO_PKG_VERSION").into(),
            wgpu_version: gpu::WGPU_VERSION.into(),
            method_version: METHOD_VERSION,
            shader_hash: kernels::shader_hash(),
            os: host::os(),
        }
    }
}

impl Subject for Survey<'_> {
    type Stop = Halt;

    fn probe(
        &mut self,
        workload: &Workload,
        safe_gbps: Option<f64>,
        near_ceiling: bool,
    ) -> Result<Result<Measurement, Fault>, Halt> {
        if let Err(fault) = self.adapter.admit(workload.dtype) {
            return Ok(Err(fault));
        }
        if let Err(fault) = self.prepare(workload)? {
            // What the driver granted a trial says nothing of this size.
            let detail = format!("while trying the kernels, {}", fault.detail);
            return Ok(Err(Fault { detail, granted_bytes: None, ..fault }));
        }
        if near_ceiling {
            self.prober.retire_worker();
        }
        self.observer.probing(&self.shape(workload));
        let job = Job {
            workload: workload.clone(),
            shard_bytes: self.settings.shard_bytes,
            choices: self.choices.clone(),
            step_limit: self.search.map(|_| self.settings.step_limit),
            timing_cap: if self.search.is_some() { SEARCH_TIMING } else { BENCH_TIMING },
            safe_gbps,
            per_op: self.per_op,
        };
        Ok(self.prober.measure(job, self.search.map(|(_, deadline)| deadline))?)
    }

    fn record(&mut self, outcome: &Outcome) -> Result<(), Halt> {
        let device = self.device();
        let roofline = self.journal.roofline(&device).unwrap_or_default();
        let row = Row {
            stamp: self.journal.stamp(),
            device,
            roofline,
            shape: self.shape(&outcome.workload),
            finding: Finding::new(outcome, &roofline),
            footprint: outcome
                .planned_bytes
                .map(|_| outcome.workload.graph().footprint())
                .unwrap_or_default(),
            memory: self.prober.driver_memory(),
            limits: Limits::new(self.adapter),
            conditions: self.conditions(),
        };
        self.observer.found(&row);
        Ok(self.journal.add(row)?)
    }
}
