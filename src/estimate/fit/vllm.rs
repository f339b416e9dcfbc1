//! What vLLM needs on each card to hold a batch of full contexts. It follows the source of vLLM 0.36, and no run has
//! checked it.

use clap::Args;

use super::llama_cpp::USUAL_CONTEXT;
use super::remedy::Remedy::{self, *};
use super::runtime::{OwnOptions, Rules, Setting};
use super::{Estimate, MemoryBudget, Note, Overhead, Setup};
use crate::Error;
use crate::base::units::GIB;
use crate::compute::tensor::{Dtype, Role};
use crate::model::{Format, LayerCache, MAX_COUNT, Model, Weight};
use crate::workload::{DEFAULT_CHUNK, Pass, Request, Types};

/// The default of `gpu_memory_utilization`, where the cache is sized by a profiling run.
const CARD_SHARE: f64 = 0.92;
const BLOCK_TOKENS: u64 = 64;
/// With asynchronous scheduling, this many steps can hold blocks that have left their window.
const STEPS_IN_FLIGHT: u64 = 2;
/// The profiling run samples from logits in the model's dtype, and then from an f32 copy with its probabilities.
const LOGIT_BYTES: f64 = 10.0;

#[derive(Args, Clone, Copy, Debug, Default)]
pub struct VllmOptions {
    /// The share of the card that vLLM may take [default: 0.92]
    #[arg(long, value_name = "SHARE", value_parser = parse_share, help_heading = "Serving")]
    pub gpu_memory_utilization: Option<f64>,
}

fn parse_share(text: &str) -> Result<f64, String> {
    let share = text
        .strip_suffix('%')
        .map_or(text.parse().ok(), |percent| Some(percent.parse::<f64>().ok()? / 100.0));
    share
        .filter(|share| (0.01..=1.0).contains(share))
        .ok_or("give a share from 0.01 to 1, such as 0.9 or 90%".into())
}

pub struct Vllm;

impl Rules for Vllm {
    fn title(&self) -> &'static str {
        "vLLM"
    }

    fn is_server(&self) -> bool {
        true
    }

    fn settings(&self) -> &'static [Setting] {
        &[Setting::Gpus, Setting::Chunk, Setting::Method, Setting::Fp8Cache]
    }

    fn own_flag(&self, options: &OwnOptions) -> Option<&'static str> {
        options.vllm.gpu_memory_utilization.and(Some("--gpu-memory-utilization"))
    }

    fn is_implied(&self, _: &Request, types: Types) -> bool {
        types.kv_dtype == Some(Format::Fp8)
    }

    fn start(&self, workload: &mut Request) {
        // A config without a last position gets llama.cpp's context.
        let last = workload.last_position().map(|last| if last < MAX_COUNT { last } else { USUAL_CONTEXT });
        (workload.pass, workload.seq) = (Pass::Decode, last.unwrap_or(workload.seq));
    }

    /// It turns f32 into 16 bits.
    fn usual_dtype(&self, setup: &Setup) -> Option<Dtype> {
        setup.workload.weights.and_then(Format::plain).or(Some(setup.half()))
    }

    /// The tensors, the context and the CUDA graphs must all fit in its share of the card.
    fn overhead(&self, setup: &Setup) -> Overhead {
        Overhead::new((GIB as f64 / self.card_share(setup)) as u64, self.card_share(setup).recip() - 1.0)
    }

    fn overhead_note(&self) -> Option<&'static str> {
        Some("The overhead is 1 GiB, and the part of the card outside --gpu-memory-utilization.")
    }

    fn spreads(&self, model: &Model, gpus: u64) -> bool {
        model.heads().is_multiple_of(gpus)
    }

    fn card_share(&self, setup: &Setup) -> f64 {
        setup.options.vllm.gpu_memory_utilization.unwrap_or(CARD_SHARE)
    }

    fn estimate(&self, setup: &Setup, model: &Model) -> Result<Estimate, Error> {
        let (weights, workload, gpus) =
            (setup.checked_file(model)?.weights(model), &setup.workload, setup.gpus as f64);
        workload.validate_tokens()?;
        setup.check_weights()?;
        if !self.spreads(model, setup.gpus) {
            let cause = format!("vLLM cannot share {} heads evenly among {gpus} cards", model.heads());
            return Err(Error::input(cause, "give a number of --gpus that divides the heads"));
        }
        let cache: f64 = model.layers.iter().map(|layer| request_bytes(setup, layer.cache())).sum();
        let (chunk, width) = (chunk(setup), setup.dtype().bytes_per_value());
        // The default `max_num_seqs` rises with the chunk.
        let sampled = workload.batch.max(if chunk > 2048 { 1024 } else { 256 }).min(chunk);
        let in_layer =
            chunk as f64 * width * (3.0 * model.active_ffn_width() / gpus + 4.0 * model.hidden as f64);
        let activations = in_layer.max(sampled as f64 * model.embedding.vocab as f64 * LOGIT_BYTES);
        Ok(Estimate::of_server(
            &weights,
            [weight_bytes(setup, &weights) / gpus, workload.batch as f64 * cache, activations],
        ))
    }

    /// The figure that it logs: the context, times how many full requests there is room for.
    fn kv_tokens(&self, setup: &Setup, estimate: &Estimate, room_bytes: u64) -> Option<u64> {
        let cache = estimate.by_role[Role::KvCache as usize];
        let free = room_bytes.saturating_sub(estimate.peak_bytes - cache);
        let tokens = setup.workload.batch * setup.workload.seq.next_multiple_of(BLOCK_TOKENS);
        Some((free as f64 / cache.max(1) as f64 * tokens as f64) as u64 / BLOCK_TOKENS * BLOCK_TOKENS)
    }

    fn describe(&self, setup: &Setup) -> Vec<Option<String>> {
        let cache = setup.workload.kv_dtype.map(|format| format!("{format} cache"));
        vec![Some(setup.dtype().to_string()), setup.method().map(|method| format!("{method} weights")), cache]
    }

    fn notes(&self, setup: &Setup, budget: &MemoryBudget) -> Vec<Note> {
        let usual = Setup { options: OwnOptions::default(), ..setup.clone() };
        let roomier = MemoryBudget { overhead: Overhead::of(&usual), ..budget.clone() };
        let helps = self.card_share(setup) < CARD_SHARE
            && budget.holds(setup).is_none()
            && roomier.holds(&usual).is_some();
        Vec::from_iter(
            helps.then(|| Note::new(format!("With --gpu-memory-utilization {CARD_SHARE}, it would fit"))),
        )
    }

    fn remedies(&self, _: &Setup) -> Vec<Remedy> {
        vec![SmallerBatch, ShorterSeq, HalfPrecision, QuantisedCache, QuantisedWeights, MoreCards]
    }

    fn weight_formats(&self, _: &Setup) -> &'static [Format] {
        &[Format::Awq, Format::Fp8]
    }

    fn wording(&self, setup: &Setup, remedy: Remedy, _: u64) -> Option<String> {
        Some(match remedy {
            SmallerBatch => format!("--max-num-seqs {}", setup.workload.batch),
            ShorterSeq => format!("--max-model-len {}", setup.workload.seq),
            HalfPrecision => "--dtype bfloat16".into(),
            QuantisedCache => "--kv-cache-dtype fp8".into(),
            QuantisedWeights if setup.method() == Some(Format::Fp8) => "--quantization fp8".into(),
            QuantisedWeights => "an AWQ checkpoint".into(),
            MoreCards => format!("--tensor-parallel-size {}", setup.gpus),
            _ => return None,
        })
    }
}

