//! Probing one adapter through workers, with a fresh one after any failure.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::clock::AwakeClock;
use super::process::{Timeouts, Worker};
use super::protocol::{Message, Order, Task};
use super::recording::{POWER_LOAD, Recording};
use super::sensors::Sensors;
use crate::base::interrupt::Interrupted;
use crate::base::status::{Fault, Stage, Status};
use crate::compute::adapter::{Adapter, DriverMemory};
use crate::device::measure::{Job, Measurement, Purpose, Roofline};
use crate::device::tune::{Choices, Kernels, Tuned, cached_choices};
use crate::device::verify::Deviation;
use crate::workload::Request;

const REOPEN_PAUSE: Duration = Duration::from_secs(3);
/// How many times a paused probe is measured again. There is a limit because some schedulers pause jobs in
/// turn, again and again.
const MAX_REMEASUREMENTS: usize = 3;

/// The worker's answer or its fault. The outer error means that the user interrupted.
pub type Reply<T> = Result<Result<T, Fault>, Interrupted>;

/// Receives the start of a load, and then each of its samples.
type OnLoad<'a> = &'a mut dyn FnMut(Message);

/// Receives a worker's stages and warnings.
pub trait Listener {
    fn stage(&self, stage: Stage);
    fn warn(&self, message: &str);
}

/// Lists the adapters from a worker, so that the parent never loads a driver.
pub fn adapters(program: &Path) -> Reply<Vec<Adapter>> {
    let timeouts = Timeouts { silence: Duration::ZERO, time_left: None, host_floor_bytes: 0 };
    despite_stray_signals(|| match Worker::start(program) {
        Ok(mut worker) => worker.ask(&Order::Adapters, timeouts, &mut AwakeClock::start(), &mut drop),
        Err(fault) => Ok(Err(fault)),
    })
}

/// Calls `ask` again if the worker dies, until it has died often enough to rule out a stray signal. A search
/// does its own retries, so that each try gets a row.
fn despite_stray_signals<T>(mut ask: impl FnMut() -> Reply<T>) -> Reply<T> {
    let mut deaths = 1;
    loop {
        match ask()? {
            Err(Fault { status: status @ (Status::Killed | Status::Crashed), .. })
                if deaths < status.tries_to_confirm() =>
            {
                deaths += 1;
            }
            answer => return Ok(answer),
        }
    }
}

pub struct Prober<'a> {
    program: PathBuf,
    adapter: Adapter,
    timeouts: Timeouts,
    listener: &'a dyn Listener,
    worker: Option<Worker>,
}

impl<'a> Prober<'a> {
    /// `program` is the `vramceil` binary. A worker is stopped if it is silent for `silence`, or if the
    /// host's free memory falls below `host_floor_bytes`.
    pub fn new(
        program: &Path,
        adapter: &Adapter,
        silence: Duration,
        host_floor_bytes: u64,
        listener: &'a dyn Listener,
    ) -> Self {
        let timeouts = Timeouts { silence, time_left: None, host_floor_bytes };
        Self { program: program.into(), adapter: adapter.clone(), timeouts, listener, worker: None }
    }

    /// Limits the total time of all later calls of [`Prober::measure`].
    pub fn limit_time(&mut self, limit: Duration) {
        self.timeouts.time_left = Some(limit);
    }

    /// What the driver said of its memory before the latest probe.
    pub fn driver_memory(&self) -> DriverMemory {
        self.adapter.memory
    }

    /// Makes the next request start a new worker, which holds nothing from earlier ones.
    pub fn retire_worker(&mut self) {
        self.worker = None;
    }

    pub fn tune(&mut self, workload: &Request, kernels: &Kernels, max_bytes: Option<u64>) -> Reply<Tuned> {
        if let Some(cached) = cached_choices(&self.adapter, kernels, &workload.graph()) {
            return Ok(Ok(cached));
        }
        let tuned = self.ask(&Task::Tune(workload.clone(), kernels.clone(), max_bytes));
        // The worker still holds the pipelines of the kernels that lost, which would take memory from the
        // probes.
        self.retire_worker();
        tuned
    }

    pub fn roofline(&mut self, streaming: Option<Choices>) -> Reply<Roofline> {
        let task = Task::Roofline(streaming);
        let measure =
            |prober: &mut Self| despite_stray_signals(|| prober.measure_unpaused(&task, false, &mut drop));
        match measure(self)? {
            // Matrix units are experimental in wgpu, and the other limits hold without them.
            Err(fault)
                if fault.stage == Some(Stage::Compile)
                    && !fault.may_be_reset()
                    && !self.adapter.matrix_units.is_empty() =>
            {
                let units = std::mem::take(&mut self.adapter.matrix_units);
                let measured = measure(self);
                self.adapter.matrix_units = units;
                self.retire_worker();
                measured
            }
            measured => Ok(measured),
        }
    }

