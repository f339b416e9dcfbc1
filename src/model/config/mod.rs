//! Reads a `config.json`, or the older `bert_config.json` and `hparams.json`, with what lies beside it.

mod audit;
pub mod checkpoint;
mod quantisation;
mod reading;
mod towers;

use std::fmt::Display;
use std::sync::LazyLock;

use checkpoint::{Beside, Checkpoint};
use quantisation::Quantisation;
pub use reading::{MAX_COUNT, MAX_FILE_LAYERS, Reading, not_modelled};
use regex::Regex;
use serde_json::Value;

use super::{Format, ModelFile, Storage};
use crate::Error;
use crate::base::text::{abridged, decoded, printable, regex};
use crate::base::units::{MIB, format_bytes};

pub const MAX_CONFIG_BYTES: u64 = 8 * MIB;

/// `name` is what the model is called in messages and results.
pub fn parse(name: &str, bytes: &[u8]) -> Result<ModelFile, Error> {
    parse_beside(name, bytes, Beside::default())
}

pub fn parse_beside(
    name: &str,
    bytes: &[u8],
    Beside { checkpoint, quantisation }: Beside,
) -> Result<ModelFile, Error> {
    let whole = decode(name, bytes)?;
    if let Some(base) = whole["base_model_name_or_path"].as_str().filter(|_| whole["peft_type"].is_string()) {
        return Err(Error::input(
            format_args!("{name} is an adapter, and not a model"),
            format_args!("name the model that it goes with, {}", printable(&abridged(base))),
        ));
    }
    let config = &text_half(whole.clone());
    let uncounted = reading::foreign_part(config);
    let (reading, is_described) = match (Reading::of(name, config), &uncounted) {
        (Err(_), Some(part)) => (Reading::placeholder(config, part), false),
        (reading, _) => (reading?, true),
    };
    reading.check_needs(name, config)?;
    let (odd_part, hash) = (reading.odd_part(config), Some(reading.settings.hash(&[])));
    let mut file = ModelFile { hash, uncounted, checkpoint, ..reading.into_file(name) };
    let apart = quantisation.map(|bytes| decode(&format!("the hf_quant_config.json of {name}"), &bytes));
    read_types(&mut file, config, &apart.transpose()?.unwrap_or_default()["quantization"]);
    file.towers = towers::params(&whole, file.model.hidden);
    if let Some(checkpoint) = checkpoint.filter(|_| is_described && file.model.is_decoder()) {
        audit::audit(&mut file, checkpoint, config);
    }
    file.uncounted = file.uncounted.or(odd_part);
    if file.towers != Ok(0) && file.uncounted.is_none() {
        file.notes.insert(
            0,
            format!("{name} is multimodal, and the benchmark and llama.cpp take only its text half"),
        );
    }
    Ok(file)
}

/// `apart` is ModelOpt's quantisation, which counts if the config has none.
fn read_types(file: &mut ModelFile, config: &Value, apart: &Value) {
    let dtype = config["dtype"].as_str().or(config["torch_dtype"].as_str());
    file.published_dtype = dtype.and_then(Format::named).and_then(Format::plain);
    let own = &config["quantization_config"];
    let quantised = quantisation::read(
        if own.is_null() && apart["quant_algo"].is_string() { apart } else { own },
        &file.model,
    );
    let unmodelled = dtype
        .filter(|dtype| dtype.starts_with("float8"))
        .or(config["quantization"].as_object().map(|_| "MLX's format"));
    let quantised = quantised.or(unmodelled
        .map(|name| Quantisation { stored: Storage::Unmodelled(printable(&abridged(name))), bytes: None }));
    file.stored_bytes = quantised.as_ref().and_then(|quantised| Some(quantised.bytes? as u64));
    file.stored = quantised
        .map(|quantised| quantised.stored)
        .or(file.published_dtype.map(|dtype| Storage::Format(dtype.into())));
}

/// The config of a multimodal model's text half, with what it inherits from the whole.
fn text_half(mut config: Value) -> Value {
    let Some(mut half) = config.get_mut("text_config").filter(|half| half.is_object()).map(Value::take)
    else {
        return config;
    };
    for key in
        ["model_type", "dtype", "torch_dtype", "quantization_config", "quantization", "tie_word_embeddings"]
    {
        if half[key].is_null() {
            half[key] = config[key].take();
        }
    }
    half
}

fn decode(name: &str, bytes: &[u8]) -> Result<Value, Error> {
    let refuse =
        |cause: &dyn Display| Error::input(format_args!("{name} {cause}"), "give the model's config.json");
    if bytes.len() as u64 > MAX_CONFIG_BYTES {
        return Err(refuse(&format_args!(
            "is over {}, too large for a config",
            format_bytes(MAX_CONFIG_BYTES)
        )));
    }
    let text = std::io::read_to_string(decoded(bytes)).map_err(|error| refuse(&error))?;
    // Python writes numbers that JSON lacks. None of them is a size.
    static NOT_FINITE: LazyLock<Regex> = LazyLock::new(|| regex(r"(?-u)([\[:,]\s*)(?:-?Infinity|NaN)\b"));
    let text = NOT_FINITE.replace_all(&text, "${1}null");
    match serde_json::from_str(&text) {
        Ok(config @ Value::Object(_)) => Ok(config),
        Ok(_) => Err(refuse(&"is not a JSON object")),
        Err(error) => Err(refuse(&format_args!("is not JSON: {error}"))),
    }
}
