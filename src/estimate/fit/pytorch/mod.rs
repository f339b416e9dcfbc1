//! PyTorch and transformers: their checks and words here, and a simulation of their code in the other files.

mod attention;
mod autograd;
mod experts;
mod fsdp;
mod layer;
mod ledger;
mod modules;
mod network;
mod ops;
mod options;
mod step;
#[cfg(test)]
mod tests;

pub use options::{Adamw, LoraTargets, PytorchOptions};
pub use step::params;

use super::remedy::LORA_RANK;
use super::remedy::Remedy::{self, *};
use super::runtime::{OwnOptions, Rules, Setting, first_given};
use super::{Estimate, MemoryBudget, Note, Overhead, Setup};
use crate::Error;
use crate::base::units::GIB;
use crate::compute::tensor::Dtype;
use crate::model::{Format, Model, TorchBehaviour};
use crate::workload::{Attention, Pass};

/// What transformers' code for the model does, if that is simulated.
fn behaviour(setup: &Setup) -> Option<TorchBehaviour> {
    setup.family()?.pytorch
}

fn lacks_sdpa(setup: &Setup) -> bool {
    behaviour(setup).is_some_and(|behaviour| behaviour.lacks_sdpa)
}

pub fn can_checkpoint(setup: &Setup) -> bool {
    !behaviour(setup).is_some_and(|behaviour| behaviour.cannot_checkpoint)
}

/// The checkpoint's names for the modules that LoRA usually adapts.
fn adapted(setup: &Setup) -> Vec<&'static str> {
    let name = |module| setup.family()?.tensors[module].rsplit('.').next();
    let mut names: Vec<_> = LoraTargets::USUAL.modules().filter_map(name).collect();
    names.dedup();
    names
}

fn check(setup: &Setup) -> Result<(), Error> {
    let (workload, options, dtype) = (&setup.workload, setup.options.pytorch, setup.dtype());
    if let (None, false, Err(unbuilt)) = (behaviour(setup), workload.serves(), workload.validate_parts()) {
        let fix =
            "its memory for serving is estimated: use --pass decode, --runtime llama.cpp or --runtime vllm";
        return Err(Error::input(unbuilt.cause(), fix));
    }
    let (cause, fix) = match setup.method() {
        _ if workload.checkpoint && !can_checkpoint(setup) => {
            (format!("transformers cannot checkpoint {}", workload.name()), "leave --checkpoint out")
        }
        _ if options.prompt.is_some() && !workload.serves() => {
            ("--prompt applies to generating".into(), "use --pass decode")
        }
        _ if options.prompt > Some(workload.seq) => (
            "--prompt is longer than --seq".into(),
            "--seq counts the prompt and the new tokens, so raise it",
        ),
        _ if options.lora.is_none() && options.lora_targets.is_some() => {
            ("--lora-targets needs a rank".into(), "add --lora 16")
        }
        _ if workload.kv_dtype.is_some_and(|format| format != dtype.into()) => (
            "transformers keeps its cache in the model's dtype".into(),
            "use --dtype, and leave --kv-dtype out",
        ),
        _ if workload.weights.and_then(Format::plain).is_some_and(|own| own != dtype) => (
            "transformers keeps unquantised weights in the model's dtype".into(),
            "give only one of --dtype and --weights",
        ),
        Some(method) if setup.trains() && options.lora.is_none() => (
            format!("weights in {method} are frozen, so they cannot be trained"),
            "add --lora 16, or train them all with --weights bf16",
        ),
        _ => return setup.check_weights(),
    };
    Err(Error::input(cause, fix))
}

pub struct Pytorch;