    /// Does a round or a sustained job in a new worker, and records the card's sensors meanwhile. `on_sample` sees the
    /// recording as it grows.
    pub fn record(
        &mut self,
        mut job: Job,
        mut on_sample: impl FnMut(&Recording),
    ) -> (Reply<Measurement>, Recording) {
        self.retire_worker();
        let (sensors, mut recording) = (Sensors::open(&self.adapter), Recording::default());
        if let (Purpose::Round { least_load, .. }, Some(Sensors { has_power: true, .. })) =
            (&mut job.purpose, &sensors)
        {
            *least_load = POWER_LOAD;
        }
        let mut on_load = |message| match message {
            Message::Sample(sample) => {
                recording.add(Instant::now(), sample, sensors.iter().flat_map(Sensors::take));
                on_sample(&recording);
            }
            _ => recording = Recording::begun(Instant::now()),
        };
        let reply = despite_stray_signals(|| self.measure_observed(job.clone(), &mut on_load));
        // The worker's memory must be free before the next one starts.
        self.retire_worker();
        (reply, recording)
    }

    pub fn measure(&mut self, job: Job) -> Reply<Measurement> {
        self.measure_observed(job, &mut drop)
    }

    fn measure_observed(&mut self, job: Job, on_load: OnLoad) -> Reply<Measurement> {
        let task = Task::Measure(job);
        match self.measure_unpaused(&task, true, on_load)? {
            // The card may still be recovering from the previous worker's exit, so wait and try once more.
            Err(fault) if fault.stage == Some(Stage::Open) && fault.status == Status::DeviceLost => {
                std::thread::sleep(REOPEN_PAUSE);
                self.measure_unpaused(&task, true, on_load)
            }
            answer => Ok(answer),
        }
    }

    pub fn verify(&mut self, case: usize, variant: &str) -> Reply<f64> {
        self.ask(&Task::Verify(case, variant.into()))
    }

    pub fn compare(&mut self, case: &Path, variants: &[String]) -> Reply<Vec<Deviation>> {
        self.ask(&Task::Compare(case.into(), variants.into()))
    }

    /// Measures again if the run was paused, because a pause would look like slowness. The discarded
    /// measurements do not count against the search's time limit, and nothing does unless `is_limited`.
    fn measure_unpaused<T: DeserializeOwned>(
        &mut self,
        task: &Task,
        is_limited: bool,
        on_load: OnLoad,
    ) -> Reply<T> {
        let timeouts =
            Timeouts { time_left: self.timeouts.time_left.filter(|_| is_limited), ..self.timeouts };
        let mut remeasurements = 0;
        loop {
            let mut clock = AwakeClock::start();
            let answer = self.ask_once(task, timeouts, &mut clock, on_load)?;
            let rests_on_timing = answer.as_ref().err().is_none_or(|fault| fault.status == Status::Spill);
            if clock.was_paused && rests_on_timing {
                if remeasurements < MAX_REMEASUREMENTS {
                    remeasurements += 1;
                    continue;
                }
                self.listener.warn("this run keeps being paused, so the next row's speed may be too low");
            }
            if let Some(left) = timeouts.time_left {
                self.timeouts.time_left = Some(left.saturating_sub(clock.elapsed));
            }
            return Ok(answer);
        }
    }

    fn ask<T: DeserializeOwned>(&mut self, task: &Task) -> Reply<T> {
        let timeouts = Timeouts { time_left: None, ..self.timeouts };
        despite_stray_signals(|| self.ask_once(task, timeouts, &mut AwakeClock::start(), &mut drop))
    }

    fn ask_once<T: DeserializeOwned>(
        &mut self,
        task: &Task,
        timeouts: Timeouts,
        clock: &mut AwakeClock,
        on_load: OnLoad,
    ) -> Reply<T> {
        let mut worker = match self.worker.take().map_or_else(|| Worker::start(&self.program), Ok) {
            Ok(worker) => worker,
            Err(fault) => return Ok(Err(fault)),
        };
        let request = Order::On(Box::new(self.adapter.clone()), Box::new(task.clone()));
        let answer = worker.ask(&request, timeouts, clock, &mut |message| match message {
            Message::Stage(stage) => self.listener.stage(stage),
            other => on_load(other),
        })?;
        self.adapter.memory = worker.driver_memory.unwrap_or(self.adapter.memory);
        self.worker = answer.is_ok().then_some(worker);
        Ok(answer.map_err(|fault| self.adapter.interpret(fault)))
    }
}
