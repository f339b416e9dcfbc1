//! Refuses a setting that its runtime does not have, and names the runtime that does.

use super::Runtime::{self, LlamaCpp, Pytorch, Tensorflow, Vllm, Wgpu};
use super::{Adamw, LoraTargets, Setup, tensorflow};
use crate::Error;
use crate::model::{Model, Storage};
use crate::status::word;
use crate::workload::{Attention, DEFAULT_CHUNK, KvDtype, Workload};

impl Setup {
    pub(super) fn validate(&self) -> Result<(), Error> {
        self.validate_flags()?;
        let workload = &self.workload;
        let model = match self.model() {
            _ if self.runtime == Wgpu => return workload.validate(),
            Some(model) => model,
            None => {
                let (name, runtime) = (workload.name(), self.runtime.title());
                let cause =
                    format!("{name} is a block, and {runtime}'s memory is estimated for whole models");
                return Err(Error::input(cause, "add --runtime wgpu, or name a model such as bert-base"));
            }
        };
        workload.validate_sizes()?;
        // llama.cpp takes a context past the model's last position, with a warning.
        if self.runtime != LlamaCpp {
            workload.validate_tokens(model)?;
        }
        if self.runtime == Pytorch && !workload.serves() {
            workload.validate_fused_head()?;
        }
        let refusal = self.wrong_use(model).or_else(|| self.wrong_weights(model));
        refusal.map_or(Ok(()), |(cause, fix)| Err(Error::input(cause, fix)))
    }

    fn validate_flags(&self) -> Result<(), Error> {
        let workload = &self.workload;
        let flags: [(bool, &str, &[Runtime]); 15] = [
            (self.amp, "--amp", &[Pytorch]),
            (self.lora.is_some(), "--lora", &[Pytorch]),
            (self.adamw == Adamw::Fused, "--optimizer adamw-fused", &[Pytorch]),
            (self.adamw == Adamw::EightBit, "--optimizer adamw-8bit", &[Pytorch]),
            (self.prompt.is_some(), "--prompt", &[Pytorch]),
            (self.quantised.is_some(), "this type of --weights", &[Pytorch, Vllm]),
            (self.gpus > 1, "--gpus", &[Pytorch, LlamaCpp, Vllm]),
            (self.gpu_layers.is_some(), "--gpu-layers", &[LlamaCpp]),
            (self.cpu_moe, "--cpu-moe", &[LlamaCpp]),
            (self.swa_full, "--swa-full", &[LlamaCpp]),
            (self.fp8_cache, "--kv-dtype fp8", &[Vllm]),
            (self.card_share.is_some(), "--gpu-memory-utilization", &[Vllm]),
            (workload.kv_dtype.dtype().is_quantised(), "this type of --kv-dtype", &[LlamaCpp, Wgpu]),
            (workload.chunk != DEFAULT_CHUNK, "--chunk", &[LlamaCpp, Vllm, Wgpu]),
            (
                workload.attention == Attention::Naive,
                "--attention naive",
                &[Pytorch, LlamaCpp, Tensorflow, Wgpu],
            ),
        ];
        let wrong =
            flags.into_iter().find(|(is_given, _, runtimes)| *is_given && !runtimes.contains(&self.runtime));
        wrong.map_or(Ok(()), |(_, flag, runtimes)| {
            let titles: Vec<_> = runtimes.iter().map(|runtime| runtime.title()).collect();
            Err(Error::input(
                format_args!("{flag} is for {}", titles.join(" or ")),
                format_args!("leave it out, or use --runtime {}", word(&runtimes[0])),
            ))
        })
    }

