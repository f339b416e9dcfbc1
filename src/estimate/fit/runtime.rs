//! The runtimes, and what the file of each one has to say.

use clap::{Args, ValueEnum};
use serde::Serialize;

use super::remedy::Remedy;
use super::{
    Advice, Estimate, MemoryBudget, Overhead, Setup, benchmark, llama_cpp, pytorch, tensorflow, vllm,
};
use crate::Error;
use crate::compute::tensor::Dtype;
use crate::model::{Format, Model, ModelFile};
use crate::workload::{Request, Types};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Runtime {
    /// An estimate of transformers' live tensors
    Pytorch,
    /// An estimate of its weights, caches and compute buffer
    #[serde(rename = "llama.cpp")]
    #[value(name = "llama.cpp", aliases = ["llama-cpp", "llama_cpp", "llamacpp"])]
    LlamaCpp,
    /// An estimate of its weights, and of the room in its cache
    Vllm,
    /// An estimate for training BERT and GPT-2 with elementary operators
    Tensorflow,
    /// vramceil's own buffers, exactly
    Wgpu,
}

impl Runtime {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::value_variants().iter().copied()
    }

    pub fn rules(self) -> &'static dyn Rules {
        match self {
            Self::Pytorch => &pytorch::Pytorch,
            Self::LlamaCpp => &llama_cpp::LlamaCpp,
            Self::Vllm => &vllm::Vllm,
            Self::Tensorflow => &tensorflow::Tensorflow,
            Self::Wgpu => &benchmark::Benchmark,
        }
    }

    /// As `--runtime` takes it.
    pub fn name(self) -> String {
        self.to_possible_value().expect("no runtime is skipped").get_name().into()
    }

    pub fn title(self) -> &'static str {
        self.rules().title()
    }
}

/// The options that belong to one runtime each.
#[derive(Args, Clone, Copy, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct OwnOptions {
    #[command(flatten)]
    pub pytorch: pytorch::PytorchOptions,
    #[command(flatten)]
    pub llama_cpp: llama_cpp::LlamaCppOptions,
    #[command(flatten)]
    pub vllm: vllm::VllmOptions,
}

/// A setting that only some runtimes have.
#[derive(Clone, Copy, PartialEq, strum::Display)]
pub enum Setting {
    #[strum(to_string = "--gpus")]
    Gpus,
    #[strum(to_string = "--chunk")]
    Chunk,
    #[strum(to_string = "--shard-size")]
    Shards,
    #[strum(to_string = "--attention naive")]
    NaiveAttention,
    #[strum(to_string = "this type of --weights")]
    Method,
    #[strum(to_string = "this type of --kv-dtype")]
    BlockCache,
    #[strum(to_string = "--kv-dtype fp8")]
    Fp8Cache,
}

/// What is left for a cache that takes all the room.
#[derive(Clone, Copy)]
pub struct CacheRoom {
    pub bytes: u64,
    pub tokens: u64,
}

pub trait Rules {
    fn title(&self) -> &'static str;

    /// Whether it does nothing but serve.
    fn is_server(&self) -> bool {
        false
    }

    /// The settings that it has. Any other is refused.
    fn settings(&self) -> &'static [Setting];

    /// The first of its own flags that was given.
    fn own_flag(&self, _: &OwnOptions) -> Option<&'static str> {
        None
    }

    /// Whether a model or a type means this runtime, unless `--runtime` names another.
    fn is_implied(&self, _: &Request, _: Types) -> bool {
        false
    }

    /// Sets what it does unless it is told otherwise.
    fn start(&self, _: &mut Request) {}

    /// The type in which it computes, if no flag gives one and that is not f32.
    fn usual_dtype(&self, _: &Setup) -> Option<Dtype> {
        None
    }

    /// docs/runtimes.md has the reasons for each margin.
    fn overhead(&self, setup: &Setup) -> Overhead;

    /// Explains that margin, if its size and its share do not.
    fn overhead_note(&self) -> Option<&'static str> {
        None
    }

    /// Whether advice may count on it to spread the model over this many cards.
    fn spreads(&self, _: &Model, _gpus: u64) -> bool {
        true
    }

    /// Whether it may run with less than the whole overhead.
    fn can_be_tight(&self) -> bool {
        true
    }

    /// Whether it takes a context past the model's last position.
    fn stretches_rope(&self) -> bool {
        false
    }

    /// What it does with the model that is not counted, as in `ModelFile::uncounted`.
    fn uncounted(&self, _: &Setup, _: &ModelFile) -> Option<String> {
        None
    }

    /// Refuses what it cannot do with `model`, which is the setup's. Otherwise it estimates a step.
    fn estimate(&self, setup: &Setup, model: &Model) -> Result<Estimate, Error>;

    fn cache_room(&self, _: &Setup, _: &Estimate, _: &MemoryBudget) -> Option<CacheRoom> {
        None
    }

    /// Describes the types, and any of its own options, in a few words each.
    fn describe(&self, setup: &Setup) -> Vec<Option<String>>;

    /// What the estimate assumes, in whole sentences.
    fn notes(&self, _: &Setup, _: &MemoryBudget) -> Vec<String> {
        Vec::new()
    }

    /// The changes that it offers.
    fn remedies(&self, setup: &Setup) -> Vec<Remedy>;

    /// The formats that it is advised to quantise the weights to, from the smallest on.
    fn weight_formats(&self, _: &Setup) -> &'static [Format] {
        &[]
    }

    /// A change in its own words. It takes `steps` steps to make up the batch that was asked for.
    fn wording(&self, _: &Setup, _: Remedy, _steps: u64) -> Option<String> {
        None
    }

    /// What all of its advice assumes, in its own words.
    fn assumed(&self, _: &Setup) -> Option<String> {
        None
    }

    /// Advice that lies outside this runtime.
    fn alternative(&self, _: &Setup, _: &MemoryBudget) -> Option<Advice> {
        None
    }
}

/// The first name whose condition holds.
pub fn first_given<const N: usize>(flags: [(bool, &'static str); N]) -> Option<&'static str> {
    flags.into_iter().find_map(|(is_given, flag)| is_given.then_some(flag))
}
