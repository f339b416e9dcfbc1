//! A model's config from the Hugging Face cache, or else from the hub. Nothing else is downloaded, and
//! the cache is only read.

use std::path::PathBuf;

use super::source::{choices, read_bounded};
use crate::Error;

pub fn is_id(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            && !part.contains("..")
    };
    name.split('/').count() <= 2 && name.split('/').all(is_part) && !name.ends_with(".json")
}

pub fn config(id: &str) -> Result<Vec<u8>, Error> {
    if let Some(cached) = cached(id) {
        return Ok(cached);
    }
    if let Some(offline) = ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"].into_iter().find(|name| is_set(name)) {
        return Err(Error::input(
            format_args!(
                "{id} is no workload, preset or file, is not in the Hugging Face cache, and {offline} is set"
            ),
            format_args!("unset that, or {}", choices(id)),
        ));
    }
    download(id)
}

fn variable(name: &str) -> Option<String> {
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

#[cfg(feature = "hub")]
fn token() -> Option<String> {
    let stored =
        || std::fs::read_to_string(path_in("HF_TOKEN_PATH").or_else(|| Some(home()?.join("token")))?).ok();
    let token = variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")).or_else(stored)?;
    Some(token.trim().to_string())
        .filter(|token| !token.is_empty() && !is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
}

fn cached(id: &str) -> Option<Vec<u8>> {
    let cache = path_in("HF_HUB_CACHE")
        .or_else(|| path_in("HUGGINGFACE_HUB_CACHE"))
        .or_else(|| Some(home()?.join("hub")))?;
    let repository = cache.join(format!("models--{}", id.replace('/', "--")));
    let revision = std::fs::read_to_string(repository.join("refs/main")).ok()?;
    let config = repository.join("snapshots").join(revision.trim()).join("config.json");
    std::fs::File::open(config).and_then(read_bounded).ok()
}

#[cfg(feature = "hub")]
fn download(id: &str) -> Result<Vec<u8>, Error> {
    use ureq::config::RedirectAuthHeaders;
    use ureq::tls::{RootCerts, TlsConfig};

    let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let agent = ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_global(Some(std::time::Duration::from_secs(30)))
        .redirect_auth_headers(RedirectAuthHeaders::SameHost)
        .http_status_as_error(false)
        .build()
        .new_agent();
    let mut request = agent.get(format!("{}/{id}/resolve/main/config.json", endpoint.trim_end_matches('/')));
    if let Some(token) = token() {
        request = request.header("Authorization", format!("Bearer {token}"));
    }

    let unreachable = |cause: &dyn std::fmt::Display| {
        // A bare word is far more likely a slip than one of the few ids that have no owner.
        let error = if id.contains('/') { Error::environment } else { Error::input };
        error(
            format!("{id} is no workload, preset or file, and the hub could not be asked for it: {cause}"),
            format!("check the network and HF_ENDPOINT, or {}", choices(id)),
        )
    };
    let response = request.call().map_err(|error| unreachable(&error))?;
    let gated = response.headers().get("X-Error-Code").is_some_and(|code| code == "GatedRepo");
    match response.status().as_u16() {
        200 => read_bounded(response.into_body().into_reader()).map_err(|error| unreachable(&error)),
        401 | 403 if gated => Err(Error::input(
            format_args!("{id} is gated"),
            "accept its licence on its hub page and set HF_TOKEN, or give the path of its config.json",
        )),
        status @ (401 | 403 | 404) => Err(Error::input(
            format_args!(
                "{id} is no workload, preset or file, and the hub shows no config for it (HTTP {status})"
            ),
            format_args!("for a private or gated model set HF_TOKEN; otherwise {}", choices(id)),
        )),
        status => Err(unreachable(&format_args!("HTTP {status}"))),
    }
}

#[cfg(not(feature = "hub"))]
fn download(id: &str) -> Result<Vec<u8>, Error> {
    Err(Error::input(
        format_args!("{id} is no workload, preset or file, and this build cannot download it"),
        format_args!("build with the feature `hub`, or {}", choices(id)),
    ))
}
