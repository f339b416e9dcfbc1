//! The parts of models that the builder lacks, or has only for inference. Each is in the words of `Model::unknown_part`.

use crate::model::{Ffn, Layer, Mixer, Model};

/// The first part of a model that cannot be built.
pub fn missing_part(model: &Model) -> Option<&str> {
    let of_layer = |(number, layer): (u64, &Layer)| {
        Some(match (layer.mixer, layer.ffn) {
            (Mixer::Mamba(_), _) => "has Mamba",
            (Mixer::Convolution { .. }, _) => "has gated convolutions in place of attention",
            (Mixer::Other { state_values: 1.. }, _) => "has recurrent layers other than DeltaNet",
            (Mixer::Other { .. }, _) => "has layers without attention",
            (Mixer::Attention(own), _) if own.key_len != own.value_len => {
                "has keys and values of different lengths"
            }
            (Mixer::Attention(own), _) if own.shares_cache && !reads_its_like(model, number) => {
                "has a layer that shares a cache which no earlier layer keeps"
            }
            (_, Ffn::Experts(experts)) if experts.latent_width.is_some() => "has experts in a latent space",
            _ => return None,
        })
    };
    (0..).zip(&model.layers).find_map(of_layer).or(model.unknown_part.as_deref())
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
