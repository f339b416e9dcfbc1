//! What the keys of a config say, by the rules of its family.

use serde_json::{Value, json};

use crate::Error;
use crate::base::text::abridged;
use crate::model::settings::{PositionKind, Settings};
use crate::model::{Family, ModelFile};

/// The largest count that a config may give. Ids are stored as f32, which is exact up to this value.
pub const MAX_COUNT: u64 = 1 << 24;
/// The most layers that a file may give.
pub const MAX_FILE_LAYERS: u64 = 4096;
/// The fields that set a model's size, and what to call them when a config leaves one out.
const SIZES: [(&str, &str); 5] = [
    ("hidden", "width"),
    ("layers", "depth"),
    ("heads", "heads"),
    ("ffn", "FFN width"),
    ("vocab", "vocabulary"),
];
const EXPERT_KEYS: [&str; 4] = ["num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts"];
/// The kinds of layer in `layer_types` that are counted, by the setting that a family needs for each.
const LAYER_KINDS: [(&str, &str); 6] = [
    ("full_attention", "heads"),
    ("sliding_attention", "heads"),
    ("chunked_attention", "window"),
    ("indexed_attention", "index_head"),
    ("linear_attention", "state_value_heads"),
    ("conv", "taps"),
];
/// Nemotron's names for the one part of a layer, and its letters for them.
const LAYER_PARTS: [(&str, char); 6] = [
    ("mamba", 'M'),
    ("linear_attention", 'M'),
    ("attention", '*'),
    ("full_attention", '*'),
    ("moe", 'E'),
    ("mlp", '-'),
];

/// What a config says, by the rules of its family.
pub struct Reading {
    pub settings: Settings,
    family: &'static Family,
    unknown_part: Option<String>,
    notes: Vec<String>,
}

impl Reading {
    pub fn of(name: &str, config: &Value) -> Result<Self, Error> {
        let written = model_type(config).ok_or_else(|| {
            Error::input(
                format_args!("{name} has no model_type"),
                format_args!("add one of: {}", Family::names()),
            )
        })?;
        let model_type = Family::unaliased(written);
        let (family, unknown_part) = match known_family(config, model_type) {
            Ok(family) => (family, family.is_only_counted.then(|| format!("has the architecture {written}"))),
            Err(part) if is_decoder(config) => (Family::unfamiliar(), Some(part)),
            Err(part) => return Err(not_modelled(name, &part)),
        };
        let mut settings = settings(name, config, family)?;
        settings.family = model_type.into();
        if std::ptr::eq(family, Family::unfamiliar()) {
            guess(&mut settings, config);
        }
        let notes = Vec::from_iter(assumed_sizes(name, config, family));
        Ok(Self { settings: settings.without_repetition(), family, unknown_part, notes })
    }

    /// For a model that is no decoder, or whose sizes have other keys.
    pub(super) fn placeholder(config: &Value, part: &str) -> Self {
        let settings = Settings::placeholder(model_type(config).unwrap_or_default());
        Self { settings, family: Family::base(), unknown_part: Some(part.into()), notes: Vec::new() }
    }

    /// Without one of the keys that its family needs, a config would be taken for a simpler design.
    pub(super) fn check_needs(&self, name: &str, config: &Value) -> Result<(), Error> {
        let mut needed = self.family.needs.iter().map(|field| &self.family.reads[field].0);
        let lacking = needed.find(|keys| keys.split(' ').all(|key| config[key].as_f64() < Some(1.0)));
        lacking.map_or(Ok(()), |keys| Err(lacks(name, &keys.replace(' ', " or "))))
    }

    /// A kind of layer, or of expert, that the family does not have.
    pub(super) fn odd_part(&self, config: &Value) -> Option<String> {
        let is_counted = |kind: &&Value| {
            LAYER_KINDS.iter().any(|&(name, needs)| *kind == name && self.family.reads.contains_key(needs))
        };
        let kinds = config["layer_types"].as_array().filter(|_| self.settings.layer_parts.is_empty());
        let layer = kinds.and_then(|kinds| kinds.iter().find(|kind| !is_counted(kind)));
        let experts =
            config.get("expert_dtype").map(|dtype| format!("has expert_dtype = {}", abridged(dtype)));
        layer.map(|kind| format!("has layers of the kind {}", abridged(kind))).or(experts)
    }