impl Rules for Pytorch {
    fn title(&self) -> &'static str {
        "PyTorch"
    }

    fn settings(&self) -> &'static [Setting] {
        &[Setting::Gpus, Setting::NaiveAttention, Setting::Method]
    }

    fn own_flag(&self, options: &OwnOptions) -> Option<&'static str> {
        let PytorchOptions { amp, lora, lora_targets, prompt, adamw } = options.pytorch;
        first_given([
            (amp, "--amp"),
            (lora.is_some(), "--lora"),
            (lora_targets.is_some(), "--lora-targets"),
            (prompt.is_some(), "--prompt"),
            (adamw == Adamw::Fused, "--optimizer adamw-fused"),
            (adamw == Adamw::EightBit, "--optimizer adamw-8bit"),
        ])
    }

    fn usual_dtype(&self, setup: &Setup) -> Option<Dtype> {
        let published = || setup.file()?.published_dtype.filter(|_| setup.workload.serves());
        setup
            .workload
            .weights
            .and_then(Format::plain)
            .or(setup.method().map(|_| setup.half()))
            .or_else(published)
    }

    fn overhead(&self, _: &Setup) -> Overhead {
        Overhead::new(GIB, 0.15)
    }

    fn estimate(&self, setup: &Setup, model: &Model) -> Result<Estimate, Error> {
        let file = setup.checked_file(model)?;
        setup.workload.validate_tokens()?;
        check(setup)?;
        Ok(match behaviour(setup) {
            Some(_) => step::estimate(setup, model),
            None => step::generation_by_sizes(setup, model, &file.weights(model)),
        })
    }

    fn describe(&self, setup: &Setup) -> Vec<Option<String>> {
        let options = setup.options.pytorch;
        let targets = if options.targets() == LoraTargets::USUAL {
            String::new()
        } else {
            format!(" on {}", options.targets())
        };
        vec![
            options.prompt.map(|prompt| format!("a prompt of {prompt}")),
            Some(setup.dtype().to_string()),
            setup.method().map(|method| format!("{method} weights")),
            options.amp.then(|| "mixed precision".into()),
            options.lora.map(|rank| format!("LoRA of rank {rank}{targets}")),
        ]
    }

    fn notes(&self, setup: &Setup, budget: &MemoryBudget) -> Vec<Note> {
        let workload = &setup.workload;
        let is_open = workload.dtype.is_none() && workload.weights.is_none() && !setup.dtype().is_16_bit();
        let half =
            setup.file().and_then(|file| file.published_dtype).filter(|dtype| dtype.is_16_bit() && is_open);
        let in_half = |other: &mut Setup| other.workload.dtype = half.or(Some(setup.dtype()));
        let generating = (!setup.is_pass_given && workload.pass == Pass::Infer && workload.is_decoder())
            .then(|| {
                Note::otherwise(
                    "This keeps the logits of every position. To generate text, --pass decode",
                    setup,
                    budget,
                    |other| {
                        in_half(other);
                        other.workload.pass = Pass::Decode;
                    },
                )
            });
        let published = half.filter(|_| !setup.options.pytorch.amp).map(|half| {
            let lead =
                format!("This is in f32, but the model is published in {half}. With --dtype {half} it");
            Note::otherwise(&lead, setup, budget, in_half)
        });
        let gaps = [
            (
                lacks_sdpa(setup) && workload.attention == Attention::Fused,
                "transformers has no sdpa for this family, so this assumes FlashAttention. Without that, add --attention naive",
            ),
            (
                matches!(setup.method(), Some(Format::Nf4 | Format::Int8))
                    && workload.model().experts().is_some(),
                "This assumes that the experts are quantised too, as in transformers 4. Version 5 leaves them in 16 bits",
            ),
            (
                behaviour(setup).is_none(),
                "This counts the weights, the cache and one layer's FFN. The working memory of its attention is left out",
            ),
        ];
        let gaps = gaps.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| Note::new(note));
        [generating, published].into_iter().flatten().flatten().chain(gaps).collect()
    }

    fn remedies(&self, setup: &Setup) -> Vec<Remedy> {
        let mut all =
            vec![FusedAttention, FusedAdamw, Checkpoint, SmallerBatch, Amp, ShorterSeq, HalfPrecision, Lora];
        all.retain(|&remedy| remedy != Checkpoint || can_checkpoint(setup));
        [&all[..], &[QuantisedWeights, EightBitAdamw, MoreCards]].concat()
    }

    fn weight_formats(&self, setup: &Setup) -> &'static [Format] {
        if setup.trains() { &[Format::Nf4] } else { &[Format::Nf4, Format::Int8] }
    }

    fn wording(&self, setup: &Setup, remedy: Remedy, steps: u64) -> Option<String> {
        let (batch, seq) = (setup.workload.batch, setup.workload.seq);
        Some(match remedy {
            FusedAttention if lacks_sdpa(setup) => "attn_implementation=\"flash_attention_2\"".into(),
            FusedAttention => "attn_implementation=\"sdpa\"".into(),
            FusedAdamw => "optim=\"adamw_torch_fused\"".into(),
            Checkpoint => "gradient_checkpointing=True".into(),
            SmallerBatch if setup.trains() => {
                format!("per_device_train_batch_size={batch}, gradient_accumulation_steps={steps}")
            }
            SmallerBatch if setup.workload.serves() => format!("batch_size={batch}"),
            SmallerBatch => format!("per_device_eval_batch_size={batch}"),
            Amp => "bf16=True".into(),
            ShorterSeq => format!("truncation=True, max_length={seq}"),
            HalfPrecision => "dtype=torch.bfloat16".into(),
            Lora => format!("LoraConfig(r={LORA_RANK}, target_modules={:?})", adapted(setup)),
            QuantisedWeights if setup.method() == Some(Format::Int8) => "load_in_8bit=True".into(),
            QuantisedWeights => "load_in_4bit=True, bnb_4bit_use_double_quant=True".into(),
            EightBitAdamw => "optim=\"adamw_bnb_8bit\"".into(),
            MoreCards if setup.trains() => format!("FSDP on {} cards", setup.gpus),
            MoreCards => format!("device_map=\"auto\" on {} cards", setup.gpus),
            QuantisedCache | CpuMoe | FewerGpuLayers => return None,
        })
    }
}
