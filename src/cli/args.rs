//! The commands and their flags.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

use super::labels::{Labels, parse_label};
use crate::base::units::{parse_host_share, parse_percent, parse_seconds, parse_size};
use crate::estimate::fit::{Card, Cards, Runtime, SetupFlags};
use crate::report::Format;
use crate::survey::MAX_ROUNDS;
use crate::survey::suite::{SearchFlags, Selection, ShapeFlags, WorkloadName};
use crate::workload::lengths::{Lengths, parse_memories};

/// Measures how large a transformer each GPU can really hold, and how fast it runs.
#[derive(Parser)]
#[command(name = "vramceil", version, args_override_self = true, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: CliCommand,
    /// How to print the results
    #[arg(long, global = true, value_enum, default_value = "table")]
    pub format: Format,
}

#[derive(Subcommand)]
pub enum CliCommand {
    /// List this machine's adapters, with their limits and memory
    #[command(after_help = "Example:\n  vramceil adapters --format json")]
    Adapters {
        /// List only those that match: an index, or part of a name, vendor or backend
        #[arg(long)]
        adapter: Option<String>,
    },
    /// Run the standard suite: print a capacity table, and write a result file and a report under results/
    #[command(after_help = "Examples:\n  vramceil run --quick --label 'RTX 4090' --out 4090.csv\n  \
                            vramceil run --adapter nvidia --only memory,attention")]
    Run {
        /// Print the tests, and run nothing; needs no GPU
        #[arg(long)]
        list: bool,
        /// Finish the interrupted run in this file, under the limits that it had
        #[arg(long, value_name = "FILE", conflicts_with = "out")]
        resume: Option<PathBuf>,
        #[command(flatten)]
        suite: Selection,
        #[command(flatten)]
        measuring: Measuring,
    },
    /// Verify and time one shape
    #[command(after_help = "Examples:\n  vramceil bench bert-base --pass train --batch 8 --seq 128\n  \
                            vramceil bench qwen3-8b --pass decode --weights q4_k_m --sustain 300 --out hot.csv")]
    Bench {
        #[command(flatten)]
        extras: BenchExtras,
        #[command(flatten)]
        name: WorkloadName,
        #[command(flatten)]
        shape: ShapeFlags,
        #[command(flatten)]
        measuring: Measuring,
        #[command(flatten)]
        kernels: Kernels,
    },
    /// Grow one axis of a shape until it no longer fits
    #[command(after_help = "Examples:\n  vramceil ceiling attention --attention naive --grow seq\n  \
                            vramceil ceiling bert-base --pass train --grow batch --seq 64,128,256,512")]
    Ceiling {
        #[command(flatten)]
        name: WorkloadName,
        #[command(flatten)]
        search: SearchFlags,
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
    /// Merge result files into one capacity table or, as CSV or JSON, into capacity rows
    #[command(after_help = "Example:\n  vramceil table results/ --safe --format markdown")]
    Table {
        /// Result files, or folders of them; the cards appear in this order
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        /// Add the size that is safe on every card; CSV and JSON then have only those rows
        #[arg(long)]
        safe: bool,
        #[command(flatten)]
        names: Labels,
    },
    /// Compare two cards or drivers, and exit with 1 if anything regressed
    #[command(after_help = "Example:\n  vramceil compare before.csv after.csv --threshold 10%")]
    Compare {
        /// A result file or a folder of them
        base: PathBuf,
        /// The same, to hold against BASE
        new: PathBuf,
        #[command(flatten)]
        gate: Gate,
    },
    /// Write the tables and charts of result files as one HTML page
    #[command(after_help = "Example:\n  vramceil report results/ --out report.html --svg charts")]
    Report {
        /// Result files, or folders of them; the cards appear in this order
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        /// The page to write
        #[arg(long, value_name = "FILE", default_value = "report.html")]
        out: PathBuf,
        /// Also save each chart as an SVG file in this folder
        #[arg(long, value_name = "FOLDER")]
        svg: Option<PathBuf>,
        #[command(flatten)]
        names: Labels,
    },
    /// Say whether a model fits, and what to change if not; needs no GPU
    #[command(after_help = "Examples:\n  vramceil fit qwen3-8b --card rtx-3060\n  \
                            vramceil fit --card rtx-4090\n  \
                            vramceil fit qwen3-8b --weights q4_k_m --seq 32k --memory 8GiB,12GiB\n  \
                            vramceil fit gpt2-medium --pass train --seq 1024 --memory 8GiB",
        mut_arg("pass", |pass| pass.help("What a step does [default: decode; infer for an encoder]")),
        mut_arg("attention", |attention| attention.help("The kind of attention; naive stores its scores, and fused does not [default: as the runtime chooses]")),
        mut_arg("seq", |seq| seq.help("Tokens in a sequence, such as 32k, or a list [default: 512; 4096 in llama.cpp; the model's longest in vLLM]")),
        mut_arg("chunk", |chunk| chunk.help("Tokens in a step of prefill [default: 512; in vLLM, by the size of the card]")))]
    Fit {
        /// A preset such as qwen3-8b, a config.json or its folder, a .gguf file, a hub id or URL, or an Ollama name; for wgpu,
        /// also a block. Its own widths replace the defaults below. With no model, the presets that the card holds are listed
        model: Option<String>,
        /// Whose memory to work out [default: each usual one, or the one that the model or a flag belongs to]
        #[arg(long, value_enum, ignore_case = true)]
        runtime: Option<Runtime>,
        /// Add the largest batch at each usual sequence length, or at those that --seq lists
        #[arg(long)]
        table: bool,
        #[command(flatten)]
        card: MemoryFlags,
        #[command(flatten)]
        settings: SetupFlags,
    },
    /// Read an out-of-memory log: which memory ran out, why, and what would fit
    #[command(
        after_help = "Example:\n  vramceil explain train.log --model bert-base --seq 128 --memory 12GiB",
        mut_arg("pass", |pass| pass.help("What the step did [default: train]"))
    )]
    Explain {
        /// The log, or - to paste or pipe it
        #[arg(default_value = "-")]
        log: PathBuf,
        /// The model that was running [default: the one that the log names, or a guess from the tensor's size]
        #[arg(long)]
        model: Option<String>,
        /// The card, such as rtx-4090, in place of --memory
        #[arg(long, value_name = "NAME", value_parser = Card::named, conflicts_with = "memory", help_heading = "Memory")]
        card: Option<&'static Card>,
        /// The card's memory, such as 8GiB [default: what the log says]
        #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Memory")]
        memory: Option<u64>,
        /// Whose memory to work out [default: that of the tool in the log, or else pytorch]
        #[arg(long, value_enum, ignore_case = true)]
        runtime: Option<Runtime>,
        #[command(flatten)]
        settings: SetupFlags,
    },
    /// Print a kernel's WGSL, or list the kernels; needs no GPU
    #[command(
        after_help = "Examples:\n  vramceil shader\n  vramceil shader attention-plain --dtype bf16\n  \
                            vramceil shader matmul-staged-64x64 ffn --pass train --op matmul_at_b"
    )]
    Shader {
        /// The kernel, named as in the `kernel` column [default: list them all]
        kernel: Option<String>,
        /// The block or model that the kernel is made for [default: a small case of its op]
        workload: Option<String>,
        /// The op, named as `bench --per-op` names it [default: the first that the kernel computes]
        #[arg(long, requires = "kernel")]
        op: Option<String>,
        #[command(flatten)]
        shape: ShapeFlags,
    },
    /// Print the script that completes commands and flags in a shell
    #[command(
        after_help = "Example:\n  vramceil completions bash > ~/.local/share/bash-completion/completions/vramceil"
    )]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Serve the probes of another vramceil process
    #[command(hide = true)]
    Worker,
}

