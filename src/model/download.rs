//! Downloads a config from the hub with one request, and explains the hub's refusals.

use std::fmt::Display;
use std::time::Duration;

use ureq::config::RedirectAuthHeaders;
use ureq::http::{Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::hub::{token, variable};
use super::source::{choices, read_bounded};
use crate::Error;
use crate::base::text::printable;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REASON_CHARS: usize = 200;

pub fn download(id: &str) -> Result<Vec<u8>, Error> {
    let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let unreachable = |cause: &dyn Display| {
        let cause = format!("the hub could not be asked for it: {cause}");
        not_found(id, &cause, "check the network, the proxy and HF_ENDPOINT")
    };
    let address = format!("{}/{id}/resolve/main/config.json", endpoint.trim_end_matches('/'));
    let address: Uri = address.parse().map_err(|error| unreachable(&error))?;
    let agent = Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_global(Some(TIMEOUT))
        .redirect_auth_headers(RedirectAuthHeaders::SameHost)
        .http_status_as_error(false)
        .build()
        .new_agent();
    let (mut request, token) = (agent.get(address), token());
    if let Some((token, _)) = &token {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    let response = request.call().map_err(|error| unreachable(&error))?;
    if response.status() != 200 {
        return Err(refusal(id, response, token.map(|(_, source)| source)));
    }
    read_bounded(response.into_body().into_reader()).map_err(|error| unreachable(&error))
}

/// Turns the hub's refusal into an error. `token_source` says where the token came from, if one was sent.
fn refusal(id: &str, response: Response<Body>, token_source: Option<&str>) -> Error {
    let header = |name| Some(String::from_utf8_lossy(response.headers().get(name)?.as_bytes()).into_owned());
    let (code, message, retry_after) =
        (header("X-Error-Code"), header("X-Error-Message"), header("Retry-After"));
    let status = response.status().as_u16();
    let in_body = || {
        let body = read_bounded(response.into_body().into_reader()).ok()?;
        Some(serde_json::from_slice::<serde_json::Value>(&body).ok()?["error"].as_str()?.to_string())
    };
    let reason = message
        .or_else(in_body)
        .map(|text| printable(&text).chars().take(MAX_REASON_CHARS).collect::<String>());
    let answer = format!("HTTP {status}{}", reason.map(|reason| format!(": {reason}")).unwrap_or_default());

    match (status, code.as_deref(), token_source) {
        (401 | 403, Some("GatedRepo"), _) => Error::input(
            format_args!("{id} is gated ({answer})"),
            match token_source {
                Some(_) => {
                    "accept its licence on its hub page with a valid token's account, or give its config.json"
                }
                None => {
                    "accept its licence on its hub page and set HF_TOKEN, or give the path of its config.json"
                }
            },
        ),
        (401 | 403, None, Some(source)) => Error::input(
            format_args!(
                "{id} is no workload, preset or file, and the hub rejected the token from {source} ({answer})"
            ),
            format_args!("renew or remove that token, or {}", choices(id)),
        ),
        (401 | 403 | 404, ..) => {
            // The hub gives the same answer for a private model as for one that does not exist.
            let may_be_private = id.contains('/') && token_source.is_none();
            let private = if may_be_private { "for a private model set HF_TOKEN; otherwise " } else { "" };
            Error::input(
                format_args!(
                    "{id} is no workload, preset or file, and the hub shows no config for it ({answer})"
                ),
                format_args!("{private}{}", choices(id)),
            )
        }
        (429, ..) => {
            let seconds = retry_after.and_then(|text| text.parse::<u32>().ok());
            let wait =
                seconds.map_or("wait a few minutes".into(), |seconds| format!("wait {seconds} seconds"));
            not_found(id, &format!("the hub is limiting this machine's rate of requests ({answer})"), &wait)
        }
        _ => not_found(id, &format!("the hub failed to answer ({answer})"), "try again later"),
    }
}

fn not_found(id: &str, cause: &str, fix: &str) -> Error {
    // A name without a slash is far more likely a typo than one of the few hub ids that have no owner.
    let error = if id.contains('/') { Error::environment } else { Error::input };
    error(format!("{id} is no workload, preset or file, and {cause}"), format!("{fix}, or {}", choices(id)))
}
