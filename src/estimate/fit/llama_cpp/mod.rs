//! llama.cpp's options, checks and words.

mod buffers;
#[cfg(test)]
mod tests;

use clap::Args;

use super::remedy::Remedy::{self, *};
use super::runtime::{OwnOptions, Rules, Setting, first_given};
use super::{Estimate, MemoryBudget, Overhead, Setup};
use crate::Error;
use crate::base::units::{GIB, format_count};
use crate::model::{Format, Model, ModelFile, Storage};
use crate::workload::{Attention, Pass, Request, Types};

pub const USUAL_CONTEXT: u64 = 4096;
pub const MIXES: [Format; 5] = [Format::Q4_0, Format::Q4KM, Format::Q5KM, Format::Q6K, Format::Q8_0];
/// The slots of a llama-server that is given no `-np`.
const USUAL_SLOTS: u64 = 4;
const ALL_LAYERS: u64 = u64::MAX;

#[derive(Args, Clone, Copy, Debug, Default)]
pub struct LlamaCppOptions {
    /// llama.cpp's -ngl: how many layers are on the card, counting the head as one [default: all]
    #[arg(long, value_name = "N", value_parser = parse_layers, allow_negative_numbers = true, help_heading = "Serving")]
    pub gpu_layers: Option<u64>,
    /// In llama.cpp, keep the experts in the host's RAM
    #[arg(long, help_heading = "Serving")]
    pub cpu_moe: bool,
    /// llama.cpp's --n-cpu-moe: keep the experts of the first N layers in the host's RAM
    #[arg(long, alias = "n-cpu-moe", value_name = "N", value_parser = parse_layers, allow_negative_numbers = true, help_heading = "Serving")]
    pub cpu_moe_layers: Option<u64>,
    /// In llama.cpp, keep every token in the layers that have a window
    #[arg(long, help_heading = "Serving")]
    pub swa_full: bool,
}

impl LlamaCppOptions {
    /// How many of the first layers have their experts on the host. The flag with a number counts before the one without.
    pub fn host_expert_layers(self) -> u64 {
        self.cpu_moe_layers.unwrap_or(if self.cpu_moe { ALL_LAYERS } else { 0 })
    }

    pub fn uses_the_host(self) -> bool {
        self.cpu_moe || self.cpu_moe_layers.is_some() || self.gpu_layers.is_some()
    }
}

fn parse_layers(text: &str) -> Result<u64, String> {
    match text {
        "all" | "-1" => Ok(ALL_LAYERS),
        _ => text.parse().map_err(|_| "give a whole number from 0 on, or all".into()),
    }
}

/// The mix that `-hf` and Ollama download, unless the model has types of its own.
pub fn usual_mix(setup: &Setup) -> Option<Format> {
    (!setup.file().is_some_and(ModelFile::has_gguf_types)).then_some(Format::Q4KM)
}

/// The types in the GGUF file that it would load.
fn storage(setup: &Setup) -> Storage {
    let chosen = setup.workload.weights.or(setup.workload.dtype.map(Format::from)).or(usual_mix(setup));
    match chosen.map(Storage::Format).or(setup.workload.stated_storage()) {
        Some(Storage::Format(Format::Mxfp4)) | None => Storage::Format(Format::Mxfp4Moe),
        Some(stated) => stated,
    }
}

/// How many slots share each sequence's context.
fn slots(setup: &Setup) -> u64 {
    if setup.is_batch_given || setup.workload.batch > 1 { 1 } else { USUAL_SLOTS }
}

