//! Measuring in this process: filling, verifying, timing and tuning.

mod bench;
pub mod cases;
mod class;
mod compare;
mod job;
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

pub use bench::{Gpu, Loaded, Options, Planned};
use class::Class;
pub use compare::{Comparison, compare};
pub use job::{Job, Measurement};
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
