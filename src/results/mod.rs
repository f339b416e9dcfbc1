//! Result rows, the files that hold them, and the capacities that follow from them.

mod capacity;
pub mod cells;
mod file;
mod read;
mod row;
#[cfg(test)]
mod tests;

pub use capacity::{Bound, Capacity};
pub use file::ResultFile;
pub use read::read_rows;
pub use row::{Conditions, Device, Evidence, Finding, METHOD_VERSION, Row, SCHEMA_VERSION, Shape, Stamp};
