//! Measuring in this process: filling, verifying, timing and tuning.

pub mod cases;
mod class;
mod golden;
mod job;
mod library;
mod pacer;
mod profile;
mod race;
mod read_speed;
mod resident;
mod roofline;
mod runner;
mod session;
#[cfg(test)]
mod tests;
mod timing;
mod transfer;
mod tuner;
mod tuning_cache;
mod verify;

use class::Class;
pub use golden::{Deviation, compare};
pub use job::{Job, Measurement};
pub use library::{Gpu, Loaded, Options, Planned};
use pacer::Pacer;
pub use profile::OpTime;
pub use read_speed::ReadSpeed;
use resident::Resident;
pub use roofline::Roofline;
use runner::Runner;
pub use session::Session;
pub use timing::{Timing, TimingStop};
pub use tuner::{Choices, Policy, Tuned, cached_choices, tune};
use verify::Coverage;
