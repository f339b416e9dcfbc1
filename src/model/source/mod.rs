//! Finds a model from the name that the user gave.

mod address;
#[cfg(feature = "hub")]
mod download;
mod hub;
mod ollama;
mod preset;
#[cfg(feature = "hub")]
mod ranged;
#[cfg(feature = "hub")]
mod refusal;
mod repository;

use std::io::{BufRead, BufReader};
use std::path::Path;

use self::address::Address;
pub use self::preset::{Preset, is_built_in};
use self::preset::{apart, choices};
use self::repository::{CONFIG_NAMES, Wanted};
use crate::Error;
use crate::model::config::checkpoint;
use crate::model::files::{self, Files, Folder, read_bounded};
use crate::model::{ModelFile, config, gguf};

macro_rules! presets {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../../models/presets/", $name, ".json")))),*]
    };
}

pub const PRESETS: &[(&str, &str)] = presets![
    "bert-base",
    "bert-large",
    "ctrl",
    "deepseek-r1",
    "deepseek-r1-distill-qwen-14b",
    "deepseek-r1-distill-qwen-32b",
    "deepseek-r1-distill-qwen-7b",
    "devstral-small-2-24b",
    "distilbert",
    "gemma-2-27b",
    "gemma-2-2b",
    "gemma-2-9b",
    "gemma-2b",
    "gemma-3-12b",
    "gemma-3-1b",
    "gemma-3-27b",
    "gemma-3-4b",
    "gemma-4-26b-a4b",
    "gemma-4-31b",
    "gemma-4-e2b",
    "gemma-4-e4b",
    "glm-4.5-air",
    "glm-4.7-flash",
    "gpt-oss-120b",
    "gpt-oss-20b",
    "gpt2",
    "gpt2-medium",
    "gpt2-xl",
    "llama-2-13b",
    "llama-2-70b",
    "llama-2-7b",
    "llama-3-70b",
    "llama-3-8b",
    "llama-3.1-70b",
    "llama-3.1-8b",
    "llama-3.2-1b",
    "llama-3.2-3b",
    "llama-3.3-70b",
    "llama-4-scout",
    "minimax-m2.5",
    "mistral-7b",
    "mistral-7b-v0.3",
    "mistral-nemo-12b",
    "mistral-small-3.2-24b",
    "mixtral-8x7b",
    "modernbert-base",
    "modernbert-large",
    "nemotron-3-nano-30b",
    "olmo-3.1-32b",
    "opt-350m",
    "phi-3-mini",
    "phi-4",
    "phi-4-mini",
    "pythia-410m",
    "qwen2.5-0.5b",
    "qwen2.5-1.5b",
    "qwen2.5-14b",
    "qwen2.5-32b",
    "qwen2.5-3b",
    "qwen2.5-72b",
    "qwen2.5-7b",
    "qwen2.5-coder-14b",
    "qwen2.5-coder-32b",
    "qwen2.5-coder-7b",
    "qwen3-0.6b",
    "qwen3-1.7b",
    "qwen3-14b",
    "qwen3-235b-a22b",
    "qwen3-30b-a3b",
    "qwen3-32b",
    "qwen3-4b",
    "qwen3-8b",
    "qwen3-coder-30b-a3b",
    "qwen3-next-80b-a3b",
    "qwen3-vl-8b",
    "qwen3.5-0.8b",
    "qwen3.5-122b-a10b",
    "qwen3.5-27b",
    "qwen3.5-2b",
    "qwen3.5-35b-a3b",
    "qwen3.5-4b",
    "qwen3.5-9b",
    "qwen3.6-27b",
    "qwen3.6-35b-a3b",
    "qwen3.8-27b",
    "roberta-base",
    "smollm2-135m",
    "smollm3-3b",
];

pub const BLOCKS: [&str; 5] = ["memory", "gelu", "ffn", "attention", "layer"];
/// A name that ends in one of these is taken for a file, and never for a hub id.
const FILE_EXTENSIONS: [&str; 10] =
    ["gguf", "safetensors", "bin", "pt", "pth", "ckpt", "yaml", "yml", "toml", "txt"];

/// Loads `name` as the first of these that it is: a preset, a path, another spelling of a preset, a model of Ollama's,
/// and something on the hub.
pub fn load(name: &str) -> Result<ModelFile, Error> {
    let path = Path::new(name);
    if let Some(preset) = Preset::named(name) {
        return preset.load(hidden_by_preset(name));
    }
    if path.exists() {
        return from_path(path);
    }
    let of_ollama = ollama::Name::parse(name);
    let is_of_library = of_ollama.as_ref().is_some_and(ollama::Name::is_of_library);
    if let Some(preset) = Preset::spelled(name).filter(|_| !is_of_library) {
        return preset.load(Some(format!("{name} is taken to be the preset {}", preset.name)));
    }
    let from_ollama = |name: ollama::Name| name.installed().or_else(|| is_of_library.then(|| name.preset()));
    of_ollama.and_then(from_ollama).unwrap_or_else(|| from_hub(name))
}

