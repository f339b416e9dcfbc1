//! Estimates what llama.cpp puts on each card and what it leaves on the host.

use super::{follows_windows, slots, storage};
use crate::compute::tensor::Role;
use crate::estimate::fit::{Card, Estimate, Setup};
use crate::model::{LayerCache, Model, Weight};
use crate::workload::{Attention, Request};

/// A cache has a whole multiple of this many cells for each sequence.
const CELL_UNIT: u64 = 256;
const F32: f64 = 4.0;

/// What one card, or the host, holds.
#[derive(Clone, Copy, Default)]
struct Share {
    weights: f64,
    cache: f64,
    /// The largest matrix of a layer.
    largest: f64,
}

pub fn estimate(setup: &Setup, model: &Model, weights: &[Weight]) -> Estimate {
    let (options, workload, host) = (setup.options.llama_cpp, &setup.workload, setup.gpus as usize);
    // The head counts as one more layer, after the others. The last layers are offloaded first.
    let head = model.depth();
    let offloaded = options.gpu_layers.unwrap_or(u64::MAX).min(head + 1);
    let place = |layer: u64| {
        (layer + offloaded)
            .checked_sub(head + 1)
            .map_or(host, |rank| (rank * setup.gpus / offloaded) as usize)
    };
    let mut shares = vec![Share::default(); host + 1];
    for (tensor, bytes) in weights.iter().zip(storage(setup).gguf_bytes(model, weights)) {
        let stays =
            tensor.is_table() || (tensor.is_of_experts && tensor.layer < Some(options.host_expert_layers()));
        let share = &mut shares[if stays { host } else { place(tensor.layer.unwrap_or(head).min(head)) }];
        share.weights += bytes;
        share.largest = tensor.layer.map_or(share.largest, |_| share.largest.max(bytes));
        if tensor.module == "tokens" && model.is_tied() && place(head) != host {
            shares[place(head)].weights += bytes;
        }
    }
    let widest = model.layers.iter().map(|layer| layer.cache().values_per_token()).max().unwrap_or(0);
    for (number, layer) in (0..).zip(&model.layers) {
        shares[place(number)].cache += workload.batch as f64 * cache_bytes(setup, layer.cache(), widest);
    }

    // For a long prompt, a matrix on the host is copied to the card for its turn. The room that it leaves may be
    // too small for the next one.
    let copied = shares[host].largest;
    let in_layer = layer_bytes(workload, model).max(copied / 2.0) + copied;
    let logits = F32 * ubatch(workload) * (model.embedding.vocab + 2 * model.hidden) as f64;
    let on_card = |(card, share): (usize, &Share)| {
        let has_logits = card == place(head) || (card == 0 && place(head) == host);
        let compute = if has_logits { in_layer.max(logits) } else { in_layer };
        Estimate::of_server(weights, [share.weights, share.cache, compute])
    };
    let fullest = shares[..host].iter().enumerate().map(on_card).max_by_key(|estimate| estimate.peak_bytes);
    // The host stages each ubatch's embeddings and its mask.
    let inputs = F32 * ubatch(workload) * (2 * model.hidden + cells(workload.seq)) as f64;
    let host_bytes = (shares[host].weights + shares[host].cache + inputs) as u64;
    let Estimate { params, mut by_role, moment, .. } = fullest.expect("there is at least one card");
    // Where the host and the card share their memory, what the CPU has no room for comes out of the card's.
    let spare_bytes = setup.card.and_then(Card::spare_ram_bytes).unwrap_or(host_bytes);
    by_role[Role::Weight as usize] =
        by_role[Role::Weight as usize].saturating_add(host_bytes.saturating_sub(spare_bytes));
    Estimate { host_bytes: Some(host_bytes.min(spare_bytes)), ..Estimate::new(params, by_role, moment) }
}

fn cells(tokens: u64) -> u64 {
    tokens.next_multiple_of(CELL_UNIT)
}

fn ubatch(workload: &Request) -> f64 {
    workload.chunk().min(workload.batch.saturating_mul(cells(workload.seq))) as f64
}

/// One layer's cache for one context. Each slot that shares it has a window and a state of its own.
fn cache_bytes(setup: &Setup, cache: LayerCache, widest: u64) -> f64 {
    let (workload, own) = (&setup.workload, cache.values_per_token());
    let has_windows = !setup.options.llama_cpp.swa_full && follows_windows(setup);
    let (tokens, values) = match cache {
        LayerCache::State { values } => return F32 * slots(setup) as f64 * values as f64,
        LayerCache::Tokens { window, .. } => (
            window
                .filter(|_| has_windows)
                .map_or(workload.seq, |window| workload.seq.min(slots(setup) * window + workload.chunk())),
            // Without flash attention, every layer's values take as much room as the widest.
            if workload.attention == Attention::Naive && own > 0 { own.midpoint(widest) } else { own },
        ),
        LayerCache::Latent { .. } => (workload.seq, own),
    };
    cells(tokens) as f64 * values as f64 * workload.kv_dtype().bytes_per_value()
}

/// The compute buffer at the widest point of a layer. The mask takes an f32 and an f16 for each cell.
fn layer_bytes(workload: &Request, model: &Model) -> f64 {
    let (cells, stream) = (cells(workload.seq) as f64, 3.0 * model.hidden as f64);
    let ffn = 3.0 * model.active_ffn_width();
    let per_token = match workload.attention {
        Attention::Naive => ffn.max(model.heads() as f64 * cells) + cells,
        _ => ffn + 1.5 * cells,
    };
    F32 * ubatch(workload) * (per_token + stream)
}
