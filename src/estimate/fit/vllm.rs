//! What vLLM needs on each card to hold a batch of full contexts. It follows the source of vLLM 0.36, and docs/runtimes.md names the
//! logs that its constants come from.

use clap::Args;

use super::llama_cpp::USUAL_CONTEXT;
use super::remedy::Remedy::{self, *};
use super::runtime::{CacheRoom, OwnOptions, Rules, Setting};
use super::{Estimate, MemoryBudget, Overhead, Setup, loaded};
use crate::Error;
use crate::base::stats::largest;
use crate::base::units::GIB;
use crate::compute::tensor::{Dtype, Role};
use crate::model::{Format, LayerCache, MAX_COUNT, Model, ModelFile, Weight};
use crate::workload::{Pass, Request, Types};

const BLOCK_TOKENS: u64 = 64;
/// With asynchronous scheduling, this many steps can hold blocks that have left their window.
const STEPS_IN_FLIGHT: u64 = 2;
/// The profiling run samples from logits in the model's dtype, and sorts an f32 copy of them.
const LOGIT_BYTES: f64 = 14.5;
/// The chunk of a card that gets the smaller defaults.
const SMALL_CHUNK: u64 = 2048;
/// What the driver and CUDA's context take before vLLM measures anything.
const CONTEXT_GIB: f64 = 0.5;
/// It leaves free this share of the profiled peak, and at least 1 GiB.
const MARGIN_SHARE: f64 = 0.75;
/// How the names of the cards start that vLLM's own builds do not run on: Macs, and those below compute capability 7.0.
const UNSUPPORTED_CARDS: [&str; 4] = ["mac", "gtx-10", "p40", "p100"];

#[derive(Args, Clone, Copy, Debug, Default)]
pub struct VllmOptions {
    /// The share of the card that vLLM may take [default: all but its margin]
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

    fn overhead(&self, _: &Setup) -> Overhead {
        Overhead { counts_waste: true, ..Overhead::default() }
    }

    fn overhead_note(&self) -> Option<&'static str> {
        Some(
            "The overhead is the CUDA graphs, the libraries' buffers, and the part of the card that vLLM leaves free.",
        )
    }

    /// It does not start without room for a whole context.
    fn can_be_tight(&self) -> bool {
        false
    }

    fn spreads(&self, model: &Model, gpus: u64) -> bool {
        // Each matrix is cut between the cards, and other counts often fail to divide one of them.
        gpus.is_power_of_two() && divides_heads(model, gpus)
    }

    fn uncounted(&self, setup: &Setup, file: &ModelFile) -> Option<String> {
        let unsupported =
            setup.card.filter(|card| UNSUPPORTED_CARDS.iter().any(|name| card.name.starts_with(name)));
        loaded::uncounted(setup, file)
            .or(unsupported.map(|card| format!("needs another build of vLLM on the {}", card.label())))
    }

    fn estimate(&self, setup: &Setup, model: &Model) -> Result<Estimate, Error> {
        let (weights, workload, gpus) =
            (setup.checked_file(model)?.weights(model), &setup.workload, setup.gpus as f64);
        workload.validate_tokens()?;
        setup.check_weights()?;
        if !divides_heads(model, setup.gpus) {
            let cause = format!(
                "vLLM cannot share {} heads and {} KV heads evenly among {gpus} cards",
                model.heads(),
                model.kv_heads()
            );
            return Err(Error::input(cause, "give a number of --gpus that divides the heads"));
        }
        let (chunk, width) = (chunk(setup), setup.dtype().bytes_per_value());
        let stored = loaded::bytes(&weights, width, |_| setup.method())
            + loaded::extra_bytes(setup, model)
            + padding_bytes(setup, model, &weights);
        let sampled = workload.batch.max(if is_large(setup) { 1024 } else { 256 }).min(chunk);
        let stream = chunk as f64 * width * 2.0 * model.hidden as f64;
        let in_layer = stream + chunk as f64 * width * 3.0 * model.active_ffn_width() / gpus;
        let activations = stream + in_layer.max(sampled as f64 * model.embedding.vocab as f64 * LOGIT_BYTES);
        let cache = workload.batch as f64 * request_bytes(setup, model);
        Ok(with_waste(setup, Estimate::of_server(&weights, [stored / gpus, cache, activations])))
    }

    /// The tokens are those that it logs: the context, times how many full requests there is room for.
    fn cache_room(&self, setup: &Setup, estimate: &Estimate, budget: &MemoryBudget) -> Option<CacheRoom> {
        let has_room = |cache| {
            let mut by_role = estimate.by_role;
            by_role[Role::KvCache as usize] = cache;
            budget.needed_bytes(&with_waste(setup, Estimate::new(0, by_role, ""))) <= budget.bytes
        };
        let (bytes, asked) =
            (largest(budget.bytes, has_room), estimate.by_role[Role::KvCache as usize].max(1));
        let tokens = setup.workload.batch * setup.workload.seq.next_multiple_of(BLOCK_TOKENS);
        Some(CacheRoom {
            bytes,
            tokens: (bytes as f64 / asked as f64 * tokens as f64) as u64 / BLOCK_TOKENS * BLOCK_TOKENS,
        })
    }

    fn describe(&self, setup: &Setup) -> Vec<Option<String>> {
        let cache = setup.workload.kv_dtype.map(|format| format!("{format} cache"));
        let share = setup
            .options
            .vllm
            .gpu_memory_utilization
            .map_or("the whole card".into(), |share| format!("{share} of the card"));
        vec![
            Some(setup.dtype().to_string()),
            setup.method().map(|method| format!("{method} weights")),
            cache,
            Some(share),
        ]
    }

    fn notes(&self, setup: &Setup, budget: &MemoryBudget) -> Vec<String> {
        let usual = Setup { options: OwnOptions::default(), ..setup.clone() };
        let fits = budget.holds(setup).is_some();
        let helps = !fits && budget.holds(&usual).is_some();
        let whole = helps.then(|| {
            "Without --gpu-memory-utilization, vLLM 0.36 takes the whole card, and this fits.".into()
        });
        let mut older = setup.clone();
        older.options.vllm.gpu_memory_utilization.get_or_insert(0.9);
        let share = (fits && budget.holds(&older).is_none())
            .then(|| "Older releases of vLLM take only 0.9 of the card, and then this does not fit.".into());
        whole.into_iter().chain(share).chain(loaded::tower_note(setup)).collect()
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
            QuantisedWeights if setup.method() == Some(Format::Fp8) => "--quantization fp8_per_tensor".into(),
            QuantisedWeights => "an AWQ checkpoint".into(),
            MoreCards => format!("--tensor-parallel-size {}", setup.gpus),
            _ => return None,
        })
    }
}

