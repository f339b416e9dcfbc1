//! What to do about a failure, in the words of the tool that failed. None of this needs the model to be known.

use super::cause::Cause::{self, Unknown, *};
use super::fact::Fact;
use super::facts::{Facts, FailureSign};
use super::wordings::Framework::*;

pub fn remedies(cause: Cause, facts: &Facts) -> Vec<String> {
    let main = match cause {
        HostRam => Some(on_host(facts)),
        HeldElsewhere if !facts.has(Fact::ShareIsTaken) => Some(
            "Find it with nvidia-smi or rocm-smi and stop it, or pick another card. Your own settings may be fine.",
        ),
        _ => of_tool(cause, facts).or_else(|| in_general(cause, facts)),
    };
    let longest = facts.text(Fact::Longest).map(|tokens| format!("Set --max-model-len to {tokens} or less."));
    let share =
        facts.free_share().map(|share| format!("What is free allows --gpu-memory-utilization {share}."));
    let lacking = (facts.requested_bytes().zip(facts.capacity_bytes()))
        .filter(|_| facts.tool() == Vllm && cause == PoolFull)
        .map(|(requested, capacity)| (100.0 * requested as f64 / capacity as f64).ceil() / 100.0)
        .map(|share| {
            format!("To make room for this tensor, lower --gpu-memory-utilization by {share} or more.")
        });
    let misreported = (facts.bytes(Fact::Process) == Some(0) && facts.bytes(Fact::Allocated) > Some(0))
        .then_some(
            "The 0 bytes that the log gives for this process is a misreport, as is usual in a container.",
        );
    let of_logits = (facts.has(Fact::InLoss) && cause != HostRam).then_some(
        "The logits grow with the batch, the length and the vocabulary. Shorten the sequences, or use a fused \
         loss, such as use_liger_kernel=True.",
    );
    longest
        .into_iter()
        .chain(share)
        .chain([misreported, main, of_logits].into_iter().flatten().map(String::from))
        .chain(lacking)
        .collect()
}

fn on_host(facts: &Facts) -> &'static str {
    let by_sign = [
        (
            Fact::Shm,
            "The data workers filled /dev/shm. Raise Docker's --shm-size, give a pod an emptyDir in memory there, or lower num_workers.",
        ),
        (
            Fact::PagingFile,
            "Windows could not commit more memory. Enlarge the paging file under Advanced system settings, or lower num_workers, since each worker loads PyTorch again.",
        ),
        (
            Fact::Ray,
            "Ray's memory monitor killed the worker. Run fewer tasks on a node by raising num_cpus for each, or use nodes with more RAM.",
        ),
        (
            Fact::Slurm,
            "The job passed its Slurm memory limit. Raise --mem, or --mem-per-cpu; `sacct -o MaxRSS` shows what it reached.",
        ),
        (
            Fact::Evicted,
            "The node ran short of RAM and evicted the pod. Raise the pod's resources.requests.memory to what it uses.",
        ),
        (
            Fact::Pod,
            "The container passed its memory limit. Raise the pod's resources.limits.memory, or Docker's --memory.",
        ),
        (
            Fact::Deepspeed,
            "DeepSpeed's offload_optimizer and offload_param keep their state in RAM. Offload less, offload to nvme, or use more RAM.",
        ),
    ];
    let is_proven = facts.evidence == FailureSign::Failure;
    match (
        by_sign.into_iter().find(|&(sign, _)| facts.has(sign) && (sign != Fact::Slurm || is_proven)),
        facts.framework,
    ) {
        (_, Ollama) => "Pull a smaller model or a smaller quantisation of it, or lower num_ctx.",
        (_, Sglang) => "Lower --hicache-ratio or --hicache-size, or use a machine with more RAM.",
        (Some((_, remedy)), _) => remedy,
        (_, Ggml) => "Use a smaller quantisation, lower -c, or offload more layers with -ngl.",
        _ if !is_proven => {
            "Look for `Out of memory` in `dmesg` or the container's status. If it is there, use more RAM, or load the weights in 16 bits."
        }
        _ => {
            "Use a machine with more RAM, or hold less in it: fewer data workers, or weights in 16 bits. A larger GPU will not help."
        }
    }
}

