//! Transformers and their blocks as verified, tuned WGSL kernels on any wgpu adapter.
//!
//! This library times a shape, and finds how large it can grow on a GPU, from a program of your own. It does both on
//! the same code path as the `vramceil` command.
//!
//! ```standalone_crate
//! use vramceil::{Block, Gpu, Search, Workload};
//!
//! // A search probes in other processes, because a driver that runs out of memory may crash.
//! vramceil::serve_if_worker();
//!
//! let mut workload = Workload::new(Block::Gelu);
//! workload.batch = 2;
//!
//! let gpu = Gpu::open(None)?;
//! let loaded = gpu.load(&workload)?;
//! let step = loaded.time(10)? / 10;
//! println!("{} takes {step:?} with {}", gpu.name(), loaded.kernels());
//! drop(loaded);
//!
//! let mut search = Search::default();
//! search.max_memory_bytes = Some(40 << 20);
//! search.speed_at = Some(2);
//! search.rounds = Some(2);
//! let ceiling = gpu.ceiling(&workload, &search)?;
//! println!("It holds {:?} sequences, and runs at {:?}", ceiling.size(), ceiling.speed());
//! assert_eq!((ceiling.size(), ceiling.is_exact()), (Some(3), false));
//! # assert!(!step.is_zero() && ceiling.speed().is_some_and(|speed| speed.interval.is_some()));
//! # Ok::<(), vramceil::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | describe a block or a model | [`Workload`] |
//! | see what it needs before allocating | [`Gpu::plan`] |
//! | verify and time it | [`Gpu::load`], [`Loaded::time`] |
//! | tell a lack of memory from a wrong result | [`Error::kind`] |
//! | find its ceiling and its speed | [`Gpu::ceiling`] |
//! | take shapes from a suite's file | [`Suite`] |
//! | read what the command measured | [`Results`] |
#![warn(missing_docs, missing_debug_implementations)]
#![deny(unsafe_code)]

mod api;
mod base;
mod cli;
mod compute;
mod device;
mod estimate;
mod model;
mod probe;
mod report;
mod results;
mod survey;
mod workload;

pub use api::{Ceiling, Gpu, Loaded, Options, Planned, Results, Search, Speed, Suite, serve_if_worker};
pub use base::error::{Error, ErrorKind};
#[doc(hidden)]
pub use cli::main as cli_main;
pub use compute::tensor::Dtype;
pub use workload::{Activation, Attention, Axis, Block, KvDtype, Optimizer, Pass, Weights, Workload};
