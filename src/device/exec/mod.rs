//! Running a plan on an adapter in this process: allocating, filling, dispatching, timing and reading back.

mod pacer;
mod read_speed;
mod resident;
mod runner;
mod sampling;
mod session;
pub mod timing;
mod transfer;

use pacer::Pacer;
pub use read_speed::{ReadSpeed, is_collapse, may_be_host_memory};
use resident::Resident;
pub use runner::Runner;
pub use session::{Session, Sign};
pub use timing::{Sample, Timing, TimingStop};
