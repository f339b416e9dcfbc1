//! llama.cpp's options, checks and words.

mod buffers;
#[cfg(test)]
mod tests;

use clap::Args;

use super::remedy::Remedy::{self, *};
use super::runtime::{OwnOptions, Rules, Setting, first_given};
use super::{Estimate, MemoryBudget, Note, Overhead, Setup};
use crate::Error;
use crate::base::units::{MIB, format_count};
use crate::compute::tensor::Dtype;
use crate::model::{Format, Model, ModelFile, Storage};
use crate::workload::{Attention, Pass, Request, Types};

pub const USUAL_CONTEXT: u64 = 4096;
pub const MIXES: [Format; 5] = [Format::Q4_0, Format::Q4KM, Format::Q5KM, Format::Q6K, Format::Q8_0];
const ALL_LAYERS: u64 = u64::MAX;

#[derive(Args, Clone, Copy, Debug, Default)]
pub struct LlamaCppOptions {
    /// llama.cpp's -ngl: how many layers are on the card, counting the head as one [default: all]
    #[arg(long, value_name = "N", value_parser = parse_layers, allow_negative_numbers = true, help_heading = "Serving")]
    pub gpu_layers: Option<u64>,
    /// In llama.cpp, keep the experts in the host's RAM
    #[arg(long, help_heading = "Serving")]
    pub cpu_moe: bool,
    /// In llama.cpp, keep every token in the layers that have a window
    #[arg(long, help_heading = "Serving")]
    pub swa_full: bool,
}

fn parse_layers(text: &str) -> Result<u64, String> {
    match text {
        "all" | "-1" => Ok(ALL_LAYERS),
        _ => text.parse().map_err(|_| "give a whole number from 0 on, or all".into()),
    }
}

/// The types in the GGUF file that it would load.
fn storage(setup: &Setup) -> Storage {
    match setup.workload.stated_storage() {
        Some(Storage::Format(Format::Mxfp4)) => Storage::Format(Format::Mxfp4Moe),
        Some(stated) if setup.workload.weights.is_some() || stated.format().is_none_or(Format::is_method) => {
            stated
        }
        _ => Storage::Format(setup.dtype().into()),
    }
}

/// Of the benchmark's families, it gives windows only to those that mix them with full layers.
fn follows_windows(setup: &Setup) -> bool {
    setup.family().is_none_or(|family| family.tensors.is_empty() || family.has_full_layers())
}

pub struct LlamaCpp;

