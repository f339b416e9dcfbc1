//! Refuses heads that the kernels cannot take, and suggests the nearest that they can.

use super::{Attention, MAX_CACHED_HEAD, MAX_FUSED_HEAD, Request};
use crate::Error;
use crate::compute::ops::convolve::MAX_TAPS;
use crate::compute::ops::delta::MAX_KEY_LEN;
use crate::model::{Layer, Mixer, Model};

/// The length of what a layer keeps for each head and token, if it has a cache.
fn cached_len(layer: &Layer) -> Option<u64> {
    match layer.mixer {
        Mixer::Latent(own) => Some(own.kv_rank + own.rotary_len),
        _ => layer.attention().map(|own| own.key_len),
    }
}

/// The config's key that makes a head `len` wide.
fn key_of_len(model: &Model, len: u64) -> &'static str {
    let windowed_len = model.attentions().find(|own| own.window.is_some()).map(|own| own.key_len);
    let of_layer = |layer: &Layer| match layer.mixer {
        Mixer::DeltaNet(own) => (own.key_len == len).then_some("linear_key_head_dim"),
        Mixer::Latent(_) => Some("kv_lora_rank"),
        _ => windowed_len.filter(|&windowed| windowed != len).and(Some("global_head_dim")),
    };
    model.layers.iter().find_map(of_layer).unwrap_or("head_dim")
}

impl Request {
    /// Whether the kernels move heads as whole vec4s, as those of serving and `combine` do.
    pub(super) fn needs_vec4_heads(&self) -> bool {
        self.attends_to_cache() || self.own_model().attentions().any(|attention| attention.has_sinks)
    }

    pub(super) fn validate_head_limit(&self) -> Result<(), Error> {
        let model = self.model();
        let (hidden, heads) = (model.hidden, model.heads());
        let of_layer = |layer: &Layer| match layer.mixer {
            Mixer::DeltaNet(own) => Some((own.key_len, MAX_KEY_LEN, "DeltaNet")),
            _ if self.attends_to_cache() => Some((cached_len(layer)?, MAX_CACHED_HEAD, "a cache")),
            _ => Some((cached_len(layer)?, MAX_FUSED_HEAD, "fused attention")),
        };
        let too_wide = model.layers.iter().filter_map(of_layer).find(|(len, most, _)| len > most);
        let Some((len, most, taker)) =
            too_wide.filter(|_| self.attends() && self.attention != Attention::Naive)
        else {
            return Ok(());
        };
        if self.file.is_some() && (model.fixes_head_len || model.head_len() != len) {
            let cause = format!("{} has heads {len} wide, and {taker} takes up to {most}", self.name());
            let fix = format!("lower {} in a copy of the config", key_of_len(&model, len));
            return Err(Error::input(cause, fix));
        }
        let others =
            if self.needs_vec4_heads() { " or more heads" } else { " more heads, or --attention naive" };
        Err(Error::input(
            format_args!(
                "--hidden {hidden} with --heads {heads} gives heads {len} wide, and {taker} takes up to {most}"
            ),
            format_args!("try --hidden {},{others}", heads * most),
        ))
    }

    pub(super) fn validate_vec4_heads(&self, model: &Model) -> Result<(), Error> {
        if self.attention == Attention::Naive {
            let cause = match self.serves() || !self.attends_to_cache() {
                true => "a KV cache and attention sinks need fused attention".into(),
                false => format!("{} has no naive attention", self.name()),
            };
            return Err(Error::input(cause, "leave --attention out"));
        }
        self.validate_parts_of_heads(model)?;
        let is_quantised = self.serves() && self.kv_dtype().is_quantised();
        let unit = if is_quantised { self.kv_dtype().row_align() } else { 4 };
        let Some(head) = model.layers.iter().filter_map(cached_len).find(|len| !len.is_multiple_of(unit))
        else {
            return Ok(());
        };
        let needer = if self.serves() { format!("a cache in {}", self.kv_dtype()) } else { self.name() };
        let fix = match model.fixes_head_len {
            _ if is_quantised && head.is_multiple_of(4) => "try --kv-dtype f16".into(),
            true => format!("change {} in a copy of the config", key_of_len(model, head)),
            false => format!("try --hidden {}", head.next_multiple_of(unit) * model.heads()),
        };
        Err(Error::input(
            format_args!("the heads are {head} wide, and {needer} needs a multiple of {unit}"),
            fix,
        ))
    }