    pub fn into_file(self, name: &str) -> ModelFile {
        ModelFile {
            name: name.into(),
            model: self.settings.model(self.family, self.unknown_part),
            torch: self.settings.torch(),
            scales_rotary: self.settings.scales_rotary,
            model_type: self.settings.family,
            notes: self.notes,
            hash: None,
            stored: None,
            published_dtype: None,
            uncounted: None,
            checkpoint: None,
            stored_bytes: None,
            towers: Ok(0),
            listed_params: None,
            listed: None,
        }
    }
}

/// `part` is as in `Model::unknown_part`.
pub fn not_modelled(name: &str, part: &str) -> Error {
    Error::input(
        format_args!("{name} {part}, which is not modelled"),
        format_args!("the families that are: {}", Family::names()),
    )
}

fn lacks(name: &str, key: &str) -> Error {
    Error::input(
        format_args!("{name} has no positive {key}"),
        format_args!("give that key a whole number from 1 to {MAX_COUNT} in a copy of the config"),
    )
}

/// The value of a key, in which `/` goes into an object, and `*` stands for that object's first key.
fn value_at<'a>(config: &'a Value, key: &str) -> Option<&'a Value> {
    key.split('/').try_fold(config, |value, part| {
        if part == "*" { value.as_object()?.values().next() } else { value.get(part) }
    })
}

fn settings(name: &str, config: &Value, family: &Family) -> Result<Settings, Error> {
    let mut fields = family.fixed.clone();
    for (field, (keys, default)) in &family.reads {
        // If a field has several possible keys, one whose value is null gives way to the next.
        let spellings = keys.split(' ').filter_map(|key| Some((key, value_at(config, key)?)));
        let (key, value) = spellings.min_by_key(|(_, value)| value.is_null()).unwrap_or((keys, default));
        let value = match checked(field, value, default) {
            // In an unfamiliar family, the key may mean something else.
            Err(_) if std::ptr::eq(family, Family::unfamiliar()) && value.as_f64() <= Some(0.0) => {
                default.clone()
            }
            checked => checked
                .map_err(|fix| Error::input(format_args!("{name} has {key} = {}", abridged(value)), fix))?,
        };
        if value.is_null() && ["hidden", "layers", "heads", "vocab"].contains(&field.as_str()) {
            return Err(lacks(name, keys.split(' ').next().unwrap_or(keys)));
        }
        fields.insert(field.clone(), value);
    }
    if let Some(Value::String(activation)) = fields.get("activation") {
        let function = function(activation).ok_or_else(|| {
            let fix = "gelu, gelu_new, gelu_pytorch_tanh, relu and silu are; put the nearest in a copy of the config";
            Error::input(format_args!("{name} has the activation {}, which is not modelled", abridged(activation)), fix)
        })?;
        let is_composed =
            ["gelu_new", "gelu_fast", "gelu_accurate", "gelu_python"].contains(&activation.as_str());
        fields.insert("composed_activation".into(), json!(is_composed));
        fields.insert("activation".into(), json!(function));
    }
    let mut settings: Settings = serde_json::from_value(fields.into())
        .map_err(|error| Error::input(format_args!("{name} cannot be read: {error}"), "mend the config"))?;

    let labels =
        config["id2label"].as_object().map(|labels| labels.len() as u64).or(config["num_labels"].as_u64());
    settings.labels = labels.unwrap_or(2).clamp(1, MAX_COUNT);
    let ropes =
        [&config["rope_scaling"], &config["rope_parameters"], &config["rope_parameters"]["full_attention"]];
    let scaling = ropes
        .into_iter()
        .find(|rope| scaling_kind(rope).is_some_and(|kind| !["default", "proportional"].contains(&kind)));
    settings.scales_rotary = scaling.is_some();
    settings.scaled_positions = scaling
        .filter(|_| !family.counts_scaled_positions)
        .map_or(0, |rope| scaled_positions(rope, &settings));
    let layers_of = |wanted: [&str; 2]| {
        Vec::from_iter(
            config["layer_types"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|kind| wanted.iter().any(|wanted| kind == wanted)),
        )
    };
    settings.windowed_layers = layers_of(["sliding_attention", "chunked_attention"]);
    if family.reads.contains_key("taps") {
        settings.recurrent_layers = layers_of(["linear_attention", "conv"]);
    }
    if let Some(kinds) =
        config["mlp_layer_types"].as_array().filter(|_| family.reads.contains_key("dense_layers"))
    {
        settings.dense_layers = kinds.iter().filter(|&kind| kind == "dense").count() as u64;
    }
    if family.reads.contains_key("layer_parts") {
        settings.layer_parts = layer_parts(name, config, &settings.layer_parts)?;
        settings.layers = settings.layer_parts.len() as u64;
    }
    settings.caches = settings.classifier.is_none() && config["use_cache"] != false;
    if settings.classifier.is_some() {
        // An encoder's config gives the width of a window that reaches to both sides.
        settings.window = settings.window.map(|window| window / 2 + 1);
    }
    Ok(settings)
}

