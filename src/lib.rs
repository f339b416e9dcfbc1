//! Transformers and their blocks as verified, tuned WGSL kernels on any wgpu adapter.
//!
//! The `vramceil` command finds how large each can grow on a GPU. This library times one shape from
//! a program of your own, on the same code path.
//!
//! ```
//! use vramceil::{Block, Gpu, Workload};
//!
//! let mut workload = Workload::new(Block::Gelu);
//! workload.batch = 2;
//!
//! let gpu = Gpu::open(None)?;
//! let loaded = gpu.load(&workload)?;
//! let step = loaded.time(10)? / 10;
//! println!("{} takes {step:?} with {}", gpu.name(), loaded.kernels());
//! # assert!(!step.is_zero());
//! # Ok::<(), vramceil::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | describe a block or a model | [`Workload`] |
//! | see what it needs before allocating | [`Gpu::plan`] |
//! | verify and time it | [`Gpu::load`], [`Loaded::time`] |
//! | tell a lack of memory from a wrong result | [`Planned::try_load`] |
//! | read what the command measured | [`Results`] |
//!
//! Later versions keep all that these pages show, except the implementations of `clap`'s and `serde`'s
//! traits, which only serve the command.
#![warn(missing_docs, missing_debug_implementations)]
#![deny(unsafe_code)]

mod adapter;
mod api;
mod cli;
mod error;
mod exec;
mod explain;
mod fit;
mod golden;
mod gpu;
mod graph;
mod guard;
mod host;
mod interrupt;
mod kernels;
mod measure;
mod model;
mod ops;
mod plan;
mod probe;
mod reference;
mod report;
mod results;
mod stats;
mod status;
mod survey;
mod tensor;
mod text;
mod tune;
mod units;
mod verify;
mod workload;

pub use api::{Ceiling, Failure, Gpu, Loaded, Options, Planned, Results};
#[doc(hidden)]
pub use cli::main as cli_main;
pub use error::Error;
pub use model::Weights;
pub use tensor::Dtype;
pub use workload::{Activation, Attention, Block, KvDtype, Optimizer, Pass, Workload};
