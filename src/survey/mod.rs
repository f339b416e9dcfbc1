//! Measuring tests on an adapter and keeping the rows: what `bench`, `ceiling` and `run` have in common.

mod journal;
mod prepare;
mod record;
pub mod resume;
mod rounds;
mod search;
pub mod suite;
mod sustain;

use std::path::PathBuf;
use std::time::Duration;

pub use journal::Journal;
pub use sustain::Moment;

use self::suite::Test;
use crate::Error;
use crate::base::host;
use crate::compute::adapter::Adapter;
use crate::compute::plan::PlanLimits;
use crate::device::guard::{self, Guard};
use crate::device::measure::{Job, OpTime, Purpose};
use crate::device::tune::{Kernels, Policy};
use crate::probe::{AdapterLock, Listener, Prober};
use crate::results::{DEFAULT_ROUNDS, DEFAULT_STEP_LIMIT, DEFAULT_TIME_LIMIT, DeviceInfo, Row, Shape};
use crate::workload::Request;

pub const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
pub const MAX_ROUNDS: u32 = 100;

#[derive(Clone, Debug)]
pub struct Settings {
    /// The binary from which workers are started.
    pub program: PathBuf,
    pub max_memory_bytes: Option<u64>,
    pub host_share: Option<f64>,
    pub time_limit: Duration,
    /// A step that would take longer is sampled. With `None`, every step runs whole.
    pub step_limit: Option<Duration>,
    pub probe_timeout: Duration,
    pub shard_bytes: Option<u64>,
    pub rounds: u32,
}

impl Settings {
    pub fn new(program: PathBuf) -> Self {
        Self {
            program,
            max_memory_bytes: None,
            host_share: None,
            time_limit: DEFAULT_TIME_LIMIT,
            step_limit: Some(DEFAULT_STEP_LIMIT),
            probe_timeout: PROBE_TIMEOUT,
            shard_bytes: None,
            rounds: DEFAULT_ROUNDS,
        }
    }
}

/// What a worker is about to do.
pub enum Activity<'a> {
    Tuning(&'a Shape),
    Roofline,
    Probe(&'a Shape),
    /// A round, and how many there will be.
    Round(&'a Shape, u32, u32),
    Sustaining(&'a Shape, Duration),
}

/// Receives a survey's progress.
pub trait Observer: Listener {
    /// The test called `name`, which is `number` of `count`, is about to begin.
    fn next_test(&self, number: usize, count: usize, name: &str);
    fn begin(&self, activity: Activity);
    fn found(&self, row: &Row);
    fn sustained(&self, moment: &Moment);
}

/// The measuring of tests on one adapter.
pub struct Survey<'a> {
    pub lock: &'a AdapterLock,
    pub settings: &'a Settings,
    pub policy: Policy,
    pub journal: &'a mut Journal,
    pub observer: &'a dyn Observer,
}

impl Survey<'_> {
    /// Finds each search's ceiling and each test's speed, resuming from any rows that the journal has. The tests take
    /// their rounds in turn, so that a disturbance that lasts a while spoils no more than one round of each.
    pub fn measure(&mut self, tests: &[Test]) -> Result<(), Error> {
        let mut kernels = vec![Kernels::new(self.policy.clone()); tests.len()];
        for (at, name) in suite::names(tests).iter().enumerate() {
            self.observer.next_test(at + 1, tests.len(), name);
            if let Some(growth) = &tests[at].growth {
                self.visit(&tests[at], &mut kernels[at], 1).search(growth)?;
            }
            self.visit(&tests[at], &mut kernels[at], 1).take_round()?;
        }
        for round in 2..=self.settings.rounds {
            for (test, kernels) in tests.iter().zip(&mut kernels) {
                self.visit(test, kernels, round).take_round()?;
            }
        }
        Ok(())
    }

    /// Measures all the rounds of one shape, and records them as one row. With `per_op`, it returns each op's time.
    /// With `sustain`, it keeps the step running for that long after the rounds.
    pub fn bench(
        &mut self,
        test: &Test,
        per_op: bool,
        sustain: Option<Duration>,
    ) -> Result<Vec<OpTime>, Error> {
        self.visit(test, &mut Kernels::new(self.policy.clone()), 1).take_all_rounds(per_op, sustain)
    }

    fn visit<'v>(&'v mut self, test: &'v Test, kernels: &'v mut Kernels, round: u32) -> Visit<'v> {
        let Self { lock, settings, observer, .. } = *self;
        let adapter = &lock.adapter;
        let free_bytes = guard::host_free_for_search(adapter, lock.host_free_bytes, host::free_bytes());
        let guard = Guard {
            max_memory_bytes: settings.max_memory_bytes,
            ..Guard::on_host(adapter, free_bytes, settings.host_share)
        };
        let (device, silence) = (DeviceInfo::new(adapter), settings.probe_timeout);
        Visit {
            prober: Prober::new(&settings.program, adapter, silence, guard.host_floor_bytes, observer),
            guard: guard.within(self.journal.safe_bytes_after_reset(&device, silence)),
            journal: self.journal,
            was_shared: false,
            adapter,
            device,
            lock,
            settings,
            observer,
            test,
            kernels,
            round,
        }
    }
}

/// One turn of one test on the adapter: its search, or its rounds. It has the guard that applies at that time.
struct Visit<'a> {
    adapter: &'a Adapter,
    device: DeviceInfo,
    lock: &'a AdapterLock,
    settings: &'a Settings,
    journal: &'a mut Journal,
    observer: &'a dyn Observer,
    test: &'a Test,
    kernels: &'a mut Kernels,
    prober: Prober<'a>,
    guard: Guard,
    /// The round whose measurement of the adapter's own limits the rows get.
    round: u32,
    /// Whether another run was using the adapter at the start of any job since the last row.
    was_shared: bool,
}

impl Visit<'_> {
    fn limits(&self) -> PlanLimits {
        PlanLimits::new(self.adapter, self.settings.shard_bytes)
    }

    fn shape(&self, workload: &Request) -> Shape {
        Shape::new(workload, self.test.growth.as_ref().map(|growth| growth.axis))
    }

    /// Makes a worker's job, which is about to start.
    fn job(&mut self, workload: &Request, purpose: Purpose) -> Job {
        self.was_shared |= self.lock.is_shared(self.observer);
        Job {
            workload: workload.clone(),
            shard_bytes: self.settings.shard_bytes,
            choices: self.kernels.choices.clone(),
            step_limit: self.settings.step_limit,
            purpose,
        }
    }
}
