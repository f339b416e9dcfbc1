//! What a log can say. Each is the name of a group in the wordings.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
#[rustfmt::skip]
pub enum Fact {
    // Sizes.
    Requested, RequestedRoughly, Capacity, Allowed, Free, FreeGib, Allocated, Unallocated, Reserved, Process,
    Other, Needed, Limit, Room, Weights, Ram, Warned,
    // The tensor and the run.
    Shape, Dtype, Device, Context, Longest, Mix, Named, Lora, Nf4, Convolution,
    // Where it failed.
    Loading, Running, Generating, Cache, InCache, InLoss, OnGpu, Traceback,
    // Causes that the log states.
    OverLimit, Program, Dispatched, StaticShare, ShareIsTaken, Handle, Handles, Assert, Shm, PagingFile,
    Evicted, OtherReason,
    // The programs involved.
    Torch, Jax, Candle, Vllm, Sglang, Ollama, Deepspeed, Slurm, Ray, Pod,
}
