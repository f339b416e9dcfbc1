//! Why the memory ran out.

use serde::Serialize;

use super::fact::Fact;
use super::facts::{Facts, FailureSign};
use super::wordings::{Framework, Memory};
use crate::base::units::{GIB, format_bytes};

/// The most memory that a runtime's own context takes on a card.
const CONTEXT_BYTES: u64 = 3 * GIB / 2;
/// A request this large comes from a bug in the size, such as a negative length.
const GARBAGE_BYTES: u64 = 1 << 50;
const WHILE_LOADING: &str = "It ran out while loading the weights, before any batch.";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    PoolFull,
    TensorTooLarge,
    BufferLimit,
    HeldElsewhere,
    Fragmentation,
    Weights,
    HostRam,
    KvCache,
    #[default]
    Unknown,
}

/// What is known besides the log's own figures.
pub struct Context {
    pub capacity_bytes: Option<u64>,
    pub tensor_bytes: Option<u64>,
    /// The size of the model's weights, if the model is known or guessed.
    pub weight_bytes: Option<u64>,
    pub is_weight: bool,
    pub is_model_guessed: bool,
}

/// A cause, and a sentence that explains it.
type Diagnosis = (Cause, String);

pub fn diagnose(facts: &Facts, context: &Context) -> Diagnosis {
    if context.tensor_bytes >= Some(GARBAGE_BYTES) {
        let why =
            "The size is far beyond any memory, so it is most likely a bug: a wrong or negative length.";
        return (Cause::TensorTooLarge, why.into());
    }
    let known = on_the_host(facts, context.tensor_bytes).or_else(|| stated_by_the_log(facts));
    known.or_else(|| by_place(facts, context.tensor_bytes)).or_else(|| by_figures(facts, context)).unwrap_or_else(|| {
        let (cause, why) = match (facts.memory, context.capacity_bytes) {
            (Some(_), None) if context.tensor_bytes.is_none() => (Cause::Unknown, "The GPU's memory ran out, and the log gives no figures."),
            // TensorFlow's pool is the whole card, and it fails only when that has no room.
            (Some(_), None) if facts.framework != Framework::Tensorflow => (
                Cause::Unknown,
                "An allocation on the GPU failed. The log does not say how large the card is, or how full it was.",
            ),
            (Some(_), _) => (Cause::PoolFull, "The GPU's memory was already full, and this tensor was only the last straw."),
            (None, _) => (Cause::Unknown, "An allocation failed, and the log does not say in which memory, or how full it was."),
        };
        (cause, why.into())
    })
}

fn on_the_host(facts: &Facts, wanted: Option<u64>) -> Option<Diagnosis> {
    if let Some((wanted, ram)) = wanted.zip(facts.bytes(Fact::Ram)) {
        let [wanted, ram] = [wanted, ram].map(format_bytes);
        return Some((
            Cause::HostRam,
            format!("This needs {wanted} of the host's RAM, and only {ram} is available."),
        ));
    }
    let why = match facts.evidence {
        FailureSign::Failure | FailureSign::LookAlike => "The host's RAM ran out, not the GPU's memory.",
        FailureSign::Kill => {
            "The process was killed. That is most often for want of host RAM, not GPU memory, but the log does not prove it."
        }
        FailureSign::Warnings => {
            "The log shows no error, but it warns of very large allocations on the host. If the process ended without a word, it probably ran out of host RAM."
        }
    };
    (facts.memory == Some(Memory::Host)).then(|| (Cause::HostRam, why.into()))
}

/// The diagnosis that follows from what was being allocated.
fn by_place(facts: &Facts, wanted: Option<u64>) -> Option<Diagnosis> {
    if facts.has(Fact::Limit) || facts.has(Fact::OverLimit) {
        return Some((
            Cause::BufferLimit,
            "One buffer is over the limit on a single buffer. The card itself may have room.".into(),
        ));
    }
    // llama.cpp puts all weights in one buffer.
    if facts.has(Fact::Loading) && facts.framework == Framework::Ggml {
        return Some((Cause::Weights, WHILE_LOADING.into()));
    }
    let needs = wanted.map(|bytes| format!(" It needs {}.", format_bytes(bytes))).unwrap_or_default();
    let room = facts
        .bytes(Fact::Room)
        .map(|bytes| format!(" There is room for {}.", format_bytes(bytes)))
        .unwrap_or_default();
    facts
        .has(Fact::Cache)
        .then(|| (Cause::KvCache, format!("The KV cache does not fit beside the weights.{needs}{room}")))
}

