//! Which of ggml's types llama-quantize gives each matrix. Below 4 bits it has an importance matrix, as published files do.

use super::Format::{self, *};
use super::gguf::block_of;
use super::{Ffn, Layer, Mixer, Model};

/// The type of most matrices in a mix.
pub fn base_type(mix: Format) -> Option<&'static str> {
    Some(match mix {
        F32 => "f32",
        F16 => "f16",
        Bf16 => "bf16",
        Q8_0 | Mxfp4Moe => "q8_0",
        Q6K => "q6_k",
        Q5_1 => "q5_1",
        Q5KM | Q5KS => "q5_k",
        Q5_0 => "q5_0",
        Q4KM | Q4KS => "q4_k",
        Q4_1 => "q4_1",
        Q4_0 => "q4_0",
        Iq4Nl => "iq4_nl",
        Iq4Xs => "iq4_xs",
        Q3KL | Q3KM | Q3KS => "q3_k",
        Iq3M | Iq3S | Iq3Xs => "iq3_s",
        Iq3Xxs => "iq3_xxs",
        Q2K | Q2KS => "q2_k",
        Iq2M => "iq2_s",
        Iq2S | Iq2Xs => "iq2_xs",
        Iq2Xxs => "iq2_xxs",
        Iq1M => "iq1_m",
        Iq1S => "iq1_s",
        Nf4 | Int8 | Fp8 | Nvfp4 | Awq | GptqInt4 | GptqInt8 | Mxfp4 => return None,
    })
}

pub fn is_below_3_bits(mix: Format) -> bool {
    matches!(mix, Iq2M | Iq2S | Iq2Xs | Iq2Xxs | Iq1M | Iq1S)
}

/// The place of a layer's matrix among those of its kind, and their number, as `Storage::gguf_bytes` finds them in a list.
pub fn place_of(mix: Format, model: &Model, layer: u64, module: &str) -> [u64; 2] {
    let earlier = &model.layers[..layer as usize];
    let count =
        |layers: &[Layer], has: fn(&Layer) -> bool| layers.iter().filter(|layer| has(layer)).count() as u64;
    let has_values = |layer: &Layer| match layer.mixer {
        Mixer::Attention(own) => !own.keys_are_values && !own.shares_cache,
        other => matches!(other, Mixer::DeltaNet(_)),
    };
    match module {
        "v" | "qkv" => [earlier, &model.layers].map(|layers| count(layers, has_values)),
        "down" | "shared_down" if is_below_3_bits(mix) => {
            let shared =
                count(earlier, |layer| matches!(layer.ffn, Ffn::Experts(own) if own.shared.is_some()));
            [layer + shared + u64::from(module != "down"), model.depth()]
        }
        _ => [layer, model.depth()],
    }
}

/// The type of a module's matrix, which is number `place` of `count` of its kind. `shape` ends in the length of its rows,
/// and has three lengths for experts.
pub fn type_of(mix: Format, model: &Model, place: [u64; 2], module: &str, shape: &[u64]) -> &'static str {
    let (base, is_head) = (
        base_type(mix).unwrap_or("bf16"),
        module == "head" || (matches!(module, "tokens" | "layer_tokens") && model.is_tied()),
    );
    let wanted = match mix {
        _ if matches!(module, "router" | "positions" | "token_types") => "f32",
        _ if module == "layer_project" && mix.is_mix() => "f16",
        Mxfp4Moe | Mxfp4 if shape.len() == 3 => "mxfp4",
        Nvfp4 if !matches!(module, "tokens" | "layer_tokens" | "head") => "nvfp4",
        _ if !mix.is_mix() || base == "q8_0" => base,
        _ if is_head && !is_whole(base, shape) => "q8_0",
        _ if is_head && (mix == Iq3Xxs || is_below_3_bits(mix)) => "q5_k",
        _ if is_head => "q6_k",
        _ if is_below_3_bits(mix) => below_3_bits(mix, model, place, module).unwrap_or(base),
        _ => from_3_bits(mix, model, place, module).unwrap_or(base),
    };
    in_whole_blocks(wanted, shape)
}

fn is_whole(name: &str, shape: &[u64]) -> bool {
    block_of(name).is_some_and(|(len, _)| shape[shape.len() - 1].is_multiple_of(len))
}

