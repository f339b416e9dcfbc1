//! A workload in one runtime, and the memory that a step of it takes.

use clap::ValueEnum;

use super::{Adamw, LoraTargets, Quantisation, Runtime, llama_cpp, pytorch, tensorflow, vllm};
use crate::Error;
use crate::model::{Family, MAX_COUNT, Model, Storage, Weights};
use crate::plan::{Layout, PlanLimits};
use crate::status::word;
use crate::tensor::{Dtype, Role};
use crate::workload::{Attention, MAX_LENGTH, Optimizer, Pass, Workload};

#[derive(Clone, Debug)]
pub struct Setup {
    pub workload: Workload,
    pub runtime: Runtime,
    pub amp: bool,
    pub lora: Option<u64>,
    pub lora_targets: LoraTargets,
    pub adamw: Adamw,
    /// Whether gradients are accumulated. In PyTorch, they then stay alive from one step to the next.
    pub accumulates: bool,
    /// This replaces the workload's `weights`, and whatever the config says.
    pub quantised: Option<Quantisation>,
    pub gpus: u64,
    /// In `generate`, how many of the tokens are given. `None` means all.
    pub prompt: Option<u64>,
    /// llama.cpp's `-ngl`. `None` means all layers.
    pub gpu_layers: Option<u64>,
    pub cpu_moe: bool,
    /// Whether llama.cpp keeps every token in the layers that have a window.
    pub swa_full: bool,
    /// Whether vLLM's cache is in 8-bit floats.
    pub fp8_cache: bool,
    /// vLLM's `gpu_memory_utilization`.
    pub card_share: Option<f64>,
    pub open: LeftOpen,
    pub limits: PlanLimits,
}

/// The settings that no flag gave.
#[derive(Clone, Copy, Debug, Default)]
pub struct LeftOpen {
    pub dtype: bool,
    pub pass: bool,
    pub chunk: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub params: u64,
    pub peak_bytes: u64,
    /// The bytes of each role at the peak, in the order of `Role`.
    pub by_role: [u64; 6],
    pub moment: &'static str,
    /// The bytes that the allocator is known to take besides the tensors.
    pub waste_bytes: u64,
    /// What stays in the host's RAM, if the runtime keeps part of the model there.
    pub host_bytes: Option<u64>,
}

impl Estimate {
    pub fn new(params: u64, by_role: [u64; 6], moment: &'static str) -> Self {
        let peak_bytes = by_role.into_iter().fold(0, u64::saturating_add);
        Self { params, peak_bytes, by_role, moment, waste_bytes: 0, host_bytes: None }
    }

    pub fn of_server(params: u64, [weights, cache, activations]: [f64; 3]) -> Self {
        let mut by_role = [0; 6];
        for (role, bytes) in
            [(Role::Weight, weights), (Role::KvCache, cache), (Role::Activation, activations)]
        {
            by_role[role as usize] = bytes as u64;
        }
        Self::new(params, by_role, "with the cache full")
    }
}

impl Setup {
    /// Returns the default setup, in which PyTorch runs the workload.
    pub fn new(workload: Workload) -> Self {
        Self {
            workload,
            runtime: Runtime::Pytorch,
            amp: false,
            lora: None,
            lora_targets: LoraTargets::USUAL,
            adamw: Adamw::Plain,
            accumulates: false,
            quantised: None,
            gpus: 1,
            prompt: None,
            gpu_layers: None,
            cpu_moe: false,
            swa_full: false,
            fp8_cache: false,
            card_share: None,
            open: LeftOpen::default(),
            limits: PlanLimits::LARGEST,
        }
    }

