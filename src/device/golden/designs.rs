//! The matrices that we lay out differently from transformers, in gated attention, latent attention and DeltaNet.

use super::file::Stored;
use crate::model::{DeltaNet, Family, Latent, Mixer};

/// The values of a module, or of one head of it, if it is one of those. A matrix that is too small gives too few.
pub fn rearranged(
    mixer: &Mixer,
    family: &Family,
    module: &str,
    head: u64,
    stored: &Stored,
) -> Option<Vec<f32>> {
    let rows = match (*mixer, module) {
        // Each head's gate follows its query, and we have all the queries first.
        (Mixer::Attention(own), "q") if own.is_gated => [0, own.key_len]
            .into_iter()
            .flat_map(|first| runs(first, own.key_len, own.heads, 2 * own.key_len))
            .collect(),
        (Mixer::Latent(own), _) => of_latent(own, module, head)?,
        (Mixer::DeltaNet(_), "convolution") => return Some(stored.transposed()),
        (Mixer::DeltaNet(own), _) if family.fuses_by_head => of_delta_net(own, module)?,
        _ => return None,
    };
    let all = Vec::from_iter(stored.values.chunks(stored.cols() as usize));
    let values =
        rows.into_iter().filter_map(|row| all.get(row as usize).copied()).flatten().copied().collect();
    let part = Stored { shape: vec![stored.cols()], values };
    Some(if module == "k_up" { part.transposed() } else { part.values })
}

/// `count` runs of `len` rows, which start `stride` apart.
fn runs(first: u64, len: u64, count: u64, stride: u64) -> impl Iterator<Item = u64> {
    (0..count).flat_map(move |run| (0..len).map(move |row| first + run * stride + row))
}

fn of_latent(own: Latent, module: &str, head: u64) -> Option<Vec<u64>> {
    // DeepSeek rotates neighbours together, and we rotate each half with the other.
    let unzipped = |first: u64, plain: u64| {
        let half = move |odd| runs(first + plain + odd, 1, own.rotary_len / 2, 2);
        (first..first + plain).chain(half(0)).chain(half(1))
    };
    let (query_len, expanded) = (own.plain_len + own.rotary_len, head * (own.plain_len + own.value_len));
    Some(match module {
        "q" | "q_up" => (0..own.heads).flat_map(|head| unzipped(head * query_len, own.plain_len)).collect(),
        "latent" => unzipped(0, own.kv_rank).collect(),
        "k_up" => runs(expanded, own.plain_len, 1, 0).collect(),
        "v_up" => runs(expanded + own.plain_len, own.value_len, 1, 0).collect(),
        _ => return None,
    })
}

/// Qwen3-Next has the query, the key, the values and their gates of each key head in turn.
fn of_delta_net(own: DeltaNet, module: &str) -> Option<Vec<u64>> {
    let (key, group) = (own.key_len, own.value_heads / own.key_heads);
    let values = group * own.value_len;
    let (parts, stride) = match module {
        "qkv" => (vec![(0, key), (key, key), (2 * key, values)], 2 * (key + values)),
        "z" => (vec![(2 * key + values, values)], 2 * (key + values)),
        "strength" => (vec![(0, group)], 2 * group),
        "step" => (vec![(group, group)], 2 * group),
        _ => return None,
    };
    Some(parts.into_iter().flat_map(|(first, len)| runs(first, len, own.key_heads, stride)).collect())
}