/// A row must be whole blocks. If it is not, llama-quantize takes a type with shorter blocks, and then f16.
pub fn in_whole_blocks<'a>(wanted: &'a str, shape: &[u64]) -> &'a str {
    let with_short_blocks = match wanted {
        "q4_k" => "q5_0",
        "q5_k" => "q5_1",
        "q6_k" => "q8_0",
        "q3_k" | "q2_k" => "q4_0",
        _ if wanted.starts_with("iq") => "iq4_nl",
        other => other,
    };
    [wanted, with_short_blocks].into_iter().find(|name| is_whole(name, shape)).unwrap_or("f16")
}

/// A matrix that fuses the queries, the keys and the values counts as the values'.
fn unfused<'a>(model: &Model, module: &'a str) -> &'a str {
    let is_fused = model.attentions().next().is_some_and(|attention| attention.fuses_qkv);
    if is_fused && matches!(module, "q" | "k") { "v" } else { module }
}

fn experts(model: &Model) -> u64 {
    model.experts().map_or(0, |experts| experts.count)
}

fn is_grouped(model: &Model) -> bool {
    model.heads() >= 4 * model.kv_heads()
}

/// These two give the matrices whose errors matter more or less than the others'.
fn below_3_bits(mix: Format, model: &Model, [place, count]: [u64; 2], module: &str) -> Option<&'static str> {
    let raised = if matches!(mix, Iq2M | Iq2S) { "iq3_s" } else { "q2_k" };
    Some(match (mix, unfused(model, module)) {
        (_, "v") if is_grouped(model) || experts(model) >= 4 => "q4_k",
        (_, "k") if experts(model) == 8 => "q4_k",
        (_, "out") if experts(model) == 8 => "q5_k",
        (_, "v" | "tokens" | "layer_tokens") | (Iq2M | Iq2S, "out") => raised,
        (_, "down") if place < count / 8 => raised,
        (Iq1M | Iq1S, "out") => "iq2_xxs",
        _ => return None,
    })
}

fn from_3_bits(mix: Format, model: &Model, [place, count]: [u64; 2], module: &str) -> Option<&'static str> {
    let (first, last) = (count / 8, 7 * count / 8);
    let is_favoured = place < first || place >= last || (place - first) % 3 == 2;
    // This is how it recognises Llama 70B.
    let is_70b = || count == 80 && model.kv_heads() < model.heads();
    Some(match (mix, unfused(model, module)) {
        (_, "k" | "v") if experts(model) == 8 => "q8_0",
        (Q4KM | Q5KM, "v" | "down") if is_favoured => "q6_k",
        (Q4KM | Q4KS | Q3KM | Q3KS | Iq3M | Iq3S | Iq3Xs | Iq3Xxs | Q2K | Q2KS, "v") if is_70b() => "q5_k",
        (Q4KS, "v") if place < 4 => "q5_k",
        (Q3KM, "v") if place < 2 => "q5_k",
        (Iq4Nl | Iq4Xs, "v") if is_grouped(model) => "q5_k",
        (Iq3S | Iq3Xs | Iq3Xxs | Q2K | Q2KS, "v") if is_grouped(model) => "q4_k",
        (Iq3Xs, "q" | "k") => "iq3_xxs",
        (Iq3Xxs, "q" | "k") => "iq2_s",
        (Q4KM | Q4KS | Iq4Nl | Iq4Xs | Q3KM | Q3KS | Iq3M | Iq3S | Iq3Xs | Iq3Xxs | Q2K, "out")
            if experts(model) == 8 =>
        {
            "q5_k"
        }
        (Q3KL, "out") if experts(model) == 8 => return None,
        (Iq3Xxs, "out" | "tokens" | "layer_tokens") => "iq3_s",
        (Q4KS, "down") if place < first => "q5_k",
        (Q2KS, "down") if place < first => "q4_k",
        (Q3KM, "down") if place < count / 16 => "q5_k",
        (Iq3M, "down") if place < first || (is_favoured && experts(model) == 8) => "q4_k",
        (Iq3Xs, "gate" | "up") if (first..last).contains(&place) => "iq3_xxs",
        (Q3KL, "v" | "out" | "down") => "q5_k",
        (Q3KM, "v" | "out" | "down") | (Iq3M, "v" | "out") => "q4_k",
        (Q2K, "v" | "out" | "down") => "q3_k",
        _ => return None,
    })
}
