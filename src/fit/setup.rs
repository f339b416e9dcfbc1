//! A workload in one runtime, and the memory that a step of it takes.

use clap::ValueEnum;
use serde::Serialize;

use super::pytorch;
use crate::Error;
use crate::model::{Family, Storage};
use crate::plan::{Layout, PlanLimits};
use crate::status::word;
use crate::tensor::Role;
use crate::workload::{MAX_LENGTH, Optimizer, Pass, Workload};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Runtime {
    /// An estimate of transformers' live tensors
    Pytorch,
    /// vramceil's own buffers, exactly
    Wgpu,
}

#[derive(Clone, Debug)]
pub struct Setup {
    pub workload: Workload,
    pub runtime: Runtime,
    pub amp: bool,
    pub lora: Option<u64>,
    pub fused_adamw: bool,
    /// Whether gradients are accumulated. In PyTorch, they then stay alive from one step to the next.
    pub accumulates: bool,
    pub limits: PlanLimits,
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
}

impl Estimate {
    pub fn new(params: u64, by_role: [u64; 6], moment: &'static str) -> Self {
        Self {
            params,
            peak_bytes: by_role.into_iter().fold(0, u64::saturating_add),
            by_role,
            moment,
            waste_bytes: 0,
        }
    }
}

impl Setup {
    /// Returns the default setup, in which PyTorch runs the workload.
    pub fn new(workload: Workload) -> Self {
        let (runtime, limits) = (Runtime::Pytorch, PlanLimits::LARGEST);
        Self { workload, runtime, amp: false, lora: None, fused_adamw: false, accumulates: false, limits }
    }

    pub fn trains(&self) -> bool {
        self.workload.pass == Pass::Train
    }

    pub fn can_checkpoint(&self) -> bool {
        let behaviour = || Family::named(&self.workload.model.as_ref()?.family)?.pytorch;
        self.runtime == Runtime::Wgpu || !behaviour().is_some_and(|behaviour| behaviour.cannot_checkpoint)
    }

    /// The longest sequence that the model takes.
    pub fn max_seq(&self) -> u64 {
        self.workload.model.as_ref().map_or(MAX_LENGTH, |model| model.last_position())
    }

    pub fn resized(&self, batch: u64, seq: u64) -> Self {
        Self { workload: Workload { batch, seq, ..self.workload.clone() }, ..self.clone() }
    }

    /// Returns why this size has no estimate, if it has none. That does not mean that it needs too much
    /// memory.
    pub fn limit_at(&self, batch: u64, seq: u64) -> Option<String> {
        if batch.saturating_mul(seq) > MAX_LENGTH {
            return Some(format!("this shape is past vramceil's limit of {MAX_LENGTH} tokens"));
        }
        self.resized(batch, seq).estimate().err()?.to_string().lines().next().map(String::from)
    }

    /// The flags of this setup that apply only to PyTorch.
    fn pytorch_flags(&self) -> impl Iterator<Item = String> {
        let flags = [
            self.amp.then(|| "--amp".into()),
            self.lora.map(|rank| format!("--lora {rank}")),
            self.fused_adamw.then(|| "--optimizer adamw-fused".into()),
        ];
        flags.into_iter().flatten()
    }

    /// Describes each setting in a few words.
    pub fn settings(&self) -> Vec<String> {
        let workload = &self.workload;
        let optimizer = match workload.optimizer {
            Optimizer::Sgd => "SGD",
            Optimizer::Adamw if self.fused_adamw => "fused AdamW",
            Optimizer::Adamw => "AdamW",
        };
        let settings = [
            Some(match workload.pass {
                Pass::Train => format!("training with {optimizer}"),
                Pass::Infer => "inference".into(),
                Pass::Decode => "decoding".into(),
                Pass::Prefill => "prefill".into(),
            }),
            Some(format!("batch {}", workload.batch)),
            Some(format!("{} tokens", workload.seq)),
            Some(workload.dtype.to_string()),
            workload.storage().map(|storage| format!("{} weights", storage.name())),
            workload.serves().then(|| format!("{} cache", word(&workload.kv_dtype))),
            workload.window.map(|window| format!("a window of {window}")),
            workload.experts.map(|experts| format!("{experts} experts")),
            workload.attends().then(|| format!("{} attention", word(&workload.attention))),
            workload.checkpoint.then(|| "checkpointing".into()),
            self.amp.then(|| "mixed precision".into()),
            self.lora.map(|rank| format!("LoRA of rank {rank}")),
        ];
        settings.into_iter().flatten().collect()
    }

    pub fn estimate(&self) -> Result<Estimate, Error> {
        if self.runtime == Runtime::Wgpu {
            return self.plan();
        }
        let name = self.workload.name();
        if self.workload.model.is_none() {
            let cause = format!("{name} is a block, and PyTorch's memory is estimated for whole models");
            return Err(Error::input(cause, "add --runtime wgpu, or name a model such as bert-base"));
        }
        if self.workload.checkpoint && !self.can_checkpoint() {
            return Err(Error::input(
                format_args!("transformers cannot checkpoint {name}"),
                "leave --checkpoint out",
            ));
        }
        if let Some(what) = self.beyond_pytorch() {
            let cause = format!("PyTorch's memory is not estimated for {what}");
            return Err(Error::input(
                cause,
                "add --runtime wgpu for the memory that vramceil's own kernels take",
            ));
        }
        self.workload.validate()?;
        Ok(pytorch::estimate(self, &self.workload.resolved_model()))
    }

    /// What the simulation of PyTorch lacks for this setup, if anything.
    pub fn beyond_pytorch(&self) -> Option<String> {
        let (workload, model) = (&self.workload, self.workload.model.as_ref()?);
        let is_quantised = model.stored.as_ref().is_some_and(Storage::is_quantised);
        let lacking = [
            (workload.serves(), format!("--pass {}", word(&workload.pass))),
            (workload.experts.is_some(), "a mixture of experts".into()),
            (Family::named(&model.family)?.not_simulated, format!("the family {}", model.family)),
            (workload.weights.is_some(), "--weights".into()),
            (is_quantised, format!("quantised weights, which {} has", model.name)),
        ];
        lacking.into_iter().find_map(|(applies, what)| applies.then_some(what))
    }

    fn plan(&self) -> Result<Estimate, Error> {
        if let Some(flag) = self.pytorch_flags().next() {
            return Err(Error::input(
                format_args!("{flag} is for PyTorch"),
                "leave it out, or use --runtime pytorch",
            ));
        }
        self.workload.validate()?;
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
