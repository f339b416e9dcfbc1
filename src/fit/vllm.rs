//! Estimates what vLLM needs on each card to hold a batch of full contexts. It follows the source of vLLM 0.36,
//! and no run has checked it.

use super::{Estimate, Setup};
use crate::model::{Inventory, LayerCache, Model};
use crate::tensor::Role;
use crate::units::GIB;

/// The default of `gpu_memory_utilization`, where the cache is sized by a profiling run.
pub const CARD_SHARE: f64 = 0.92;
const BLOCK_TOKENS: u64 = 64;
/// With asynchronous scheduling, this many steps can hold blocks that have left their window.
const STEPS_IN_FLIGHT: u64 = 2;
/// The profiling run samples from logits in the model's dtype, and then from an f32 copy with its probabilities.
const LOGIT_BYTES: f64 = 10.0;

/// The server's default `max_num_batched_tokens` on a card of this size.
pub fn default_chunk(card_bytes: u64) -> u64 {
    match card_bytes / GIB {
        160.. => 16_384,
        70.. => 8192,
        _ => 2048,
    }
}

pub fn estimate(setup: &Setup, model: &Model) -> Estimate {
    let (inventory, workload, gpus) = (model.inventory(), &setup.workload, setup.gpus as f64);
    let width = workload.dtype.bytes_per_value();
    let cache: f64 = inventory.caches.iter().map(|&cache| request_bytes(setup, cache)).sum();
    // The default `max_num_seqs` rises with the chunk.
    let sampled = workload.batch.max(if workload.chunk > 2048 { 1024 } else { 256 }).min(workload.chunk);
    let in_layer =
        workload.chunk as f64 * width * (3.0 * model.active_ffn_width() / gpus + 4.0 * model.hidden as f64);
    let activations = in_layer.max(sampled as f64 * model.vocab as f64 * LOGIT_BYTES);
    let weights = weight_bytes(setup, &inventory) / gpus;
    Estimate::of_server(inventory.params(), [weights, workload.batch as f64 * cache, activations])
}

/// The size of a checkpoint in the setup's dtype and quantisation.
pub fn weight_bytes(setup: &Setup, inventory: &Inventory) -> f64 {
    let (method, width) = (setup.quantisation(), setup.workload.dtype.bytes_per_value());
    let sizes = inventory.tensors.iter().map(|tensor| {
        let packed = match tensor.shape[..] {
            [.., cols, depth] if tensor.layer.is_some() && tensor.module != "router" => {
                let [depth, cols] = [depth as f64, cols as f64];
                let each = method.and_then(|method| method.bytes([depth, cols], tensor.is_of_experts));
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
    let (workload, gpus) = (&setup.workload, setup.gpus);
    let whole = workload.seq.next_multiple_of(BLOCK_TOKENS);
    let (tokens, values) = match cache {
        LayerCache::Tokens { heads, width, window } => {
            let held =
                window.map_or(whole, |window| window - 1 + STEPS_IN_FLIGHT * workload.chunk + BLOCK_TOKENS);
            // If there are fewer heads than cards, each card has a copy of one.
            (held.next_multiple_of(BLOCK_TOKENS).min(whole), heads.div_ceil(gpus) * width)
        }
        LayerCache::Latent { width } => (whole, width),
        LayerCache::State { values } => return 4.0 * values as f64 / gpus as f64,
        LayerCache::None => (0, 0),
    };
    tokens as f64 * values as f64 * if setup.fp8_cache { 1.0 } else { workload.dtype.bytes_per_value() }
}

/// The figure that vLLM logs as its cache's size: the context, times how many full requests there is room for.
/// `room_bytes` is what all tensors may take.
pub fn kv_tokens(setup: &Setup, estimate: &Estimate, room_bytes: u64) -> u64 {
    let cache = estimate.by_role[Role::KvCache as usize];
    let free = room_bytes.saturating_sub(estimate.peak_bytes - cache);
    let tokens = setup.workload.batch * setup.workload.seq.next_multiple_of(BLOCK_TOKENS);
    (free as f64 / cache.max(1) as f64 * tokens as f64) as u64 / BLOCK_TOKENS * BLOCK_TOKENS
}
