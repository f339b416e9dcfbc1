//! The settings that other runtimes have and the benchmark does not.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;
use serde::Serialize;

/// The linear modules of a layer, as models/families.json names them.
const MODULES: [&str; 7] = ["q", "k", "v", "out", "gate", "up", "down"];
/// How many weights share a scale in AWQ and GPTQ.
const GROUP: f64 = 128.0;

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
    pub fn title(self) -> &'static str {
        match self {
            Self::Pytorch => "PyTorch",
            Self::LlamaCpp => "llama.cpp",
            Self::Vllm => "vLLM",
            Self::Tensorflow => "TensorFlow",
            Self::Wgpu => "wgpu",
        }
    }

    pub fn is_server(self) -> bool {
        matches!(self, Self::LlamaCpp | Self::Vllm)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Adamw {
    Plain,
    Fused,
    /// bitsandbytes' optimizer, whose moments take a byte each.
    EightBit,
}

/// How PyTorch or vLLM stores the matrices in a model's layers. The embeddings and the head stay as they are.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Quantisation {
    /// bitsandbytes' 4 bits with double quantisation, as in QLoRA
    Nf4,
    /// bitsandbytes' 8 bits
    Int8,
    /// 8-bit floats
    Fp8,
    /// 4 bits in groups of 128
    Awq,
    /// 4 bits in groups of 128
    #[value(alias = "gptq")]
    GptqInt4,
    /// 8 bits in groups of 128
    GptqInt8,
    /// 4.25 bits in the experts alone, as gpt-oss is published
    Mxfp4,
}

impl Quantisation {
    /// The size of one matrix with its scales, or `None` if this method leaves it alone.
    pub fn bytes(self, [depth, cols]: [f64; 2], is_of_experts: bool) -> Option<f64> {
        // A group has a scale in 16 bits, and a zero in as many bits as a weight.
        let grouped = |bytes: f64| depth * cols * (bytes + (2.0 + bytes) / GROUP);
        match self {
            Self::Nf4 => Some(depth * cols * (0.5 + (1.0 + 4.0 / 256.0) / 64.0)),
            Self::Int8 | Self::Fp8 => Some((depth + 4.0) * cols),
            Self::Awq => Some(grouped(0.5)),
            Self::GptqInt4 => Some(grouped(0.5) + 4.0 * depth),
            Self::GptqInt8 => Some(grouped(1.0) + 4.0 * depth),
            Self::Mxfp4 => is_of_experts.then_some(depth * cols * 17.0 / 32.0),
        }
    }
}

/// Which modules get LoRA's adapters, in the order of `MODULES`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LoraTargets([bool; 7]);

impl LoraTargets {
    pub const ALL: Self = Self([true; 7]);
    pub const USUAL: Self = Self([true, false, true, false, false, false, false]);

    pub fn modules(self) -> impl Iterator<Item = &'static str> {
        MODULES.into_iter().zip(self.0).filter_map(|(module, is_chosen)| is_chosen.then_some(module))
    }

    /// `all` also has the linear modules outside the layers, apart from the head.
    pub fn has(self, module: &str) -> bool {
        self == Self::ALL || self.modules().any(|chosen| chosen == module)
    }
}

impl FromStr for LoraTargets {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut chosen = [false; 7];
        for name in text.to_lowercase().trim_end_matches(',').split(',').map(str::trim) {
            let module = match name.trim_end_matches("_proj") {
                "all" | "all-linear" => return Ok(Self::ALL),
                "query" => "q",
                "key" => "k",
                "value" => "v",
                "o" => "out",
                other => other,
            };
            let place = MODULES.iter().position(|&known| known == module);
            chosen[place.ok_or("give all, or a list from q,k,v,o,gate,up,down")?] = true;
        }
        Ok(Self(chosen))
    }
}

impl fmt::Display for LoraTargets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = Vec::from_iter(self.modules()).join(",").replace("out", "o");
        f.write_str(if *self == Self::ALL { "all" } else { &list })
    }
}
