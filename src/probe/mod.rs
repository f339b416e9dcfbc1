//! Probing in a worker process, and the search for a ceiling.

mod ceiling;
mod claim;
mod ladder;
mod prober;
mod process;
mod protocol;
mod search;
#[cfg(test)]
mod tests;
mod worker;

pub use ceiling::{Outcome, Subject, find_ceiling};
pub use claim::Claim;
pub use ladder::Ladder;
pub use prober::{Prober, adapters};
pub use search::{Attempt, is_narrow};
pub use worker::serve;