/// `max_num_batched_tokens`, whose default depends on the card.
fn chunk(setup: &Setup) -> u64 {
    setup.workload.chunk.unwrap_or(match setup.card_bytes.map(|bytes| bytes / GIB) {
        Some(160..) => 16_384,
        Some(70..) => 8192,
        Some(_) => 2048,
        None => DEFAULT_CHUNK,
    })
}

/// The size of a checkpoint in the setup's dtype and quantisation.
pub fn weight_bytes(setup: &Setup, weights: &[Weight]) -> f64 {
    let (method, width) = (setup.method(), setup.dtype().bytes_per_value());
    let sizes = weights.iter().map(|tensor| {
        let packed = match tensor.shape[..] {
            [.., cols, depth] if tensor.layer.is_some() && tensor.module != "router" => {
                let [depth, cols] = [depth as f64, cols as f64];
                let each = method.and_then(|method| method.method_bytes([depth, cols], tensor.is_of_experts));
                each.map(|bytes| bytes * tensor.count() / (depth * cols))
            }
            _ => None,
        };
        packed.unwrap_or(tensor.count() * width)
    });
    sizes.sum()
}

/// The blocks that one request can hold in one layer on one card.
fn request_bytes(setup: &Setup, cache: LayerCache) -> f64 {
    let (whole, gpus) = (setup.workload.seq.next_multiple_of(BLOCK_TOKENS), setup.gpus);
    let (tokens, values) = match cache {
        LayerCache::Tokens { heads, lens: [key, value], window } => {
            let held =
                window.map_or(whole, |window| window - 1 + STEPS_IN_FLIGHT * chunk(setup) + BLOCK_TOKENS);
            // If there are fewer heads than cards, each card has a copy of one.
            (held.next_multiple_of(BLOCK_TOKENS).min(whole), heads.div_ceil(gpus) * (key + value))
        }
        LayerCache::Latent { len } => (whole, len),
        LayerCache::State { values } => return 4.0 * values as f64 / gpus as f64,
    };
    let dtype = setup.workload.kv_dtype.map_or(Some(setup.dtype()), Format::plain);
    tokens as f64 * values as f64 * dtype.map_or(1.0, Dtype::bytes_per_value)
}
