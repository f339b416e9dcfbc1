//! The library's public types, apart from `Workload` and `Error`.

mod ceilings;
mod gpu;
mod search;
mod suite;

pub use ceilings::{Ceiling, Results, Speed};
pub use gpu::{Gpu, Loaded, Options, Planned};
pub use search::{Search, serve_if_worker};
pub use suite::Suite;
