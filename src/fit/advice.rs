//! The changes that make a setup fit, found by trying them.

use serde::Serialize;

use super::{MemoryBudget, Runtime, Setup};
use crate::model::{Family, Weights};
use crate::stats::largest;
use crate::tensor::Dtype;
use crate::workload::{Attention, KvDtype, Optimizer};

const MOST_ADVICE: usize = 5;
/// Shorter sequences are advised in multiples of this.
const SEQ_STEP: u64 = 16;
/// A sequence is cut to less than its length divided by this only as a last resort.
const DEEPEST_CUT: u64 = 4;
const LORA_RANK: u64 = 8;

#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    /// The flags to use, which replace the user's own.
    pub flags: String,
    pub peak_bytes: u64,
    /// The same changes as settings of transformers. The list is empty for wgpu.
    pub settings: Vec<String>,
    /// If the advice is a smaller batch, how many steps it takes to make up the batch that was asked for.
    pub accumulation_steps: Option<u64>,
}

/// A change that saves memory. Its number is a cost: how much it disturbs the work. Changes below 10 do not
/// alter the results, and all of them together cost less than any one of the others.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Remedy {
    FusedAttention = 1,
    FusedAdamw = 2,
    Checkpoint = 3,
    SmallerBatch = 4,
    Amp = 11,
    ShorterSeq = 12,
    HalfPrecision = 13,
    Lora = 14,
    QuantisedCache = 15,
    QuantisedWeights = 16,
}

impl Remedy {
    /// Returns the remedies that apply to `setup` and that it does not use yet.
    fn open_to(setup: &Setup) -> Vec<Self> {
        let (workload, is_f32) = (&setup.workload, !setup.workload.dtype.rounds());
        let trains_in_pytorch = setup.trains() && setup.runtime == Runtime::Pytorch;
        let peak_bytes = |setup: &Setup| setup.estimate().map_or(u64::MAX, |estimate| estimate.peak_bytes);
        let saves = |change| peak_bytes(&changed(setup, &[change])) < peak_bytes(setup);
        let changes = [
            (Self::FusedAttention, workload.attends() && workload.attention == Attention::Naive),
            (
                Self::FusedAdamw,
                trains_in_pytorch && workload.optimizer == Optimizer::Adamw && !setup.fused_adamw,
            ),
            (Self::Checkpoint, setup.trains() && !workload.checkpoint && setup.can_checkpoint()),
            (Self::SmallerBatch, workload.batch > 1),
            (Self::Amp, trains_in_pytorch && is_f32 && !setup.amp),
            (Self::ShorterSeq, workload.seq > SEQ_STEP),
            (Self::HalfPrecision, is_f32),
            (Self::Lora, trains_in_pytorch && setup.lora.is_none()),
            (Self::QuantisedCache, workload.serves() && saves(Self::QuantisedCache)),
            (Self::QuantisedWeights, workload.storage().is_some() && saves(Self::QuantisedWeights)),
        ];
        changes.into_iter().filter_map(|(change, is_open)| is_open.then_some(change)).collect()
    }

    /// Applies the change at its most extreme, such as a batch of 1.
    fn apply(self, setup: &mut Setup) {
        match self {
            Self::FusedAttention => setup.workload.attention = Attention::Fused,
            Self::FusedAdamw => setup.fused_adamw = true,
            Self::Checkpoint => setup.workload.checkpoint = true,
            Self::SmallerBatch => setup.workload.batch = 1,
            Self::Amp => setup.amp = true,
            Self::ShorterSeq => setup.workload.seq = SEQ_STEP,
            Self::HalfPrecision => setup.workload.dtype = Dtype::Bf16,
            Self::Lora => setup.lora = Some(LORA_RANK),
            Self::QuantisedCache => setup.workload.kv_dtype = KvDtype::Q8_0,
            Self::QuantisedWeights => setup.workload.weights = Some(Weights::Q4KM),
        }
    }

    /// Describes the change as vramceil's flags and as transformers' settings.
    fn words(self, setup: &Setup, steps: u64) -> (String, String) {
        let (batch, seq) = (setup.workload.batch, setup.workload.seq);
        let plain = |flags: &str, setting: &str| (flags.into(), setting.into());
        match self {
            Self::FusedAttention => plain("--attention fused", "attn_implementation=\"sdpa\""),
            Self::FusedAdamw => plain("--optimizer adamw-fused", "optim=\"adamw_torch_fused\""),
            Self::Checkpoint => plain("--checkpoint", "gradient_checkpointing=True"),
            Self::SmallerBatch if setup.trains() => (
                format!("--batch {batch}"),
                format!("per_device_train_batch_size={batch}, gradient_accumulation_steps={steps}"),
            ),
            Self::SmallerBatch => (format!("--batch {batch}"), format!("per_device_eval_batch_size={batch}")),
            Self::Amp => plain("--amp", "bf16=True"),
            Self::ShorterSeq => (format!("--seq {seq}"), format!("truncation=True, max_length={seq}")),
            Self::HalfPrecision => {
                (format!("--dtype {}", setup.workload.dtype), "dtype=torch.bfloat16".into())
            }
            Self::Lora => (
                format!("--lora {LORA_RANK}"),
                format!("LoraConfig(r={LORA_RANK}, target_modules={:?})", adapted(setup)),
            ),
            Self::QuantisedCache => plain("--kv-dtype q8_0", ""),
            Self::QuantisedWeights => plain("--weights q4_k_m", ""),
        }
    }
}

