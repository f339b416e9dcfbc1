//! From what a user calls a model to its config.

use std::io::Read;
use std::path::Path;

use super::config::{self, MAX_CONFIG_BYTES};
use super::{Model, hub};
use crate::Error;

macro_rules! presets {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../models/presets/", $name, ".json")))),*]
    };
}

pub const PRESETS: &[(&str, &str)] = presets![
    "bert-base",
    "bert-large",
    "ctrl",
    "distilbert",
    "gemma-2b",
    "gpt2",
    "gpt2-medium",
    "gpt2-xl",
    "llama-2-7b",
    "llama-3-8b",
    "mistral-7b",
    "opt-350m",
    "pythia-410m",
    "qwen2.5-0.5b",
    "roberta-base",
    "smollm2-135m",
];

pub const BLOCKS: [&str; 5] = ["memory", "gelu", "ffn", "attention", "layer"];
const CONFIG_NAMES: [&str; 3] = ["config.json", "bert_config.json", "hparams.json"];

/// A preset, else a file or a folder, else a hub id.
pub fn load(name: &str) -> Result<Model, Error> {
    if let Some((preset, config)) = PRESETS.iter().find(|(preset, _)| preset.eq_ignore_ascii_case(name)) {
        return config::parse(preset, config.as_bytes());
    }
    let path = Path::new(name);
    if path.exists() {
        return from_path(path);
    }
    if !hub::is_id(name) {
        return Err(Error::input(
            format_args!("there is no workload, preset or file {name:?}"),
            choices(name),
        ));
    }
    config::parse(name, &hub::config(name)?)
}

/// What to give in place of `name`.
pub(super) fn choices(name: &str) -> String {
    let presets: Vec<_> = PRESETS.iter().map(|(name, _)| *name).collect();
    let name = name.to_lowercase();
    let is_near = |known: &&str| {
        (name.len() > 2 && known.starts_with(&name)) || strsim::osa_distance(known, &name) <= 1
    };
    let near: Vec<_> = BLOCKS.into_iter().chain(presets.iter().copied()).filter(is_near).collect();
    if !near.is_empty() {
        return format!("try {}", near.join(" or "));
    }
    format!(
        "give a block ({}); a config.json or its folder; a hub id; or a preset:\n  {}",
        BLOCKS.join(", "),
        presets.join(", ")
    )
}

pub fn from_path(path: &Path) -> Result<Model, Error> {
    let refuse =
        |cause| Error::input(format_args!("{}: {cause}", path.display()), "give the model's config.json");
    let mut file = path.to_path_buf();
    if path.is_dir() {
        let found = CONFIG_NAMES.iter().map(|name| path.join(name)).find(|file| file.is_file());
        file = found.ok_or_else(|| refuse(format!("the folder has none of {}", CONFIG_NAMES.join(", "))))?;
    }
    let bytes =
        std::fs::File::open(&file).and_then(read_bounded).map_err(|error| refuse(error.to_string()))?;

    // Results name no paths. A config of the usual name goes by that of its folder.
    let file = std::path::absolute(&file).unwrap_or(file);
    let is_usual = CONFIG_NAMES.iter().any(|name| file.ends_with(name));
    // A home folder has its user's name.
    let folder = file.parent().filter(|&folder| Some(folder) != dirs::home_dir().as_deref());
    let name = if is_usual { folder.and_then(Path::file_name) } else { file.file_stem() };
    let name = name.map_or("model".into(), |name| name.to_string_lossy().into_owned());
    // A config of one's own must not pass for a preset or a block.
    let is_taken = PRESETS.iter().map(|(preset, _)| *preset).chain(BLOCKS).any(|taken| taken == name);
    config::parse(&if is_taken { format!("{name} (file)") } else { name }, &bytes)
}

/// Enough to tell that a file is too large, and no more.
pub(super) fn read_bounded(reader: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAX_CONFIG_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)
}
