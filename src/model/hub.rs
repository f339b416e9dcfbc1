//! A model's config from the Hugging Face cache, or else from the hub. Nothing else is downloaded, and
//! the cache is only read.

use std::path::PathBuf;

#[cfg(feature = "hub")]
use super::download::download;
use super::source::{choices, read_bounded};
use crate::Error;

pub fn is_id(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            && !part.contains("..")
    };
    name.split('/').count() <= 2 && name.split('/').all(is_part)
}

/// Downloads the config from the hub, or fails if the user has set offline mode.
pub fn config(id: &str) -> Result<Vec<u8>, Error> {
    if let Some(offline) = ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"].into_iter().find(|name| is_set(name)) {
        return Err(Error::input(
            format_args!(
                "{id} is no workload, preset or file, is not in the Hugging Face cache, and {offline} is set"
            ),
            format_args!("if it is a hub id, unset {offline}; otherwise {}", choices(id)),
        ));
    }
    download(id)
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_set(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}

fn path_in(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(variable(name)?);
    path.strip_prefix("~").map_or(Some(path.clone()), |rest| Some(dirs::home_dir()?.join(rest)))
}

fn home() -> Option<PathBuf> {
    let cache = || path_in("XDG_CACHE_HOME").or_else(|| Some(dirs::home_dir()?.join(".cache")));
    path_in("HF_HOME").or_else(|| Some(cache()?.join("huggingface")))
}

/// The user's token, and where it is from.
#[cfg(feature = "hub")]
pub fn token() -> Option<(String, &'static str)> {
    let stored = || {
        let path = path_in("HF_TOKEN_PATH").or_else(|| Some(home()?.join("token")))?;
        Some((std::fs::read_to_string(path).ok()?, "`hf auth login`"))
    };
    let named =
        ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"].into_iter().find_map(|name| Some((variable(name)?, name)));
    let (token, source) = named.or_else(stored)?;
    let token = token.trim().to_string();
    (!token.is_empty() && !is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN")).then_some((token, source))
}

pub fn cached(id: &str) -> Option<Vec<u8>> {
    let cache = path_in("HF_HUB_CACHE")
        .or_else(|| path_in("HUGGINGFACE_HUB_CACHE"))
        .or_else(|| Some(home()?.join("hub")))?;
    let repository = cache.join(format!("models--{}", id.replace('/', "--")));
    let revision = std::fs::read_to_string(repository.join("refs/main")).ok()?;
    let config = repository.join("snapshots").join(revision.trim()).join("config.json");
    std::fs::File::open(config).and_then(read_bounded).ok()
}

#[cfg(not(feature = "hub"))]
fn download(id: &str) -> Result<Vec<u8>, Error> {
    Err(Error::input(
        format_args!("{id} is no workload, preset or file, and this build cannot download it"),
        format_args!("build with the feature `hub`, or {}", choices(id)),
    ))
}
