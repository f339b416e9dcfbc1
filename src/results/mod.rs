//! Result rows, the files that hold them, and the capacities and comparisons that follow from them.

mod bracket;
mod capacity;
mod capacity_row;
mod caveat;
mod ceiling;
mod cell;
pub mod columns;
mod compare;
mod file;
mod identity;
mod names;
mod pairing;
mod pool;
mod read;
mod rooflines;
mod row;
mod search;
mod sensed;
mod settings;
mod shape;
mod speed;
mod sustained;
mod system;
#[cfg(test)]
mod tests;
mod titles;

pub use capacity::{Bound, Capacity};
pub use capacity_row::CapacityRow;
pub use caveat::{Caveat, Caveats};
pub use ceiling::{Ceiling, RatioBound};
pub use cell::Cell;
pub use compare::{Change, Comparison, Pair};
pub use file::{ResultFile, waiting_path};
pub use names::name_tests;
pub use pairing::pairs;
pub use pool::{Card, safe_on_all};
pub use read::{EMPTY_CELLS, is_named_like_results, read_all, read_rows};
pub use rooflines::Peaks;
pub use row::{
    Conditions, Evidence, Finding, Limits, METHOD_VERSION, Row, SCHEMA_VERSION, SpeedUnit, Stamp, SuiteKind,
    Timed,
};
pub use search::{Probe, Round, Search, Searches};
pub use sensed::Sensed;
pub use settings::{DEFAULT_ROUNDS, DEFAULT_STEP_LIMIT, DEFAULT_TIME_LIMIT};
pub use shape::Shape;
pub use speed::{NoSpeed, Speed};
pub use sustained::{LEAST_SUSTAINED_STEPS, Sustained, Trace};
pub use system::System;

pub use crate::compute::adapter::DeviceInfo;