/// A note on the user's own model of the same name, if there is one.
fn hidden_by_preset(name: &str) -> Option<String> {
    let path = Path::new(name);
    let kind = if path.is_dir() { "folder" } else { "file" };
    let is_model = |entry: String| CONFIG_NAMES.contains(&&*entry) || gguf::is_named(&entry);
    (path.is_file() || files::entries(path).any(is_model))
        .then(|| format!("{name} is taken to be the preset; write ./{name} for the {kind} of that name"))
}

fn from_hub(name: &str) -> Result<ModelFile, Error> {
    let address = Address::parse(name)
        .filter(|address| address.is_url || !is_named_like_a_file(Path::new(&address.id)));
    let address = address.ok_or_else(|| match name.contains("://") {
        true => Error::input(
            format_args!("{name} is not the address of a model on the hub"),
            "give one like https://huggingface.co/OWNER/NAME, or download the config.json or the .gguf file",
        ),
        false => Error::input(format_args!("{name}: no such file, preset or workload"), choices(name)),
    })?;
    // A mistyped path must not be sent to the hub.
    let folder = Path::new(&address.id).parent().filter(|folder| !address.is_url && folder.is_dir());
    match (hub::cached(&address), folder) {
        (Some(cached), Some(_)) => cached,
        (None, Some(folder)) => Err(Error::input(
            format_args!("{name}: no such file or folder in ./{}", folder.display()),
            format_args!("check the path; for the hub's model of that name, give hf.co/{name}"),
        )),
        (cached, None) => hub::load(&address, cached),
    }
}

fn is_named_like_a_file(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    CONFIG_NAMES.iter().any(|name| Path::new(name).file_stem() == path.file_stem())
        || strsim::osa_distance(&extension, "json") <= 1
        || FILE_EXTENSIONS.contains(&extension.as_str())
}

pub fn from_path(path: &Path) -> Result<ModelFile, Error> {
    if path.is_dir() { from_folder(path) } else { from_file(path) }
}

fn unusable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::input(
        format_args!("{}: {cause}", path.display()),
        "give the model's config.json, or its .gguf file",
    )
}

fn from_folder(path: &Path) -> Result<ModelFile, Error> {
    let (folder, wanted) = (Folder(path.into()), Wanted::default());
    let (names, chosen) = (folder.names()?, wanted.choose(&folder)?);
    match gguf::models(&names)[..] {
        _ if !names.contains(&chosen) => Err(unusable(
            path,
            format_args!("the folder has none of {}, and no GGUF model", CONFIG_NAMES.join(", ")),
        )),
        [one, other, ..] if gguf::is_named(&chosen) => {
            Err(unusable(path, format_args!("the folder has several models, such as {one} and {other}")))
        }
        _ => Ok(wanted.load(&name_of(&path.join(&chosen)), &folder, &chosen)?),
    }
}

fn from_file(path: &Path) -> Result<ModelFile, Error> {
    let mut reader = BufReader::new(std::fs::File::open(path).map_err(|error| unusable(path, error))?);
    let (name, folder) = (name_of(path), Folder(path.parent().unwrap_or(path).into()));
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    // Ollama's files have no extension.
    if gguf::is_named(&file) || reader.fill_buf().is_ok_and(|start| start.starts_with(gguf::MAGIC)) {
        return gguf::load(&name, &folder, &file, reader);
    }
    let config = read_bounded(reader).map_err(|error| unusable(path, error))?;
    // Under another name, it may be an edited copy that the weights beside it do not match.
    match CONFIG_NAMES.contains(&&*file) {
        true => Ok(checkpoint::load(&name, &config, &folder, "")?),
        false => config::parse(&name, &config),
    }
}

/// Results must contain no paths. A config with one of the usual file names is named after its folder.
fn name_of(file: &Path) -> String {
    let file = std::path::absolute(file).unwrap_or(file.into());
    let is_usual = CONFIG_NAMES.iter().any(|name| file.ends_with(name));
    // The home folder's name is not used, because it is the user's name.
    let folder = file.parent().filter(|&folder| Some(folder) != dirs::home_dir().as_deref());
    let name = if is_usual { folder.and_then(Path::file_name) } else { file.file_stem() };
    apart(&name.map_or("model".into(), |name| name.to_string_lossy()))
}
