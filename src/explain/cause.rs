//! Why the memory ran out, and what helps with that.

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
    if facts.memory == Some(Memory::Host) {
        let why = match facts.evidence {
            FailureSign::Failure => "The host's RAM ran out, not the GPU's memory.",
            FailureSign::Kill => {
                "The process was killed. That is most often for want of host RAM, not GPU memory, but the log does not prove it."
            }
            FailureSign::Warnings => {
                "The log shows no error, but it warns of very large allocations on the host. If the process ended without a word, it probably ran out of host RAM."
            }
        };
        return (Cause::HostRam, why.into());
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
    let (ours, least) = match facts.bytes("process") {
        Some(process) => (process, capacity / 10),
        None => (
            facts.bytes("allocated")?.saturating_add(unallocated(facts).unwrap_or(0)),
            (capacity / 8).max(CONTEXT_BYTES.min(capacity / 2)),
        ),
    };
    in_use.checked_sub(ours).filter(|&held| held > least)
}

/// Returns the remedy for `cause`, if there is one that does not depend on knowing the model.
pub fn remedy(cause: Cause, facts: &Facts) -> Option<&'static str> {
    Some(match (cause, facts.framework) {
        (Cause::HostRam, _) if facts.evidence != FailureSign::Failure => {
            "Look for `Out of memory` in `dmesg` or the container's status. If it is there, use more RAM, or load the weights in 16 bits."
        }
        (Cause::HostRam, _) => {
            "Use a machine with more RAM, or hold less in it: fewer data workers, or weights in 16 bits. A larger GPU will not help."
        }
        (Cause::BufferLimit, Framework::Wgpu) => {
            "Request the adapter's own limits instead of the defaults, and split a tensor that is still too large."
        }
        (Cause::BufferLimit | Cause::PoolFull | Cause::TensorTooLarge, Framework::Ggml) => {
            "Lower --ctx-size or --ubatch-size, turn on --flash-attn, or offload fewer layers with -ngl."
        }
        (Cause::Weights, Framework::Ggml) => "Offload fewer layers with -ngl, or use a smaller quantisation.",
        (Cause::BufferLimit | Cause::TensorTooLarge, _) => {
            "Make that tensor smaller; freeing other memory cannot help. Attention scores go away with fused attention."
        }
        (Cause::HeldElsewhere, _) => {
            "Find it with nvidia-smi or rocm-smi and stop it, or pick another card. Your own settings may be fine."
        }
        (Cause::Fragmentation, Framework::Pytorch) => {
            "Set PYTORCH_ALLOC_CONF=expandable_segments:True (PYTORCH_CUDA_ALLOC_CONF in older releases), or pad batches to a few fixed lengths."
        }
        (Cause::Fragmentation, _) => {
            "Set TF_GPU_ALLOCATOR=cuda_malloc_async, or pad batches to a few fixed lengths."
        }
        (Cause::Weights, _) => {
            "No batch size helps. Load the weights in fewer bits, split them over several cards, or use a smaller model."
        }
        (Cause::PoolFull | Cause::Unknown, _) => return None,
    })
}
