//! Probing one adapter through workers, with a fresh one after any failure.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::process::{Patience, Worker};
use super::protocol::{Request, Task};
use crate::adapter::{Adapter, DriverMemory};
use crate::host;
use crate::interrupt::Interrupted;
use crate::kernels::Variant;
use crate::measure::{self, Deviation, Job, Measurement, Policy, Roofline, Tuned};
use crate::status::{Fault, Stage, Status};
use crate::units::GIB;
use crate::workload::Workload;

const REOPEN_PAUSE: Duration = Duration::from_secs(3);

/// The worker's answer or its fault, unless the user interrupted.
pub type Answer<T> = Result<Result<T, Fault>, Interrupted>;

/// Lists the adapters from a worker, so that the parent never loads a driver.
pub fn adapters(program: &Path) -> Answer<Vec<Adapter>> {
    let patience = Patience { silence: Duration::ZERO, deadline: None, host_floor_bytes: 0 };
    match Worker::start(program) {
        Ok(mut worker) => worker.ask(&Request::Adapters, patience, &|_| ()),
        Err(fault) => Ok(Err(fault)),
    }
}

pub struct Prober<'a> {
    program: PathBuf,
    adapter: Adapter,
    silence: Duration,
    on_stage: Box<dyn Fn(Stage) + 'a>,
    worker: Option<Worker>,
    host_floor_bytes: u64,
}

impl<'a> Prober<'a> {
    /// `program` is the `vramceil` binary. A worker silent for `silence` is hung.
    pub fn new(program: &Path, adapter: &Adapter, silence: Duration, on_stage: impl Fn(Stage) + 'a) -> Self {
        let on_stage = Box::new(on_stage);
        // Half of what the guard leaves free, so this trips only if memory goes that was not planned for.
        let host_floor_bytes = (host::free_bytes() / 100 * 15).min(4 * GIB);
        Self {
            program: program.into(),
            adapter: adapter.clone(),
            silence,
            on_stage,
            worker: None,
            host_floor_bytes,
        }
    }

    /// What the driver said of its memory before the latest probe.
    pub fn driver_memory(&self) -> DriverMemory {
        self.adapter.memory
    }

    /// Makes the next request start a new worker, which holds nothing from earlier ones.
    pub fn retire_worker(&mut self) {
        self.worker = None;
    }

    /// Keeps the tuner from the kernels that need them. Gives whether the adapter had any.
    pub fn forgo_matrix_units(&mut self) -> bool {
        !std::mem::take(&mut self.adapter.matrix_units).is_empty()
    }

    pub fn tune(&mut self, workload: &Workload, policy: &Policy, max_bytes: Option<u64>) -> Answer<Tuned> {
        let choices = measure::cached_choices(&self.adapter, policy);
        if choices.cover(&workload.graph()) {
            return Ok(Ok(Tuned { choices, warnings: Vec::new() }));
        }
        let tuned = self.ask(Task::Tune(workload.clone(), policy.clone(), max_bytes), None);
        // The losers' pipelines would take memory from the probes.
        self.retire_worker();
        tuned
    }

    pub fn roofline(&mut self, max_bytes: Option<u64>) -> Answer<Roofline> {
        self.ask(Task::Roofline(max_bytes), None)
    }

    pub fn measure(&mut self, job: Job, deadline: Option<Instant>) -> Answer<Measurement> {
        match self.ask(Task::Measure(job.clone()), deadline)? {
            // A card may still be recovering from the last worker's end.
            Err(fault) if fault.stage == Some(Stage::Open) && fault.status == Status::DeviceLost => {
                std::thread::sleep(REOPEN_PAUSE);
                self.ask(Task::Measure(job), deadline)
            }
            answer => Ok(answer),
        }
    }

    pub fn verify(&mut self, case: usize, variant: Variant) -> Answer<f64> {
        self.ask(Task::Verify(case, variant), None)
    }

    pub fn compare(&mut self, case: &Path, variants: &[Variant]) -> Answer<Vec<Deviation>> {
        self.ask(Task::Compare(case.into(), variants.into()), None)
    }

    fn ask<T: DeserializeOwned>(&mut self, task: Task, deadline: Option<Instant>) -> Answer<T> {
        let mut worker = match self.worker.take().map_or_else(|| Worker::start(&self.program), Ok) {
            Ok(worker) => worker,
            Err(fault) => return Ok(Err(fault)),
        };
        let patience = Patience { silence: self.silence, deadline, host_floor_bytes: self.host_floor_bytes };
        let request = Request::On(Box::new(self.adapter.clone()), Box::new(task));
        let answer = worker.ask(&request, patience, &self.on_stage)?;
        self.adapter.memory = worker.driver_memory.unwrap_or(self.adapter.memory);
        self.worker = answer.is_ok().then_some(worker);
        Ok(answer)
    }
}
