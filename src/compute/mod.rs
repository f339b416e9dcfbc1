//! Tensors, ops and their kernels, and the plan of a graph. Nothing here needs a GPU.

pub mod adapter;
pub mod graph;
pub mod kernels;
pub mod ops;
pub mod plan;
pub mod reference;
pub mod tensor;
