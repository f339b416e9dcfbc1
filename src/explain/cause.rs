//! Why the memory ran out.

use serde::Serialize;

use super::facts::{Facts, FailureSign};
use super::wordings::{Framework, Memory};
use crate::units::{GIB, format_bytes};

/// The most memory that a runtime's own context takes on a card.
const CONTEXT_BYTES: u64 = 3 * GIB / 2;
/// A request this large comes from a bug in the size, such as a negative length.
const GARBAGE_BYTES: u64 = 1 << 50;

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

/// Returns the cause, and a sentence that explains it.
pub fn diagnose(facts: &Facts, context: &Context) -> (Cause, String) {
    let Context { capacity_bytes: capacity, tensor_bytes: wanted, .. } = *context;
    let is_over = |bytes: Option<u64>| {
        bytes.zip(capacity).filter(|(bytes, capacity)| bytes > capacity).map(|(bytes, _)| format_bytes(bytes))
    };
    if wanted >= Some(GARBAGE_BYTES) {
        return (
            Cause::TensorTooLarge,
            "The size is far beyond any memory, so it is most likely a bug: a wrong or negative length."
                .into(),
        );
    }
    if let Some((wanted, ram)) = wanted.zip(facts.bytes("ram")) {
        let [wanted, ram] = [wanted, ram].map(format_bytes);
        return (
            Cause::HostRam,
            format!("This needs {wanted} of the host's RAM, and only {ram} is available."),
        );
    }
    if facts.memory == Some(Memory::Host) {
        let why = match facts.evidence {
            FailureSign::Failure | FailureSign::LookAlike => "The host's RAM ran out, not the GPU's memory.",
            FailureSign::Kill => {
                "The process was killed. That is most often for want of host RAM, not GPU memory, but the log does not prove it."
            }
            FailureSign::Warnings => {
                "The log shows no error, but it warns of very large allocations on the host. If the process ended without a word, it probably ran out of host RAM."
            }
        };
        return (Cause::HostRam, why.into());
    }
    if let Some(stated) = stated_by_the_log(facts) {
        return stated;
    }
    if facts.has("limit") || facts.has("over_limit") {
        return (
            Cause::BufferLimit,
            "One buffer is over the limit on a single buffer. The card itself may have room.".into(),
        );
    }
    let loading = (Cause::Weights, "It ran out while loading the weights, before any batch.".to_string());
    // llama.cpp puts all weights in one buffer.
    if facts.has("loading") && facts.framework == Framework::Ggml {
        return loading;
    }
    if facts.has("cache") {
        let figure =
            |bytes: Option<u64>, words: &str| bytes.map(|bytes| words.replace("{}", &format_bytes(bytes)));
        let figures =
            [figure(wanted, " It needs {}."), figure(facts.bytes("room"), " There is room for {}.")];
        return (
            Cause::KvCache,
            format!(
                "The KV cache does not fit beside the weights.{}",
                String::from_iter(figures.into_iter().flatten())
            ),
        );
    }
    if let Some(size) = is_over(wanted) {
        return (Cause::TensorTooLarge, format!("One tensor of {size} is larger than the whole card."));
    }
    if let Some(held) = held_elsewhere(facts).filter(|&held| Some(held) >= wanted) {
        return (
            Cause::HeldElsewhere,
            format!(
                "About {} of the card is held by something else, most likely another process.",
                format_bytes(held)
            ),
        );
    }
    if let Some(size) =
        is_over(facts.bytes("weights").or(context.weight_bytes.filter(|_| !facts.has("running"))))
    {
        let hedge =
            if context.is_model_guessed { "If the model is the one guessed below, its" } else { "The" };
        return (Cause::Weights, format!("{hedge} weights alone, {size}, are more than the card holds."));
    }
    if facts.has("loading") {
        return loading;
    }
    if context.is_weight && capacity.is_none() && !facts.has("running") {
        return (
            Cause::Weights,
            "If the tensor is the one guessed below, it ran out while loading the weights.".into(),
        );
    }
    if let Some(idle) = unallocated(facts)
        .filter(|&idle| wanted.is_some_and(|wanted| idle >= wanted) && idle >= capacity.unwrap_or(0) / 10)
    {
        return (
            Cause::Fragmentation,
            format!(
                "The allocator has {} unused, but in pieces too small for this tensor.",
                format_bytes(idle)
            ),
        );
    }
    match facts.memory {
        Some(_) if wanted.or(capacity).is_none() => {
            (Cause::Unknown, "The GPU's memory ran out, and the log gives no figures.".into())
        }
        // TensorFlow's pool is the whole card, and it fails only when that has no room.
        Some(_) if capacity.is_none() && facts.framework != Framework::Tensorflow => (
            Cause::Unknown,
            "An allocation on the GPU failed. The log does not say how large the card is, or how full it was.".into(),
        ),
        Some(_) => (
            Cause::PoolFull,
            "The GPU's memory was already full, and this tensor was only the last straw.".into(),
        ),
        None => (
            Cause::Unknown,
            "An allocation failed, and the log does not say in which memory, or how full it was.".into(),
        ),
    }
}

/// The diagnosis of a message that names its own cause.
fn stated_by_the_log(facts: &Facts) -> Option<(Cause, String)> {
    let [wanted, capacity] =
        [facts.requested_bytes(), facts.capacity_bytes()].map(|bytes| bytes.map(format_bytes));
    Some(match () {
        () if facts.has("program") => (
            Cause::Unknown,
            format!("The compiled step needs {} in all, and the device has {}.", wanted?, capacity?),
        ),
        () if facts.has("over_limit") && facts.has("loading") && facts.framework == Framework::Pytorch => {
            (Cause::Weights, format!("The loader asked for one buffer of {} for all the weights.", wanted?))
        }
        () if facts.has("static_share") => {
            (Cause::Unknown, "SGLang's share of the card is too small for the weights and a cache.".into())
        }
        () if facts.has("share_is_taken") => {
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
        .bytes("reserved")
        .or(facts.capacity_bytes().filter(|_| facts.framework == Framework::Tensorflow));
    facts.bytes("unallocated").or_else(|| pool?.checked_sub(facts.bytes("allocated")?))
}

fn held_elsewhere(facts: &Facts) -> Option<u64> {
    let capacity = facts.capacity_bytes()?;
    let in_use = capacity.checked_sub(facts.bytes("free")?)?;
    let (ours, least) =
        match facts.bytes("process").filter(|&process| Some(process) >= facts.bytes("allocated")) {
            Some(process) => (process, capacity / 10),
            None => (
                facts.bytes("allocated")?.saturating_add(unallocated(facts).unwrap_or(0)),
                (capacity / 8).max(CONTEXT_BYTES.min(capacity / 2)),
            ),
        };
    in_use.checked_sub(ours).filter(|&held| held > least)
}
