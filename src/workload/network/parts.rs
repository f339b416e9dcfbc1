//! The parts of models that the builder lacks, or has only for inference. Each is in the words of `Model::unknown_part`.

use crate::model::{Layer, Mixer, Model, ModelFile};

/// The first part that is lacking in some well-known designs, by transformers' and llama.cpp's names for them.
const LACKING: [(&[&str], &str); 8] = [
    (&["deepseek_v32", "deepseek32", "glm-dsa"], "has sparse attention with an indexer"),
    (&["deepseek_v4"], "has compressed attention and hyper-connections"),
    (&["kimi_linear", "kimi-linear"], "has Kimi's delta attention, with a decay for each channel"),
    (&["llama4_text", "llama4"], "has attention within chunks"),
    (&["gemma3n_text", "gemma3n"], "has AltUp's several residual streams"),
    (&["muse_glimmer_text"], "has a gate on its attention from a matrix of its own"),
    (&["nemotron_h", "nemotron_h_moe"], "has Mamba"),
    (&["lfm2", "lfm2_moe", "lfm2moe"], "has gated convolutions in place of attention"),
];

/// The first part of a file's model that cannot be built.
pub fn missing_part(file: &ModelFile) -> Option<&str> {
    let known = LACKING.iter().find(|(names, _)| names.contains(&&file.model_type[..]));
    known
        .map(|&(_, part)| part)
        .or_else(|| missing_in_layers(&file.model))
        .or(file.model.unknown_part.as_deref())
}

fn missing_in_layers(model: &Model) -> Option<&str> {
    let of_layer = |(number, layer): (u64, &Layer)| {
        Some(match layer.mixer {
            Mixer::Other { state_values: 0 } => "has layers without attention",
            Mixer::Mamba(_) | Mixer::Convolution { .. } | Mixer::Other { .. } => {
                "has recurrent layers other than DeltaNet"
            }
            Mixer::Attention(own) if own.key_len != own.value_len => {
                "has keys and values of different lengths"
            }
            Mixer::Attention(own) if own.shares_cache && !reads_its_like(model, number) => {
                "has so many num_kv_shared_layers that one finds no earlier cache to share"
            }
            _ => return None,
        })
    };
    (0..).zip(&model.layers).find_map(of_layer)
}

fn reads_its_like(model: &Model, number: u64) -> bool {
    let heads =
        |number: u64| model.layers[number as usize].attention().map(|own| (own.kv_heads, own.key_len));
    model.cache_owner(number).is_some_and(|owner| heads(owner) == heads(number))
}

/// The first part of a model that has only the ops of serving, which have no gradients.
pub fn inference_only_part(model: &Model) -> Option<&'static str> {
    let of_layer = |layer: &Layer| {
        Some(match layer.mixer {
            Mixer::Latent(_) => "has latent attention",
            Mixer::DeltaNet(_) => "has gated DeltaNet",
            Mixer::Attention(own) if own.is_gated => "has a gate on its attention",
            Mixer::Attention(own) if own.shares_cache || own.norms_values || own.keys_are_values => {
                "has Gemma 4's attention"
            }
            _ => return None,
        })
    };
    let by_layer = (model.embedding.layer_width > 0).then_some("has embeddings for each layer");
    model.layers.iter().find_map(of_layer).or(by_layer)
}
