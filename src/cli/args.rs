//! The commands and their flags.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

use crate::Error;
use crate::graph::Dtype;
use crate::report::Format;
use crate::units::{parse_seconds, parse_size};
use crate::workload::{Activation, Attention, Axis, MAX_LENGTH, Optimizer, Pass, Workload};

/// Measures how large a transformer each GPU can really hold, and how fast it runs.
#[derive(Parser)]
#[command(name = "vramceil", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// How to print the results
    #[arg(long, global = true, value_enum, default_value = "table")]
    pub format: Format,
}

#[derive(Subcommand)]
pub enum Command {
    /// List this machine's adapters, with their limits and memory
    #[command(after_help = "Example:\n  vramceil adapters --format json")]
    Adapters {
        /// List only those that match: an index, or part of a name, vendor or backend
        #[arg(long)]
        adapter: Option<String>,
    },
    /// Run the standard suite: a CSV under results/, and a capacity table
    #[command(after_help = "Example:\n  vramceil run --adapter nvidia --format markdown")]
    Run {
        /// Add layers, inference and larger models to the suite
        #[arg(long)]
        full: bool,
        /// Finish the interrupted run in this file, under the limits that it had
        #[arg(long, value_name = "FILE", conflicts_with = "out")]
        resume: Option<PathBuf>,
        #[command(flatten)]
        measuring: Measuring,
    },
    /// Verify and time one shape
    #[command(after_help = "Example:\n  vramceil bench bert-base --pass train --batch 8 --seq 128")]
    Bench {
        /// Time each op of the step too; CSV and JSON then have a row for each op
        #[arg(long)]
        per_op: bool,
        #[command(flatten)]
        shape: Shape,
        #[command(flatten)]
        measuring: Measuring,
        #[command(flatten)]
        kernels: Kernels,
    },
    /// Grow one axis of a shape until it no longer fits
    #[command(after_help = "Example:\n  vramceil ceiling attention --attention naive --grow seq")]
    Ceiling {
        /// The axis to grow [default: bytes for memory, seq for attention, else batch]
        #[arg(long, value_name = "AXIS", value_enum)]
        grow: Option<Axis>,
        #[command(flatten)]
        shape: Shape,
        #[command(flatten)]
        measuring: Measuring,
        #[command(flatten)]
        kernels: Kernels,
    },
    /// Check that an adapter computes every kernel, or PyTorch's reference files, correctly
    #[command(after_help = "Example:\n  vramceil verify --adapter all")]
    Verify {
        /// An operator's .safetensors file, a model's folder, or a folder of those [default: built-in cases]
        #[arg(value_name = "CASE")]
        cases: Vec<PathBuf>,
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        kernels: Kernels,
    },
    /// Serve the probes of another vramceil process
    #[command(hide = true)]
    Worker,
}

#[derive(Args)]
#[command(next_help_heading = "Measuring")]
pub struct Target {
    /// An index, part of a name, vendor or backend, or `all` [default: the best; for run, every GPU]
    #[arg(long)]
    pub adapter: Option<String>,
    /// A worker that is silent for this long is hung [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, allow_negative_numbers = true)]
    pub probe_timeout: Option<Duration>,
}

#[derive(Args)]
#[command(next_help_heading = "Measuring")]
pub struct Measuring {
    #[command(flatten)]
    pub target: Target,
    /// Add a row for each probe to this CSV file
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Plan no more memory than this, such as 6GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub max_memory: Option<u64>,
    /// The longest that one search may take [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, allow_negative_numbers = true)]
    pub time_limit: Option<Duration>,
    /// A search samples a step that would take longer than this [default: 2]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, allow_negative_numbers = true)]
    pub step_limit: Option<Duration>,
    /// Split tensors into buffers of this size [default: the adapter's limit, up to 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub shard_size: Option<u64>,
    /// Use the portable kernels instead of finding the fastest
    #[arg(long)]
    pub no_tune: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Measuring")]
pub struct Kernels {
    /// Use these kernels, named as in the `kernel` column
    #[arg(long, value_name = "NAME", value_delimiter = '+')]
    pub kernel: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Shape")]
pub struct Shape {
    /// memory, gelu, ffn, attention or layer; or a model: a preset such as bert-base, a config.json or its
    /// folder, or a hub id. A model's own widths replace the defaults below
    #[arg(help_heading = None)]
    workload: String,
    /// Sequences in a step [default: 1]
    #[arg(long, value_name = "N", value_parser = parse_length, allow_negative_numbers = true)]
    batch: Option<u64>,
    /// Tokens in a sequence [default: 512]
    #[arg(long, value_name = "N", value_parser = parse_length, allow_negative_numbers = true)]
    seq: Option<u64>,
    /// The model's width [default: 768]
    #[arg(long, value_name = "N", value_parser = parse_length, allow_negative_numbers = true)]
    hidden: Option<u64>,
    /// The FFN's inner width [default: 3072]
    #[arg(long, value_name = "N", value_parser = parse_length, allow_negative_numbers = true)]
    ffn: Option<u64>,
    /// Query heads [default: 12]
    #[arg(long, value_name = "N", value_parser = parse_length, allow_negative_numbers = true)]
    heads: Option<u64>,
    /// Key and value heads, for grouped-query attention [default: as --heads]
    #[arg(long, value_name = "N", value_parser = parse_length, allow_negative_numbers = true)]
    kv_heads: Option<u64>,
    /// Layers [default: 1]
    #[arg(long, value_name = "N", value_parser = parse_length, allow_negative_numbers = true)]
    layers: Option<u64>,
    /// The size of `memory` [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    bytes: Option<u64>,
    /// The activation [default: gelu]
    #[arg(long, value_enum)]
    activation: Option<Activation>,
    /// Whether attention stores its scores [default: fused]
    #[arg(long, value_enum)]
    attention: Option<Attention>,
    /// Let each token see only itself and earlier ones
    #[arg(long)]
    causal: bool,
    /// How the tensors are stored
    #[arg(long, value_enum, default_value = "f32")]
    dtype: Dtype,
    /// What a step does
    #[arg(long, value_enum, default_value = "infer")]
    pass: Pass,
    /// The optimizer, in training
    #[arg(long, value_enum, default_value = "adamw")]
    optimizer: Optimizer,
    /// In training, save only each layer's input and compute the rest again
    #[arg(long)]
    checkpoint: bool,
}

impl Shape {
    pub fn workload(&self) -> Result<Workload, Error> {
        let default = Workload::named(&self.workload)?;
        Ok(Workload {
            batch: self.batch.unwrap_or(default.batch),
            seq: self.seq.unwrap_or(default.seq),
            hidden: self.hidden.unwrap_or(default.hidden),
            ffn: self.ffn.unwrap_or(default.ffn),
            heads: self.heads.unwrap_or(default.heads),
            kv_heads: self.kv_heads.or(default.kv_heads),
            layers: self.layers.unwrap_or(default.layers),
            bytes: self.bytes.unwrap_or(default.bytes),
            activation: self.activation.unwrap_or(default.activation),
            attention: self.attention.unwrap_or(default.attention),
            causal: self.causal || default.causal,
            dtype: self.dtype,
            pass: self.pass,
            optimizer: self.optimizer,
            checkpoint: self.checkpoint,
            ..default
        })
    }
}

fn parse_length(text: &str) -> Result<u64, String> {
    let length = text.parse().ok().filter(|length| (1..=MAX_LENGTH).contains(length));
    length.ok_or_else(|| format!("give a whole number from 1 to {MAX_LENGTH}"))
}