fn by_figures(facts: &Facts, context: &Context) -> Option<Diagnosis> {
    let Context { capacity_bytes: capacity, tensor_bytes: wanted, .. } = *context;
    let past_capacity = |bytes: Option<u64>| {
        bytes.filter(|&bytes| capacity.is_some_and(|capacity| bytes > capacity)).map(format_bytes)
    };
    if let Some(size) = past_capacity(wanted) {
        return Some((Cause::TensorTooLarge, format!("One tensor of {size} is larger than the whole card.")));
    }
    if let Some(held) = held_elsewhere(facts).filter(|&held| Some(held) >= wanted).map(format_bytes) {
        let why = format!("About {held} of the card is held by something else, most likely another process.");
        return Some((Cause::HeldElsewhere, why));
    }
    let has_started = facts.has(Fact::Running);
    if let Some(size) =
        past_capacity(facts.bytes(Fact::Weights).or(context.weight_bytes.filter(|_| !has_started)))
    {
        let hedge =
            if context.is_model_guessed { "If the model is the one guessed below, its" } else { "The" };
        return Some((
            Cause::Weights,
            format!("{hedge} weights alone, {size}, are more than the card holds."),
        ));
    }
    if facts.has(Fact::Loading) {
        return Some((Cause::Weights, WHILE_LOADING.into()));
    }
    if context.is_weight && capacity.is_none() && !has_started {
        return Some((
            Cause::Weights,
            "If the tensor is the one guessed below, it ran out while loading the weights.".into(),
        ));
    }
    let least = wanted?.max(capacity.unwrap_or(0) / 10);
    let idle = format_bytes(unallocated(facts).filter(|&idle| idle >= least)?);
    Some((
        Cause::Fragmentation,
        format!("The allocator has {idle} unused, but in pieces too small for this tensor."),
    ))
}

/// The diagnosis of a message that names its own cause.
fn stated_by_the_log(facts: &Facts) -> Option<Diagnosis> {
    let [wanted, capacity] =
        [facts.requested_bytes(), facts.capacity_bytes()].map(|bytes| bytes.map(format_bytes));
    Some(match () {
        () if facts.has(Fact::Program) => (
            Cause::Unknown,
            format!("The compiled step needs {} in all, and the device has {}.", wanted?, capacity?),
        ),
        () if facts.has(Fact::OverLimit)
            && facts.has(Fact::Loading)
            && facts.framework == Framework::Pytorch =>
        {
            (Cause::Weights, format!("The loader asked for one buffer of {} for all the weights.", wanted?))
        }
        () if facts.has(Fact::StaticShare) => {
            (Cause::Unknown, "SGLang's share of the card is too small for the weights and a cache.".into())
        }
        () if facts.has(Fact::ShareIsTaken) => {
            (Cause::HeldElsewhere, "Less of the card is free than the share that vLLM asks for.".into())
        }
        () => return None,
    })
}

/// What an error means that only looks like a lack of memory.
pub fn look_alike(facts: &Facts) -> &'static str {
    if facts.framework == Framework::Triton {
        "This is no lack of GPU memory, and freeing some will not help. A kernel wants more on-chip shared memory \
         than this GPU has. Use smaller block sizes, or fewer num_stages."
    } else {
        "This is no memory failure. A kernel's assertion failed, and any later CUDA error only echoes that. Most \
         often an index is out of range: a token past the vocabulary, a text past the model's last position, or a \
         label past the last class. Run it on the CPU, or with CUDA_LAUNCH_BLOCKING=1, to see which."
    }
}

/// The bytes that the allocator has reserved and not handed out.
fn unallocated(facts: &Facts) -> Option<u64> {
    let pool = facts
        .bytes(Fact::Reserved)
        .or(facts.capacity_bytes().filter(|_| facts.framework == Framework::Tensorflow));
    facts.bytes(Fact::Unallocated).or_else(|| pool?.checked_sub(facts.bytes(Fact::Allocated)?))
}

fn held_elsewhere(facts: &Facts) -> Option<u64> {
    let capacity = facts.capacity_bytes()?;
    let in_use = capacity.checked_sub(facts.bytes(Fact::Free)?)?;
    let (ours, least) =
        match facts.bytes(Fact::Process).filter(|&process| Some(process) >= facts.bytes(Fact::Allocated)) {
            Some(process) => (process, capacity / 10),
            None => (
                facts.bytes(Fact::Allocated)?.saturating_add(unallocated(facts).unwrap_or(0)),
                (capacity / 8).max(CONTEXT_BYTES.min(capacity / 2)),
            ),
        };
    in_use.checked_sub(ours).filter(|&held| held > least)
}
