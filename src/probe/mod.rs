//! Probing in a worker process, and the search for a ceiling.

mod ceiling;
mod claim;
mod clock;
mod ladder;
mod prober;
mod process;
mod protocol;
mod search;
mod stderr;
mod stops;
#[cfg(test)]
mod tests;
mod worker;

pub use ceiling::{Outcome, Subject, find_ceiling};
pub use claim::Claim;
pub use ladder::Ladder;
pub use prober::{Listener, Prober, adapters};
pub use search::is_narrow;
pub use stops::{Attempt, stops};
pub use worker::serve;
