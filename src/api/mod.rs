//! The library's public types, apart from `Workload` and `Error`.

mod ceilings;
mod failure;
mod gpu;

pub use ceilings::{Ceiling, Results};
pub use failure::Failure;
pub use gpu::{Gpu, Loaded, Options, Planned};
