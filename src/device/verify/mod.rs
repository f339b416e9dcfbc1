//! Checking what an adapter computes, against the ops' f64 references and against PyTorch's files.

pub mod cases;
mod check;
mod golden;
#[cfg(test)]
mod tests;

pub use check::Coverage;
pub use golden::{Deviation, compare};