fn of_tool(cause: Cause, facts: &Facts) -> Option<&'static str> {
    Some(match (facts.tool(), cause) {
        (Vllm, HeldElsewhere) => "Lower --gpu-memory-utilization, or stop what else uses the card.",
        (Vllm, KvCache) if facts.framework == Vllm => {
            "Raise --gpu-memory-utilization, lower --max-model-len, or add --kv-cache-dtype fp8. If the weights leave no room, use a quantised checkpoint or --tensor-parallel-size."
        }
        (Vllm, Weights) => "Use a quantised checkpoint, or split the model with --tensor-parallel-size.",
        (Vllm, _) => {
            "This is a vLLM server, which gives its cache nearly all the room. Lower --gpu-memory-utilization, --max-num-seqs or --max-num-batched-tokens."
        }
        (Sglang, Unknown | Weights) if facts.framework == Sglang => {
            "Raise --mem-fraction-static. If the card then runs out, use a smaller or quantised model, or more cards with --tp."
        }
        (Sglang, KvCache) => {
            "Lower --max-running-requests or --context-length, or raise --mem-fraction-static."
        }
        (Sglang, _) => "Lower --mem-fraction-static, --chunked-prefill-size or --max-running-requests.",
        (Ollama, _) => {
            "Lower num_ctx or OLLAMA_NUM_PARALLEL, offload fewer layers with num_gpu, or pull a smaller quantisation."
        }
        (Ggml, Weights) => {
            "Offload fewer layers with -ngl, keep any experts in RAM with --cpu-moe, or use a smaller quantisation."
        }
        (Ggml, KvCache) => {
            "Lower the context with -c (n_ctx in Python), or quantise the cache with -ctk q8_0 -ctv q8_0."
        }
        (Ggml, _) => {
            "Lower -c (--ctx-size) or --ubatch-size, turn on --flash-attn, offload fewer layers with -ngl, or use a smaller model."
        }
        (Mlx, _) if facts.has(Fact::Handles) => {
            "MLX ran out of buffer handles and not of bytes. Call mx.eval more often, or mx.clear_cache."
        }
        (Mlx, _) => {
            "Shorten the prompt, or lower --prefill-step-size or --max-kv-size. Otherwise use a smaller quantisation."
        }
        (Tensorrt, _) => {
            "Free the card, or build a smaller engine: quantise the model, split it with --tp_size, or lower --max_batch_size and --max_num_tokens."
        }
        (Candle, Weights) => {
            "Use a smaller model, load it in DType::BF16, or use one of candle's quantized models."
        }
        (Wgpu, BufferLimit) => {
            "Request the adapter's own limits instead of the defaults, and split a tensor that is still too large."
        }
        (_, Weights) if facts.has(Fact::Dispatched) => {
            "Even quantised, the weights do not fit. Use a smaller model or a larger card, or load_in_4bit if this was 8 bits."
        }
        (_, PoolFull | Unknown | Weights) if facts.has(Fact::Deepspeed) => {
            "Lower train_micro_batch_size_per_gpu and keep train_batch_size by accumulation, raise zero_optimization's stage, or add offload_optimizer."
        }
        _ => return None,
    })
}

fn in_general(cause: Cause, facts: &Facts) -> Option<&'static str> {
    Some(match (cause, facts.framework) {
        (BufferLimit | TensorTooLarge, _) => {
            "Make that tensor smaller; freeing other memory cannot help. Attention scores go away with fused attention."
        }
        (Fragmentation, Pytorch) => {
            "Set PYTORCH_ALLOC_CONF=expandable_segments:True (PYTORCH_CUDA_ALLOC_CONF in older releases), or pad batches to a few fixed lengths."
        }
        (Fragmentation, _) => {
            "Set TF_GPU_ALLOCATOR=cuda_malloc_async, or pad batches to a few fixed lengths."
        }
        (Weights, _) => {
            "No batch size helps. Load the weights in fewer bits, split them over several cards, or use a smaller model."
        }
        (Unknown, _) if facts.has(Fact::Program) => "Cut the sequence length and the batch size.",
        _ => return None,
    })
}
