//! What a parent and its worker say to each other: one JSON value on each line.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::status::{Fault, Stage};
use crate::compute::adapter::{Adapter, DriverMemory};
use crate::device::exec::Sample;
use crate::device::measure::Job;
use crate::device::tune::{Choices, Kernels};
use crate::workload::Request;

/// The marker that starts each message. It is needed because drivers write to standard output too, and not
/// always in whole lines.
pub const MARK: &str = "\u{1e}vramceil ";

/// The variable that is set in a worker's environment, by which a program that uses the library knows that it is one.
pub const WORKER_VARIABLE: &str = "VRAMCEIL_WORKER";

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Answered by `Vec<Adapter>`.
    Adapters,
    /// A worker opens the adapter of its first task, and keeps it.
    On(Box<Adapter>, Box<Task>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    /// Tunes within a number of bytes, if one is given. Answered by `Tuned`.
    Tune(Request, Kernels, Option<u64>),
    /// Measures a round of the roofline with the kernel for its copy, if it has one. Answered by `Roofline`.
    Roofline(Option<Choices>),
    /// Answered by `Measurement`.
    Measure(Job),
    /// Runs the verification case with this index on the variant with this name. Answered by its worst error.
    Verify(usize, String),
    /// Runs the reference case at this path. Answered by `Vec<Deviation>`.
    Compare(PathBuf, Vec<String>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// The worker sends this before a stage starts, and repeats it as a heartbeat.
    Stage(Stage),
    /// The kernel that is to blame if the worker dies from now on.
    Suspect(Option<String>),
    Memory(DriverMemory),
    /// A step is about to be run over and over, and each sample of that follows as it ends.
    Load,
    Sample(Sample),
    Done(Result<serde_json::Value, Fault>),
}
