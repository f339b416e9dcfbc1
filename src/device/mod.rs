//! Running a plan on an adapter, in this process. Only `gpu` uses wgpu.

pub mod exec;
pub mod golden;
pub mod gpu;
pub mod guard;
pub mod measure;
pub mod tune;
pub mod verify;