/// Of the benchmark's families, it gives windows only to those that mix them with full layers.
fn follows_windows(setup: &Setup) -> bool {
    setup.family().is_none_or(|family| family.is_only_counted || family.has_full_layers())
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
        let LlamaCppOptions { gpu_layers, cpu_moe, cpu_moe_layers, swa_full } = options.llama_cpp;
        first_given([
            (gpu_layers.is_some(), "--gpu-layers"),
            (cpu_moe, "--cpu-moe"),
            (cpu_moe_layers.is_some(), "--cpu-moe-layers"),
            (swa_full, "--swa-full"),
        ])
    }

    fn is_implied(&self, workload: &Request, types: Types) -> bool {
        workload.file.as_deref().is_some_and(ModelFile::is_for_llama_cpp)
            || types.weights.into_iter().chain(types.kv_dtype).any(Format::is_mix)
    }

    fn start(&self, workload: &mut Request) {
        (workload.pass, workload.seq) =
            (Pass::Decode, workload.last_position().unwrap_or(workload.seq).min(USUAL_CONTEXT));
    }

    /// This is what its `--fit` keeps free.
    fn overhead(&self, _: &Setup) -> Overhead {
        Overhead::new(GIB, 0.0)
    }

    fn stretches_rope(&self) -> bool {
        true
    }

    fn estimate(&self, setup: &Setup, model: &Model) -> Result<Estimate, Error> {
        let (file, workload, storage) = (setup.checked_file(model)?, &setup.workload, storage(setup));
        if !setup.is_stretched() {
            workload.validate_tokens()?;
        }
        let odd_head = model
            .attentions()
            .map(|own| own.key_len)
            .find(|len| !len.is_multiple_of(workload.kv_dtype().row_align()));
        if let Some(len) = odd_head.filter(|_| workload.kv_dtype().is_quantised()) {
            return Err(Error::input(
                format_args!("llama.cpp cannot quantise the cache of heads that are {len} wide"),
                "leave --kv-dtype out",
            ));
        }
        if workload.attention == Attention::Naive && workload.kv_dtype().is_quantised() {
            return Err(Error::input(
                "llama.cpp quantises its cache only with flash attention",
                "leave --attention out",
            ));
        }
        if setup.options.llama_cpp.host_expert_layers() > 0 && model.experts().is_none() {
            return Err(Error::input(
                format_args!("{} has no experts", file.name),
                "leave --cpu-moe and --cpu-moe-layers out",
            ));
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
        let options = setup.options.llama_cpp;
        vec![
            (slots(setup) > 1).then(|| format!("llama-server's {USUAL_SLOTS} slots")),
            Some(format!("{} weights", storage(setup).name())),
            Some(format!("{} cache", setup.workload.kv_dtype())),
            options.swa_full.then(|| "every token kept".into()),
            match options.host_expert_layers() {
                0 => None,
                ALL_LAYERS => Some("experts on the CPU".into()),
                layers => Some(format!("--n-cpu-moe {layers}")),
            },
            Some(match options.gpu_layers.unwrap_or(ALL_LAYERS) {
                ALL_LAYERS => "-ngl all".into(),
                layers => format!("-ngl {layers}"),
            }),
        ]
    }

    fn notes(&self, setup: &Setup, _: &MemoryBudget) -> Vec<String> {
        let last = setup.workload.last_position().filter(|_| setup.is_stretched()).map(format_count);
        Vec::from_iter(last.map(|last| format!("The model was trained for {last} tokens. Past those it needs --rope-scaling yarn, which takes no memory.")))
    }

    fn remedies(&self, _: &Setup) -> Vec<Remedy> {
        vec![
            FusedAttention,
            OneSlot,
            SmallerBatch,
            ShorterSeq,
            QuantisedCache,
            QuantisedWeights,
            CpuMoe,
            LowBitWeights,
            FewerGpuLayers,
            MoreCards,
        ]
    }

    fn weight_formats(&self, _: &Setup) -> &'static [Format] {
        &MIXES
    }

    fn wording(&self, setup: &Setup, remedy: Remedy, _: u64) -> Option<String> {
        let Request { batch, weights, kv_dtype, .. } = setup.workload;
        Some(match remedy {
            FusedAttention => "-fa on".into(),
            SmallerBatch => format!("-np {batch}"),
            OneSlot => "-np 1".into(),
            QuantisedCache => format!("-ctk {0} -ctv {0}", kv_dtype?),
            QuantisedWeights | LowBitWeights => format!("a file in {}", weights?.to_string().to_uppercase()),
            CpuMoe => format!("--n-cpu-moe {}", setup.options.llama_cpp.cpu_moe_layers?),
            FewerGpuLayers => format!("-ngl {}", setup.options.llama_cpp.gpu_layers?),
            MoreCards => "-sm layer".into(),
            _ => return None,
        })
    }

    /// Left to itself, llama.cpp picks the context, and may move layers to the CPU.
    fn assumed(&self, setup: &Setup) -> Option<String> {
        let layers = if setup.options.llama_cpp.gpu_layers.is_none() { " -ngl all" } else { "" };
        Some(format!("-c {}{layers}", setup.workload.batch * setup.workload.seq))
    }
}