/// Nemotron's letter for each layer, from `pattern` or else from a list of names.
fn layer_parts(name: &str, config: &Value, pattern: &str) -> Result<String, Error> {
    let listed =
        config["layers_block_type"].as_array().or(config["layer_types"].as_array()).into_iter().flatten();
    let letter =
        |part: &Value| LAYER_PARTS.iter().find(|(known, _)| part == known).map_or('?', |&(_, letter)| letter);
    let parts: String = if pattern.is_empty() { listed.map(letter).collect() } else { pattern.into() };
    match (1..=MAX_FILE_LAYERS as usize).contains(&parts.len())
        && parts.chars().all(|part| "M*E-".contains(part))
    {
        true => Ok(parts),
        false => Err(Error::input(
            format_args!("{name} does not say what each of its layers has"),
            format_args!(
                "give hybrid_override_pattern one of M, *, E and - for each of up to {MAX_FILE_LAYERS} layers"
            ),
        )),
    }
}

fn is_decoder(config: &Value) -> bool {
    let class = config["architectures"][0].as_str().unwrap_or_default();
    let has_kv_heads =
        ["num_key_value_heads", "multi_query_group_num"].iter().any(|&key| config[key].as_u64() > Some(0));
    (class.ends_with("ForCausalLM") || class.ends_with("LMHeadModel") || has_kv_heads)
        && config["is_encoder_decoder"] != true
}

/// Infers what an unfamiliar family leaves to its code.
fn guess(settings: &mut Settings, config: &Value) {
    let is_silu = ["hidden_act", "hidden_activation"].iter().any(|&key| config[key] == "silu");
    settings.gated = is_silu || config["rms_norm_eps"].is_number() || config["rmsnorm"] == true;
    settings.kv_heads = settings.kv_heads.or((config["multi_query"] == true).then_some(1));
    settings.head_dim.get_or_insert(settings.hidden.div_ceil(settings.heads));
    settings.tied |= config["tie_word_embeddings"].is_null();
    settings.experts = settings.experts.filter(|&experts| experts > 1);
    settings.uses_window = !settings.windowed_layers.is_empty();
}

fn scaling_kind(rope: &Value) -> Option<&str> {
    rope["rope_type"].as_str().or(rope["type"].as_str())
}

/// How many positions a RoPE scaling is meant for. With the other kinds, the config's last position allows for it.
fn scaled_positions(rope: &Value, settings: &Settings) -> u64 {
    let unscaled = match scaling_kind(rope).filter(|_| settings.position_kind == PositionKind::Rotary) {
        Some("yarn" | "linear" | "dynamic") => {
            rope["original_max_position_embeddings"].as_f64().unwrap_or(settings.positions as f64)
        }
        _ => 0.0,
    };
    ((unscaled * rope["factor"].as_f64().unwrap_or(1.0)) as u64).min(MAX_COUNT)
}

/// Returns a note on the sizes that took the family's defaults. Without it, a config that has its sizes under
/// other keys would silently be taken for the family's default model.
fn assumed_sizes(name: &str, config: &Value, family: &Family) -> Option<String> {
    let assumed = |&(field, what): &(&str, &str)| {
        let (keys, default) = family.reads.get(field).filter(|(_, default)| !default.is_null())?;
        let is_absent = keys.split(' ').all(|key| config[key].is_null());
        is_absent.then(|| format!("{what} {default} ({})", keys.replace(' ', " or ")))
    };
    let assumed: Vec<_> = SIZES.iter().filter_map(assumed).collect();
    (!assumed.is_empty()).then(|| {
        format!("not every size was found in {name}, so it has its family's defaults: {}", assumed.join(", "))
    })
}