/// The modules that LoRA is assumed to adapt.
fn adapted(setup: &Setup) -> Vec<&'static str> {
    let family = setup.workload.model.as_ref().and_then(|model| Family::named(&model.family));
    let mut names: Vec<_> =
        ["q", "v"].iter().filter_map(|&module| family?.tensors[module].rsplit('.').next()).collect();
    names.dedup();
    names
}

fn changed(setup: &Setup, changes: &[Remedy]) -> Setup {
    let mut setup = setup.clone();
    changes.iter().for_each(|change| change.apply(&mut setup));
    setup
}

/// Returns the setup with every memory-saving change applied.
pub fn smallest(setup: &Setup) -> Setup {
    let mut changes = Remedy::open_to(setup);
    changes.retain(|&change| change != Remedy::Amp);
    Setup { accumulates: setup.trains() && setup.workload.batch > 1, ..changed(setup, &changes) }
}

/// Returns suggestions that fit, least disruptive first. Each suggestion is minimal: without any one of its
/// changes, the step no longer fits. A suggestion that alters the results has more than two changes, or cuts
/// most of each sequence, only if nothing else is enough.
pub fn advise(setup: &Setup, budget: &MemoryBudget) -> Vec<Advice> {
    if budget.holds(&smallest(setup)).is_none() {
        return Vec::new();
    }
    let open = Remedy::open_to(setup);
    let subset = |bits: u32| (0..open.len()).filter(|at| bits >> at & 1 == 1).map(|at| open[at]).collect();
    let mut sets: Vec<Vec<Remedy>> = (1..1 << open.len()).map(subset).collect();
    sets.retain(|set| !(set.contains(&Remedy::Amp) && set.contains(&Remedy::HalfPrecision)));
    let cost = |set: &[Remedy]| set.iter().map(|&change| change as u32).sum::<u32>();
    sets.sort_by_key(|set| cost(set));
    let (first, rest): (Vec<_>, Vec<_>) =
        sets.iter().partition(|set| set.len() <= 2 || cost(set) < Remedy::Amp as u32);
    let (mild, all) = (setup.workload.seq / DEEPEST_CUT, sets.iter().collect());
    let mut tries = [(first, mild), (rest, mild), (all, 0)].into_iter();
    tries
        .find_map(|(sets, least_seq)| {
            Some(search(setup, budget, &sets, least_seq)).filter(|found| !found.is_empty())
        })
        .unwrap_or_default()
}

fn search(setup: &Setup, budget: &MemoryBudget, sets: &[&Vec<Remedy>], least_seq: u64) -> Vec<Advice> {
    let (mut enough, mut found): (Vec<&Vec<Remedy>>, _) = (Vec::new(), Vec::new());
    for &set in sets {
        let is_needless = enough.iter().any(|fewer| fewer.iter().all(|change| set.contains(change)));
        if !is_needless
            && found.len() < MOST_ADVICE
            && let Some(advice) = try_changes(setup, set, budget, least_seq)
        {
            enough.push(set);
            found.push(advice);
        }
    }
    found
}

fn try_changes(asked: &Setup, changes: &[Remedy], budget: &MemoryBudget, least_seq: u64) -> Option<Advice> {
    let (mut setup, whole) = (changed(asked, changes), asked.workload.batch);
    setup.workload.seq = setup.workload.seq.max(least_seq.next_multiple_of(SEQ_STEP).min(asked.workload.seq));
    budget.holds(&setup)?;
    let fits = |setup: &Setup, batch, seq| budget.holds(&setup.resized(batch, seq)).is_some();
    if changes.contains(&Remedy::ShorterSeq) {
        let most = (asked.workload.seq - 1) / SEQ_STEP;
        setup.workload.seq =
            SEQ_STEP * largest(most, |steps| fits(&setup, setup.workload.batch, SEQ_STEP * steps));
    }
    let accumulates = changes.contains(&Remedy::SmallerBatch) && setup.trains();
    if changes.contains(&Remedy::SmallerBatch) {
        // Gradient accumulation keeps every gradient from one step to the next, so it holds memory that a
        // single step does not.
        let with_batch = |batch| Setup { accumulates, ..setup.resized(batch, setup.workload.seq) };
        let most = largest(whole - 1, |batch| budget.holds(&with_batch(batch)).is_some());
        setup.workload.batch =
            if accumulates { share_of(whole, Some(most).filter(|&most| most > 0)?) } else { most };
    }
    let steps = whole.div_ceil(setup.workload.batch);
    let (flags, settings): (Vec<_>, Vec<_>) =
        changes.iter().map(|change| change.words(&setup, steps)).unzip();
    Some(Advice {
        flags: flags.join(" "),
        peak_bytes: budget.holds(&setup)?.peak_bytes,
        settings: if setup.runtime == Runtime::Pytorch { settings } else { Vec::new() },
        accumulation_steps: accumulates.then_some(steps),
    })
}

/// Returns a batch of at most `most` that divides `whole`. If only a far smaller batch divides it, it returns
/// the batch that splits `whole` most evenly.
fn share_of(whole: u64, most: u64) -> u64 {
    let fewest = whole.div_ceil(most);
    let steps = (fewest..=2 * fewest).take(10_000).find(|&steps| whole.is_multiple_of(steps));
    whole.div_ceil(steps.unwrap_or(fewest))
}