    /// These are sizes that only a config can give. Kernels take them as parts of rows, which start on whole loads.
    fn validate_parts_of_heads(&self, model: &Model) -> Result<(), Error> {
        let unit = self.dtype().load_len();
        let mut lens = Vec::from_iter(
            (model.embedding.layer_width > 0)
                .then_some(("hidden_size_per_layer_input", model.embedding.layer_width)),
        );
        for layer in &model.layers {
            match layer.mixer {
                Mixer::Latent(own) => lens.extend([
                    ("kv_lora_rank", own.kv_rank),
                    ("qk_nope_head_dim", own.plain_len),
                    ("qk_rope_head_dim", own.rotary_len),
                    ("v_head_dim", own.value_len),
                ]),
                Mixer::DeltaNet(own) if !(2..=MAX_TAPS).contains(&own.taps) || own.value_heads == 0 => {
                    let fix = format!(
                        "give linear_conv_kernel_dim from 2 to {MAX_TAPS}, and some linear_num_value_heads"
                    );
                    return Err(Error::input(
                        format_args!("{} has a DeltaNet that is not modelled", self.name()),
                        fix,
                    ));
                }
                Mixer::DeltaNet(own) => {
                    lens.extend([
                        ("linear_key_head_dim", own.key_len),
                        ("linear_value_head_dim", own.value_len),
                    ]);
                }
                _ => {}
            }
        }
        lens.into_iter().find(|&(_, len)| len == 0 || !len.is_multiple_of(unit)).map_or(
            Ok(()),
            |(key, len)| {
                Err(Error::input(
                    format_args!(
                        "{} has {key} = {len}, and {} needs a multiple of {unit}",
                        self.name(),
                        self.dtype()
                    ),
                    "change it in a copy of the config",
                ))
            },
        )
    }
}

/// `is_of_file` says that no flag sets the heads of a DeltaNet.
pub fn validate_counts(model: &Model, is_of_file: bool) -> Result<(), Error> {
    let (hidden, heads) = (model.hidden, model.heads());
    if !model.fixes_head_len && model.attentions().next().is_some() && !hidden.is_multiple_of(heads) {
        let nearest_width = ((hidden + heads / 2) / heads).max(1) * heads;
        return Err(Error::input(
            format_args!("--hidden {hidden} cannot be split into {heads} heads"),
            format_args!("try --hidden {nearest_width}, or --heads {}", divisor_up_to(hidden, heads)),
        ));
    }
    for layer in &model.layers {
        let (heads, kv_heads) = match layer.mixer {
            Mixer::DeltaNet(own) => (own.value_heads, own.key_heads),
            Mixer::Attention(own) => (own.heads, own.kv_heads),
            _ => continue,
        };
        if heads.is_multiple_of(kv_heads) {
            continue;
        }
        return Err(match layer.mixer {
            Mixer::DeltaNet(_) if is_of_file => Error::input(
                format_args!(
                    "linear_num_value_heads = {heads} is no multiple of linear_num_key_heads = {kv_heads}"
                ),
                "change one of them in a copy of the config",
            ),
            _ => Error::input(
                format_args!("--heads {heads} cannot be shared among {kv_heads} KV heads"),
                format_args!("try --kv-heads {}", divisor_up_to(heads, kv_heads)),
            ),
        });
    }
    Ok(())
}

/// The largest divisor of `number` that is at most `limit`.
fn divisor_up_to(number: u64, limit: u64) -> u64 {
    let small = (1..=number.isqrt()).filter(|&divisor| number.is_multiple_of(divisor));
    small.flat_map(|divisor| [divisor, number / divisor]).filter(|&d| d <= limit).max().unwrap_or(1)
}