/// Returns the config's `model_type`, or infers it, because the original BERT and GPT-2 files have none.
fn model_type(config: &Value) -> Option<&str> {
    let has = |keys: &[&str]| keys.iter().all(|&key| config.get(key).is_some());
    // ALBERT's original file looks like BERT's, but its layers are shared, so the two must be told apart.
    let like_bert = if has(&["num_hidden_groups"]) || has(&["embedding_size"]) { "albert" } else { "bert" };
    let bert = has(&["hidden_size", "num_hidden_layers", "type_vocab_size"]).then_some(like_bert);
    config["model_type"].as_str().or(bert).or(has(&["n_vocab", "n_embd", "n_layer"]).then_some("gpt2"))
}

/// Why the config is of no known family, if it is not.
pub(super) fn foreign_part(config: &Value) -> Option<String> {
    known_family(config, Family::unaliased(model_type(config)?)).err()
}

fn known_family(config: &Value, model_type: &str) -> Result<&'static Family, String> {
    let named = abridged(config["model_type"].as_str().unwrap_or(model_type));
    let family = Family::named(model_type);
    let has_experts = |&key: &&str| config[key].as_f64() > Some(1.0) || config["ffn_config"][key].is_u64();
    if EXPERT_KEYS.iter().any(has_experts)
        && !family.is_some_and(|family| family.reads.contains_key("experts"))
    {
        return Err(format!("is a kind of mixture of experts ({named})"));
    }
    if config["is_encoder_decoder"] == true || config["add_cross_attention"] == true {
        return Err(format!("is an encoder-decoder ({named})"));
    }
    let family = family.ok_or(format!("has the architecture {named}"))?;
    match family.requires.iter().find(|&(key, required)| !config[key].is_null() && config[key] != *required) {
        Some((key, _)) => Err(format!("has {key} = {}", abridged(&config[key]))),
        None => Ok(family),
    }
}

/// Returns `value` if it has the default's type and is in range. Otherwise the error says what it should be.
fn checked(field: &str, value: &Value, default: &Value) -> Result<Value, String> {
    let (valid, kind) = match (field, default) {
        ("kv_heads" | "head_dim" | "window" | "score_cap" | "logit_cap", _) | (_, Value::Null)
            if value.is_null() =>
        {
            return Ok(Value::Null);
        }
        _ if value.is_null() => return Ok(default.clone()),
        (_, Value::Bool(_)) => (value.is_boolean(), "true or false"),
        (_, Value::Array(_)) => {
            let flags = value
                .as_array()
                .map(|list| json!(Vec::from_iter(list.iter().map(|flag| *flag != 0 && *flag != false))));
            return flags.ok_or("it should be a list with a 0 or a 1 for each layer".into());
        }
        (_, Value::String(_)) => (value.is_string(), "a name in quotes"),
        (
            "eps" | "rotary_share" | "global_turning" | "attention_dropout" | "residual_dropout"
            | "embedding_dropout",
            _,
        ) => (value.as_f64().is_some_and(|x| (0.0..=1.0).contains(&x)), "from 0 to 1"),
        ("routing_scale", _) => {
            (value.as_f64().is_some_and(|x| (0.0..1e30).contains(&x)), "a positive number")
        }
        ("rotary_base" | "local_rotary_base" | "query_scalar" | "score_cap" | "logit_cap", _) => {
            (value.as_f64().is_some_and(|x| (1.0..1e30).contains(&x)), "a number of at least 1")
        }
        _ => {
            let least = u64::from(!matches!(field, "token_types" | "full_layers") && *default != 0);
            let most = if field == "layers" { MAX_FILE_LAYERS } else { MAX_COUNT };
            let count = value
                .as_f64()
                .filter(|count| count.fract() == 0.0 && (least as f64..=most as f64).contains(count));
            let whole = count.map(|count| json!(count as u64));
            return whole.ok_or(format!("it should be a whole number from {least} to {most}"));
        }
    };
    if valid { Ok(value.clone()) } else { Err(format!("it should be {kind}")) }
}

fn function(activation: &str) -> Option<&'static str> {
    match activation {
        "gelu" | "gelu_python" => Some("gelu"),
        "gelu_new" | "gelu_fast" | "gelu_pytorch_tanh" | "gelu_accurate" => Some("gelu_tanh"),
        "relu" => Some("relu"),
        "silu" | "swish" => Some("silu"),
        _ => None,
    }
}
