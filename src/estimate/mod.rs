//! Memory without a GPU: `fit` and `explain`.

pub mod explain;
pub mod fit;