impl Rules for LlamaCpp {
    fn title(&self) -> &'static str {
        "llama.cpp"
    }

    fn is_server(&self) -> bool {
        true
    }

    fn settings(&self) -> &'static [Setting] {
        &[Setting::Gpus, Setting::Chunk, Setting::NaiveAttention, Setting::BlockCache]
    }

    fn own_flag(&self, options: &OwnOptions) -> Option<&'static str> {
        let LlamaCppOptions { gpu_layers, cpu_moe, swa_full } = options.llama_cpp;
        first_given([
            (gpu_layers.is_some(), "--gpu-layers"),
            (cpu_moe, "--cpu-moe"),
            (swa_full, "--swa-full"),
        ])
    }

    fn is_implied(&self, workload: &Request, types: Types) -> bool {
        workload.file.as_deref().is_some_and(ModelFile::is_gguf)
            || types.weights.into_iter().chain(types.kv_dtype).any(Format::is_mix)
    }

    fn start(&self, workload: &mut Request) {
        (workload.pass, workload.seq) =
            (Pass::Decode, workload.last_position().unwrap_or(workload.seq).min(USUAL_CONTEXT));
    }

    /// Its converter turns f32 into 16 bits.
    fn usual_dtype(&self, setup: &Setup) -> Option<Dtype> {
        Some(setup.half())
    }

    fn overhead(&self, _: &Setup) -> Overhead {
        Overhead::new(512 * MIB, 0.0)
    }

    /// It takes a context past the model's last position.
    fn estimate(&self, setup: &Setup, model: &Model) -> Result<Estimate, Error> {
        let (file, workload, storage) = (setup.checked_file(model)?, &setup.workload, storage(setup));
        if workload.attention == Attention::Naive && workload.kv_dtype().is_quantised() {
            return Err(Error::input(
                "llama.cpp quantises its cache only with flash attention",
                "leave --attention out",
            ));
        }
        if setup.options.llama_cpp.cpu_moe && model.experts().is_none() {
            return Err(Error::input(format_args!("{} has no experts", file.name), "leave --cpu-moe out"));
        }
        if workload.sizes.window.is_some() && !follows_windows(setup) {
            return Err(Error::input(
                format_args!("llama.cpp gives {} no window", file.name),
                "leave --window out",
            ));
        }
        if workload.dtype.is_some() && workload.weights.is_none() && file.has_gguf_types() {
            return Err(Error::input(
                format_args!("{} has types of its own", file.name),
                "give --weights in place of --dtype",
            ));
        }
        if storage.is_quantised() && !setup.is_gguf(&storage) {
            return Err(setup.refusal_of(
                &storage,
                "choose one of its mixes, as in --weights q4_k_m, or use --runtime vllm",
            ));
        }
        Ok(buffers::estimate(setup, model, &file.weights(model)))
    }

    fn describe(&self, setup: &Setup) -> Vec<Option<String>> {
        let LlamaCppOptions { gpu_layers, cpu_moe, swa_full } = setup.options.llama_cpp;
        vec![
            Some(format!("{} weights", storage(setup).name())),
            Some(format!("{} cache", setup.workload.kv_dtype())),
            swa_full.then(|| "every token kept".into()),
            cpu_moe.then(|| "experts on the CPU".into()),
            gpu_layers
                .filter(|&layers| layers != ALL_LAYERS)
                .map(|layers| format!("{layers} layers offloaded")),
        ]
    }

    fn notes(&self, setup: &Setup, budget: &MemoryBudget) -> Vec<Note> {
        let workload = &setup.workload;
        let is_unasked =
            workload.weights.is_none() && workload.dtype.is_none() && !storage(setup).is_quantised();
        let lead = "These weights are not quantised. The usual file, --weights q4_k_m,";
        let usual = is_unasked.then(|| {
            Note::otherwise(lead, setup, budget, |other| other.workload.weights = Some(Format::Q4KM))
        });
        let past = format!("The model was trained for only {} tokens", format_count(setup.max_seq()));
        usual.flatten().into_iter().chain((workload.seq > setup.max_seq()).then(|| Note::new(past))).collect()
    }

    fn remedies(&self, _: &Setup) -> Vec<Remedy> {
        vec![
            FusedAttention,
            SmallerBatch,
            ShorterSeq,
            QuantisedCache,
            QuantisedWeights,
            CpuMoe,
            FewerGpuLayers,
            MoreCards,
        ]
    }

    fn weight_formats(&self, _: &Setup) -> &'static [Format] {
        &MIXES
    }

    fn wording(&self, setup: &Setup, remedy: Remedy, _: u64) -> Option<String> {
        let Request { batch, seq, weights, kv_dtype, .. } = setup.workload;
        Some(match remedy {
            FusedAttention => "-fa on".into(),
            SmallerBatch => format!("-np {batch} -c {}", batch * seq),
            ShorterSeq => format!("-c {}", batch * seq),
            QuantisedCache => format!("-ctk {0} -ctv {0}", kv_dtype?),
            QuantisedWeights => format!("a file in {}", weights?.to_string().to_uppercase()),
            CpuMoe => "--cpu-moe".into(),
            FewerGpuLayers => format!("-ngl {}", setup.options.llama_cpp.gpu_layers?),
            MoreCards => format!("-sm layer, on {} cards", setup.gpus),
            _ => return None,
        })
    }
}