/// Whether it has the defaults of an H100, or a chunk like one's. The A100 and the GB10 have the smaller ones.
fn is_large(setup: &Setup) -> bool {
    let is_slow = setup.card.is_some_and(|card| ["a100", "dgx-spark"].contains(&card.name.as_str()));
    setup.card_bytes >= Some(70 * GIB)
        && !is_slow
        && setup.workload.chunk.is_none_or(|chunk| chunk > SMALL_CHUNK)
}

/// `max_num_batched_tokens`, whose default depends on the card.
fn chunk(setup: &Setup) -> u64 {
    let large = if setup.card_bytes >= Some(160 * GIB) { 16_384 } else { 8192 };
    setup.workload.chunk.unwrap_or(if is_large(setup) { large } else { SMALL_CHUNK })
}

/// Adds all that the smallest card for these tensors has besides them.
fn with_waste(setup: &Setup, estimate: Estimate) -> Estimate {
    let has_experts = f64::from(setup.workload.own_model().experts().is_some());
    let (graph_share, collectives) = if is_large(setup) { (1.0, 1.85) } else { (0.5, 0.3) };
    let beside = 0.25 + graph_share * (0.9 + 0.6 * has_experts) + f64::from(setup.gpus > 1) * collectives;
    let [tensors, profiled] = [estimate.peak_bytes, estimate.by_role[Role::Activation as usize]]
        .map(|bytes| bytes as f64 / GIB as f64);
    let (taken, share) = (tensors + beside, setup.options.vllm.gpu_memory_utilization.unwrap_or(1.0));
    let card = (taken / share).max(taken + CONTEXT_GIB + (MARGIN_SHARE * profiled).max(1.0));
    Estimate { waste_bytes: ((card - tensors) * GIB as f64) as u64, ..estimate }
}

/// Its kernels for MXFP4 round an expert's sides up, to 256 and to 128 on each card.
fn padding_bytes(setup: &Setup, model: &Model, weights: &[Weight]) -> f64 {
    let Some(experts) = model.experts().filter(|_| setup.method() == Some(Format::Mxfp4)) else { return 0.0 };
    let growth = |length: u64, unit| length.next_multiple_of(unit) as f64 / length as f64;
    let values: f64 = weights.iter().filter(|weight| weight.is_of_experts).map(Weight::count).sum();
    values
        * Dtype::Mxfp4.bytes_per_value()
        * (growth(model.hidden, 256) * growth(experts.each.width, 128 * setup.gpus) - 1.0)
}

/// The blocks that one request can hold on one card. Layers of a kind form groups of one size, and the last group is padded.
fn request_bytes(setup: &Setup, model: &Model) -> f64 {
    let mut kinds = [(0_u64, 0.0); 3];
    for cache in model.layers.iter().map(|layer| layer.cache()) {
        let kind = match cache {
            LayerCache::Tokens { window: Some(_), .. } => 1,
            LayerCache::State { .. } => 2,
            _ => 0,
        };
        let bytes = layer_bytes(setup, cache);
        kinds[kind] = (kinds[kind].0 + u64::from(bytes > 0.0), kinds[kind].1 + bytes);
    }
    let kinds = kinds.into_iter().filter(|&(layers, _)| layers > 0);
    let counts = kinds.clone().map(|(layers, _)| layers);
    let (fewest, most) = (counts.clone().min().unwrap_or(1), counts.max().unwrap_or(1));
    let group = if 2 * most < 3 * fewest { most } else { fewest };
    kinds.map(|(layers, bytes)| bytes * layers.next_multiple_of(group) as f64 / layers as f64).sum()
}

fn layer_bytes(setup: &Setup, cache: LayerCache) -> f64 {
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

fn divides_heads(model: &Model, gpus: u64) -> bool {
    let kv_heads = model.kv_heads();
    model.heads().is_multiple_of(gpus) && (kv_heads.is_multiple_of(gpus) || gpus.is_multiple_of(kv_heads))
}
