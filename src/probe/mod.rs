//! Probing in a worker process, reading the card's sensors meanwhile, and the search for a ceiling.

mod ceiling;
mod clock;
mod control;
mod lock;
mod prober;
mod process;
mod protocol;
mod recording;
mod reference_size;
mod search;
mod sensors;
mod sizes;
mod stderr;
mod stops;
#[cfg(test)]
mod tests;
mod worker;

pub use ceiling::{Outcome, ProbeTarget, find_ceiling};
pub use lock::AdapterLock;
pub use prober::{Listener, Prober, Reply, adapters};
pub use protocol::WORKER_VARIABLE;
pub use recording::Recording;
pub use reference_size::{default_reference, reference_among};
pub use search::is_narrow;
pub use sensors::Reading;
pub use sizes::SearchSizes;
pub use stops::{Attempt, stops};
pub use worker::serve;
