//! Finding a ceiling from a program of one's own.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::{Ceiling, Gpu};
use crate::Error;
use crate::base::status::Stage;
use crate::device::tune::Policy;
use crate::probe::{self, Listener, WORKER_VARIABLE};
use crate::results::{Card, Row};
use crate::survey::suite::Test;
use crate::survey::{Activity, Journal, MAX_ROUNDS, Moment, Observer, Settings, Survey};
use crate::workload::{Axis, Growth, Workload};

static CAN_SERVE: AtomicBool = AtomicBool::new(false);

/// Lets this program be its own worker, which [`Gpu::ceiling`] needs. Call it first in `main`.
///
/// A driver that runs out of memory may crash its process, so a search starts the program again to probe each size.
/// In such a process this function serves the search and never returns. In any other it returns at once.
pub fn serve_if_worker() {
    if std::env::var_os(WORKER_VARIABLE).is_some() {
        probe::serve();
        std::process::exit(0);
    }
    CAN_SERVE.store(true, Ordering::Relaxed);
}

/// How to search for a ceiling. Each `None` is the default of `vramceil ceiling`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Search {
    /// The axis to grow, as for `--grow`.
    pub axis: Option<Axis>,
    /// The size along that axis at which the speed is measured.
    pub speed_at: Option<u64>,
    /// How many times the speed is measured, as for `--rounds`.
    pub rounds: Option<u32>,
    /// The most memory to plan, as for `--max-memory`.
    pub max_memory_bytes: Option<u64>,
    /// The time allowed for the search, as for `--time-limit`.
    pub time_limit: Option<Duration>,
    /// A `vramceil` binary of this version to start the workers from, for a program that cannot call
    /// [`serve_if_worker`], such as a test.
    pub worker: Option<PathBuf>,
}

impl Gpu {
    /// Grows `workload` until it no longer fits, and measures its speed, as `vramceil ceiling` does. Anything that is
    /// [loaded](Gpu::load) meanwhile takes memory from the search.
    pub fn ceiling(&self, workload: &Workload, search: &Search) -> Result<Ceiling, Error> {
        let workload = workload.request();
        let axis = search.axis.unwrap_or(Axis::usual(workload.block, workload.serves()));
        let tests = [Test::search(Growth::new(workload, axis)?, search.speed_at)];
        let usual = Settings::new(search.worker.clone().map_or_else(own_program, Ok)?);
        let settings = Settings {
            max_memory_bytes: search.max_memory_bytes,
            time_limit: search.time_limit.unwrap_or(usual.time_limit),
            rounds: search.rounds.unwrap_or(usual.rounds),
            ..usual
        };
        if !(1..=MAX_ROUNDS).contains(&settings.rounds) {
            let fix = format!("give a number from 1 to {MAX_ROUNDS}");
            return Err(Error::input(format_args!("a speed cannot have {} rounds", settings.rounds), fix));
        }
        let mut journal = Journal::new("ceiling");
        let mut survey = Survey {
            lock: &self.lock,
            settings: &settings,
            policy: Policy::Tune,
            journal: &mut journal,
            observer: &Logger,
        };
        survey.measure(&tests)?;
        let cards = Card::of_run(&journal.rows, &[tests[0].shape()]);
        Ok(Ceiling::new(&cards[0], &cards[0].cells[0]))
    }
}

fn own_program() -> Result<PathBuf, Error> {
    let fix = "call vramceil::serve_if_worker() first in main, or name a vramceil binary in Search::worker";
    if !CAN_SERVE.load(Ordering::Relaxed) {
        return Err(Error::input("a search needs a worker process", fix));
    }
    std::env::current_exe()
        .map_err(|error| Error::environment(format_args!("cannot find this program: {error}"), fix))
}

/// Sends warnings to the `log` crate, and shows no progress.
struct Logger;

impl Listener for Logger {
    fn stage(&self, _: Stage) {}

    fn warn(&self, message: &str) {
        log::warn!("{message}");
    }
}

impl Observer for Logger {
    fn next_test(&self, _: usize, _: usize, _: &str) {}
    fn begin(&self, _: Activity) {}
    fn found(&self, _: &Row) {}
    fn sustained(&self, _: &Moment) {}
}