/// What `bench` can measure besides the speed.
#[derive(Args)]
pub struct BenchExtras {
    /// Time each op of the step too; CSV and JSON then have a row for each op
    #[arg(long)]
    pub per_op: bool,
    /// Then keep the step running this long, to see whether its speed lasts
    #[arg(long, value_name = "SECONDS", value_parser = parse_sustain, allow_negative_numbers = true)]
    pub sustain: Option<Duration>,
}

fn parse_sustain(text: &str) -> Result<Duration, String> {
    let length = parse_seconds(text).ok().filter(|length| (1.0..=86_400.0).contains(&length.as_secs_f64()));
    length.ok_or_else(|| "give a number of seconds from 1 to 86400, such as 300 for five minutes".into())
}

/// What makes `compare` fail.
#[derive(Args)]
pub struct Gate {
    /// How far a ceiling or a speed may fall
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = parse_percent, allow_negative_numbers = true)]
    pub threshold: f64,
    /// Also exit with 1 if NEW lacks a cell of BASE, or did not finish one
    #[arg(long)]
    pub fail_on_missing: bool,
    /// Also exit with 1 if any cell cannot be judged
    #[arg(long)]
    pub fail_on_unclear: bool,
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
    /// Add a row for each probe and each round to this result file, a CSV
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// What tables and charts will call this card
    #[arg(long, value_name = "TEXT", value_parser = parse_label)]
    pub label: Option<String>,
    /// How many times to measure each speed, each time in a new process [default: 5; for run --quick, 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_ROUNDS)), allow_negative_numbers = true)]
    pub rounds: Option<u32>,
    /// Plan no more memory than this, such as 6GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub max_memory: Option<u64>,
    /// The share of the host's free memory that a search may take [default: 70%; on a Mac, up to 90%]
    #[arg(long, value_name = "PERCENT", value_parser = parse_host_share, allow_negative_numbers = true)]
    pub host_share: Option<f64>,
    /// The longest that one search may take [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, allow_negative_numbers = true)]
    pub time_limit: Option<Duration>,
    /// Sample a step that would take longer than this; `bench` never does [default: 2]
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
#[command(next_help_heading = "Memory")]
pub struct MemoryFlags {
    /// A card such as rtx-4090, rx-7900-xtx, a100-40gb or mac-16gb, or a list of them
    #[arg(long, alias = "gpu", value_name = "NAME", value_parser = Card::listed, conflicts_with_all = ["memory", "adapter", "results"])]
    pub card: Vec<Cards>,
    /// The card's memory, such as 8GiB, or a list such as 8GiB,12GiB,24GiB
    #[arg(long, alias = "vram", value_name = "SIZE", value_parser = parse_memories, conflicts_with_all = ["adapter", "results"])]
    pub memory: Option<Lengths>,
    /// Use this machine's adapter: an index, or part of a name. With --results, a card in that file
    #[arg(long)]
    pub adapter: Option<String>,
    /// Use the memory that was measured in this result file or folder; of several cards, the least
    #[arg(long, value_name = "FILE")]
    pub results: Vec<PathBuf>,
    /// For wgpu, the size of its buffers [default: the adapter's limit, or 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub shard_size: Option<u64>,
}
