//! Result rows, the files that hold them, and the capacities and comparisons that follow from them.

mod bracket;
mod capacity;
pub mod cells;
mod compare;
mod file;
mod names;
mod pairing;
mod pool;
mod read;
mod row;
mod search;
mod shape;
#[cfg(test)]
mod tests;

pub use capacity::{Bound, Capacity};
pub use compare::{Change, Comparison, Pair, RatioBound};
pub use file::ResultFile;
pub use pairing::pairs;
pub use pool::{Card, Cell, safe_on_all};
pub use read::{EMPTY_CELLS, is_named_like_results, read_all, read_rows};
pub use row::{
    Conditions, DeviceInfo, Evidence, Finding, Limits, METHOD_VERSION, Row, SCHEMA_VERSION, Stamp,
};
pub use search::{Probe, Search, Searches};
pub use shape::Shape;
