//! What a model takes for each of its usual uses, for someone who has not chosen a card.

use serde::Serialize;

use super::pytorch::can_checkpoint;
use super::{Adamw, LoraTargets, Overhead, Runtime, Setup};
use crate::Error;
use crate::model::Format;
use crate::workload::Pass;

const LORA_RANK: u64 = 16;
const USUAL_SEQ: u64 = 1024;

#[derive(Clone, Debug, Default, Serialize)]
pub struct UseCase {
    pub workload: String,
    pub purpose: &'static str,
    /// The flags to add for this estimate in full or, if the user's own flags describe the run, its settings.
    pub flags: String,
    pub batch: u64,
    pub seq: u64,
    pub peak_bytes: u64,
    /// The tensors and the overhead.
    pub needed_bytes: u64,
}

impl UseCase {
    fn new(
        purpose: &'static str,
        flags: String,
        setup: &Setup,
        overhead: Option<Overhead>,
    ) -> Result<Self, Error> {
        let estimate = setup.estimate()?;
        Ok(Self {
            workload: setup.workload.name(),
            batch: setup.workload.batch,
            seq: setup.workload.seq,
            peak_bytes: estimate.peak_bytes,
            needed_bytes: overhead.unwrap_or(Overhead::of(setup)).with_tensors(&estimate),
            purpose,
            flags,
        })
    }

    pub fn as_given(setup: &Setup, overhead: Option<Overhead>) -> Result<Self, Error> {
        let flags = format!("{}: {}", setup.runtime.title(), setup.settings().join(", "));
        Self::new("run as given", flags, setup, overhead)
    }

    pub fn usual_seq(setup: &Setup) -> u64 {
        setup.max_seq().min(USUAL_SEQ)
    }

    /// The uses that have an estimate for this model, at the sizes of `base`.
    pub fn usual(base: &Setup, overhead: Option<Overhead>) -> Result<Vec<Self>, Error> {
        let (is_decoder, half, is_quantised) =
            (base.workload.is_decoder(), base.half(), base.method().is_some());
        let (is_gguf, keeps_types) =
            base.file().map_or((false, false), |file| (file.listed.is_some(), file.has_gguf_types()));
        let (seq, mut running) = (base.workload.seq, Setup { runtime: Runtime::Pytorch, ..base.clone() });
        running.workload.pass = if is_decoder { Pass::Decode } else { Pass::Infer };
        let mut ggml = Setup { runtime: Runtime::LlamaCpp, ..running.clone() };
        ggml.workload.weights = (!keeps_types).then_some(Format::Q4KM);
        running.workload.dtype = Some(half);
        let mut lora = running.clone();
        (lora.workload.pass, lora.workload.checkpoint) = (Pass::Train, can_checkpoint(base));
        let mut full = lora.clone();
        (full.options.pytorch.adamw, full.workload.weights) =
            (Adamw::Fused, is_quantised.then_some(half.into()));
        let targets =
            if base.workload.model().experts().is_some() { LoraTargets::USUAL } else { LoraTargets::ALL };
        (lora.options.pytorch.lora, lora.options.pytorch.lora_targets) = (Some(LORA_RANK), Some(targets));
        let mut qlora = lora.clone();
        qlora.workload.weights = Some(Format::Nf4);

        let training =
            format!("--dtype {half}{}", if full.workload.checkpoint { " --checkpoint" } else { "" });
        let adapting = format!("{training} --lora {LORA_RANK} --lora-targets {targets}");
        let unquantised = if is_quantised { format!(" --weights {half}") } else { String::new() };
        let uses = [
            (
                "run in llama.cpp",
                format!("--runtime llama.cpp{}", if keeps_types { "" } else { " --weights q4_k_m" }),
                ggml,
            ),
            (
                "run in PyTorch",
                format!("{}--dtype {half}", if is_decoder { "--pass decode " } else { "" }),
                running,
            ),
            ("tune with QLoRA", format!("{adapting} --weights nf4"), qlora),
            ("tune with LoRA", adapting, lora),
            ("train in full", format!("{training} --optimizer adamw-fused{unquantised}"), full),
        ];
        let shown = uses.into_iter().take(if is_gguf { 1 } else { usize::MAX });
        let (found, errors): (Vec<_>, Vec<_>) = shown
            .map(|(purpose, flags, setup)| {
                Self::new(purpose, format!("{flags} --seq {seq}"), &setup, overhead)
            })
            .partition(Result::is_ok);
        // A size that PyTorch refuses is the user's mistake, though llama.cpp may take it.
        base.workload.validate_tokens()?;
        if found.is_empty() { errors } else { found }.into_iter().collect()
    }
}