    /// Returns the setup with which `runtime` is usually started.
    pub fn in_runtime(runtime: Runtime, workload: Workload) -> Self {
        let last = workload.model.as_ref().map_or(workload.seq, |model| model.last_position());
        let (pass, seq, attention) = match runtime {
            Runtime::LlamaCpp => (Pass::Decode, last.min(llama_cpp::USUAL_CONTEXT), workload.attention),
            // A config without a last position gets llama.cpp's context.
            Runtime::Vllm if last >= MAX_COUNT => {
                (Pass::Decode, llama_cpp::USUAL_CONTEXT, workload.attention)
            }
            Runtime::Vllm => (Pass::Decode, last, workload.attention),
            Runtime::Tensorflow => (Pass::Train, workload.seq, Attention::Naive),
            Runtime::Pytorch | Runtime::Wgpu => (workload.pass, workload.seq, workload.attention),
        };
        Self { runtime, ..Self::new(Workload { pass, seq, attention, ..workload }) }
    }

    pub fn model(&self) -> Option<&Model> {
        self.workload.model.as_deref()
    }

    pub fn family(&self) -> Option<&'static Family> {
        Family::named(&self.model().filter(|model| model.refusal.is_none())?.family)
    }

    pub fn trains(&self) -> bool {
        self.workload.pass == Pass::Train
    }

    pub fn can_checkpoint(&self) -> bool {
        let behaviour = self.family().and_then(|family| family.pytorch);
        self.runtime != Runtime::Pytorch || !behaviour.is_some_and(|behaviour| behaviour.cannot_checkpoint)
    }

    /// The 16-bit type that the model is published in, or else bf16.
    pub fn half(&self) -> Dtype {
        self.model()
            .and_then(|model| model.published_dtype)
            .filter(|dtype| dtype.rounds())
            .unwrap_or(Dtype::Bf16)
    }

    /// How the flags, or else the model's file, say that the matrices are stored.
    pub fn storage(&self) -> Option<Storage> {
        let stored = || self.model()?.stored.clone();
        self.workload.weights.map(Storage::Mix).or_else(stored).filter(|_| self.quantised.is_none())
    }

    /// The method that the flags name, or else the config.
    pub fn quantisation(&self) -> Option<Quantisation> {
        self.quantised.or_else(|| match self.storage()? {
            Storage::Mxfp4Experts => Some(Quantisation::Mxfp4),
            Storage::Unmodelled(name) => Quantisation::from_str(&name, true).ok(),
            _ => None,
        })
    }

    /// The types in the GGUF file that llama.cpp would load.
    pub fn gguf_storage(&self) -> Storage {
        match self.storage() {
            Some(Storage::Mxfp4Experts) => Storage::Mix(Weights::Mxfp4Moe),
            Some(Storage::Mix(_)) | None if self.workload.weights.is_none() => {
                Storage::Mix(self.workload.dtype.into())
            }
            other => other.unwrap_or(Storage::Mix(Weights::F16)),
        }
    }

    /// The longest sequence that the model takes.
    pub fn max_seq(&self) -> u64 {
        self.model().map_or(MAX_LENGTH, Model::last_position)
    }

    pub fn resized(&self, batch: u64, seq: u64) -> Self {
        let mut setup = self.clone();
        (setup.workload.batch, setup.workload.seq, setup.prompt) =
            (batch, seq, self.prompt.map(|prompt| prompt.min(seq)));
        setup
    }

    /// Returns why this size has no estimate, if it has none. That does not mean that it needs too much
    /// memory.
    pub fn limit_at(&self, batch: u64, seq: u64) -> Option<String> {
        if batch.saturating_mul(seq) > MAX_LENGTH {
            return Some(format!("this shape is past vramceil's limit of {MAX_LENGTH} tokens"));
        }
        let setup = self.resized(batch, seq);
        let within_model = setup.model().map_or(Ok(()), |model| setup.workload.validate_tokens(model));
        within_model.and_then(|()| setup.estimate()).err()?.to_string().lines().next().map(String::from)
    }

    /// Describes each setting in a few words.
    pub fn settings(&self) -> Vec<String> {
        let (workload, is_ggml) = (&self.workload, self.runtime == Runtime::LlamaCpp);
        let optimizer = match (workload.optimizer, self.adamw) {
            (Optimizer::Sgd, _) => "SGD",
            (Optimizer::Adamw, Adamw::Plain) => "AdamW",
            (Optimizer::Adamw, Adamw::Fused) => "fused AdamW",
            (Optimizer::Adamw, Adamw::EightBit) => "8-bit AdamW",
        };
        let weights = match self.runtime {
            Runtime::Wgpu => workload.storage().map(|storage| storage.name()),
            Runtime::LlamaCpp => Some(self.gguf_storage().name()),
            _ => self.quantisation().map(|method| word(&method)),
        };
        let cache = match self.runtime {
            Runtime::Wgpu | Runtime::LlamaCpp => workload.serves().then(|| word(&workload.kv_dtype)),
            _ => self.fp8_cache.then(|| "fp8".into()),
        };
        let targets = Some(self.lora_targets).filter(|&targets| targets != LoraTargets::USUAL);
        let targets = targets.map(|targets| format!(" on {targets}")).unwrap_or_default();
        let settings = [
            Some(match workload.pass {
                Pass::Train => format!("training with {optimizer}"),
                Pass::Infer => "inference".into(),
                _ if self.runtime.is_server() => "serving".into(),
                _ if self.runtime == Runtime::Pytorch => "generating".into(),
                Pass::Decode => "decoding".into(),
                Pass::Prefill => "prefill".into(),
            }),
            Some(format!("batch {}", workload.batch)),
            Some(format!("{} tokens", workload.seq)),
            self.prompt.map(|prompt| format!("a prompt of {prompt}")),
            (!is_ggml).then(|| workload.dtype.to_string()),
            weights.map(|name| format!("{name} weights")),
            cache.map(|name| format!("{name} cache")),
            workload.window.map(|window| format!("a window of {window}")),
            workload
                .experts
                .map(|experts| format!("{experts} experts{}", if self.cpu_moe { " on the CPU" } else { "" })),
            workload.attends().then(|| format!("{} attention", word(&workload.attention))),
            workload.checkpoint.then(|| "checkpointing".into()),
            self.amp.then(|| "mixed precision".into()),
            self.lora.map(|rank| format!("LoRA of rank {rank}{targets}")),
            self.gpu_layers.map(|layers| format!("{layers} layers offloaded")),
            (self.gpus > 1).then(|| format!("on each of {} cards", self.gpus)),
        ];
        settings.into_iter().flatten().collect()
    }

    pub fn estimate(&self) -> Result<Estimate, Error> {
        self.validate()?;
        let estimate = match self.runtime {
            Runtime::Wgpu => return self.plan(),
            Runtime::Pytorch if self.family().is_none() => pytorch::generation_by_sizes,
            Runtime::Pytorch => pytorch::estimate,
            Runtime::LlamaCpp => llama_cpp::estimate,
            Runtime::Vllm => vllm::estimate,
            Runtime::Tensorflow => tensorflow::estimate,
        };
        Ok(estimate(self, &self.workload.resolved_model()))
    }

    fn plan(&self) -> Result<Estimate, Error> {
        let graph = self.workload.graph();
        let layout = Layout::new(&graph, self.limits)?;
        let footprint = graph.footprint();
        let mut by_role = footprint.by_role().map(|(_, bytes)| bytes);
        let is_backward = by_role[Role::Gradient as usize] + by_role[Role::Scratch as usize] > 0;
        // Every buffer is held for the whole step, so the bytes with no live tensor in them count as scratch.
        by_role[Role::Scratch as usize] += layout.planned_bytes() - by_role.iter().sum::<u64>();
        let moment = if is_backward { "in the backward pass" } else { "in the forward pass" };
        Ok(Estimate {
            waste_bytes: layout.unused_block_bytes(),
            ..Estimate::new(footprint.params.unwrap_or(0), by_role, moment)
        })
    }
}