    /// The cause and the fix, if the runtime cannot do this with this model.
    fn wrong_use(&self, model: &Model) -> Option<(String, &'static str)> {
        let (workload, name, runtime) = (&self.workload, &model.name, self.runtime.title());
        let sizes = |workload: &Workload| {
            [workload.hidden, workload.ffn, workload.heads, workload.kv_head_count(), workload.layers]
        };
        let own_sizes = [model.hidden, model.ffn_width(), model.heads, model.kv_head_count(), model.layers];
        let is_reshaped =
            sizes(workload) != own_sizes || workload.experts != model.experts || workload.window.is_some();
        Some(match self.runtime {
            _ if model.listed.is_some() && is_reshaped => (
                format!("{name} is a GGUF file, which has its own sizes"),
                "to change them, give its config.json",
            ),
            LlamaCpp | Vllm if !workload.serves() => {
                (format!("{runtime} only serves"), "use --pass decode, or --runtime pytorch")
            }
            LlamaCpp
                if workload.attention == Attention::Naive && workload.kv_dtype.dtype().is_quantised() =>
            {
                ("llama.cpp quantises its cache only with flash attention".into(), "leave --attention out")
            }
            LlamaCpp if self.cpu_moe && workload.experts.is_none() => {
                (format!("{name} has no experts"), "leave --cpu-moe out")
            }
            Vllm if !workload.heads.is_multiple_of(self.gpus) => (
                format!("vLLM cannot share {} heads evenly among {} cards", workload.heads, self.gpus),
                "give a number of --gpus that divides the heads",
            ),
            Tensorflow if !self.trains() || !tensorflow::knows(model) || workload.experts.is_some() => (
                "TensorFlow's memory is estimated for training BERT, GPT-2 and models built like them".into(),
                "use --runtime pytorch",
            ),
            Tensorflow if workload.attention == Attention::Fused || workload.dtype.rounds() => (
                "TensorFlow's memory is estimated with naive attention, in f32".into(),
                "leave --attention and --dtype out, or use --runtime pytorch",
            ),
            Pytorch if model.refusal.is_some() && !workload.serves() => (
                model.refusal.as_ref()?.lines().next()?.into(),
                "its memory for serving is estimated: use --pass decode, --runtime llama.cpp or --runtime vllm",
            ),
            Pytorch if workload.checkpoint && !self.can_checkpoint() => {
                (format!("transformers cannot checkpoint {name}"), "leave --checkpoint out")
            }
            Pytorch if self.prompt.is_some() && !workload.serves() => {
                ("--prompt applies to generating".into(), "use --pass decode")
            }
            Pytorch if self.prompt > Some(workload.seq) => (
                "--prompt is longer than --seq".into(),
                "--seq counts the prompt and the new tokens, so raise it",
            ),
            Pytorch if self.lora.is_none() && self.lora_targets != LoraTargets::USUAL => {
                ("--lora-targets needs a rank".into(), "add --lora 16")
            }
            Pytorch if workload.kv_dtype != KvDtype::F16 => (
                "transformers keeps its cache in the model's dtype".into(),
                "use --dtype, and leave --kv-dtype out",
            ),
            _ => return None,
        })
    }

    /// The cause and the fix, if the runtime cannot load the weights.
    fn wrong_weights(&self, model: &Model) -> Option<(String, &'static str)> {
        let (method, runtime) = (self.quantisation(), self.runtime.title());
        if let Some(method) = method.filter(|_| self.trains() && self.lora.is_none()) {
            let cause = format!("weights in {} are frozen, so they cannot be trained", word(&method));
            return Some((cause, "add --lora 16, or train them all with --weights bf16"));
        }
        let storage = self.storage().filter(Storage::is_quantised)?;
        let is_gguf = matches!(storage, Storage::Mix(_)) || model.listed.is_some();
        let fix = match self.runtime {
            LlamaCpp if is_gguf || storage == Storage::Mxfp4Experts => return None,
            Pytorch | Vllm if method.is_some() => return None,
            LlamaCpp => "choose one of its mixes, as in --weights q4_k_m, or use --runtime vllm",
            _ if is_gguf => "use --runtime llama.cpp",
            _ => "choose the nearest type, as in --weights awq, --weights fp8 or --weights bf16",
        };
        Some((format!("{runtime}'s memory is not estimated for weights in {}", storage.name()), fix))
    }
}
