//! Hub ids, against a cache and a hub that the tests make.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use crate::common::{run, vramceil};

const CONFIG: &str = r#"{"model_type": "gpt2", "n_layer": 7}"#;

/// Serves `open/model` to anyone and `gated/model` to the holder of a token, and gives its address and
/// the first line of each request. As a proxy it refuses every tunnel.
fn start_hub() -> (String, Arc<Mutex<Vec<String>>>) {
    let log = Arc::new(Mutex::new(Vec::new()));
    let requests = log.clone();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let request: Vec<String> = lines.collect();
            log.lock().unwrap().push(request[0].clone());
            let has_bad_token = request.iter().any(|line| line.ends_with("Bearer expired"));
            let has_token =
                request.iter().any(|line| line.eq_ignore_ascii_case("authorization: Bearer secret"));
            let head = match request[0].split(' ').nth(1).unwrap() {
                _ if has_bad_token => "401 Unauthorized\r\nX-Error-Message: Invalid credentials",
                "/busy/model/resolve/main/config.json" => {
                    "429 Too Many Requests\r\nRetry-After: 17\r\nX-Error-Message: Slow down"
                }
                "/open/model/resolve/main/config.json" => "200 OK",
                "/gated/model/resolve/main/config.json" if has_token => "200 OK",
                "/gated/model/resolve/main/config.json" => "401 Unauthorized\r\nX-Error-Code: GatedRepo",
                "/broken/model/resolve/main/config.json" => "503 Service Unavailable",
                _ => "404 Not Found",
            };
            let length = CONFIG.len();
            write!(
                stream,
                "HTTP/1.1 {head}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{CONFIG}"
            )
            .unwrap();
        }
    });
    (address, requests)
}

/// Plans the model and finds that it does not fit, which exits with 1 and allocates nothing.
fn plan(id: &str, home: &Path, endpoint: &str) -> Command {
    let mut command = vramceil(&format!("bench {id} --max-memory 1MiB --format json"));
    for name in ["HF_TOKEN", "HF_HUB_CACHE", "HF_HUB_OFFLINE"] {
        command.env_remove(name);
    }
    command.env("HF_HOME", home).env("HF_ENDPOINT", endpoint).env("NO_PROXY", "127.0.0.1");
    command
}

#[test]
fn a_config_is_downloaded_and_each_refusal_is_explained() {
    let (home, hub) = (tempfile::tempdir().unwrap(), start_hub().0);
    let plan = |id| plan(id, home.path(), &hub);
    let row = run(&mut plan("open/model"), 1).json().remove(0);
    assert_eq!((row["workload"].as_str(), row["layers"].as_u64()), (Some("open/model"), Some(7)));
    assert_eq!(run(plan("gated/model").env("HF_TOKEN", "secret"), 1).json()[0]["layers"], 7);
    assert!(run(&mut plan("gated/model"), 2).stderr.contains("is gated"));
    assert!(run(&mut plan("atention"), 2).stderr.contains("try attention"));
    assert!(run(&mut plan("BERT"), 2).stderr.contains("try bert-base or bert-large"));
    assert!(run(&mut plan("broken/model"), 3).stderr.contains("HTTP 503"));
    assert!(run(plan("open/model").env("HF_HUB_OFFLINE", "1"), 2).stderr.contains("HF_HUB_OFFLINE"));
}

#[test]
fn a_refusal_gives_the_hubs_own_reason_and_the_nearest_presets() {
    let (home, hub) = (tempfile::tempdir().unwrap(), start_hub().0);
    let said = |id, token, code| run(plan(id, home.path(), &hub).env("HF_TOKEN", token), code).stderr;
    let limited = said("busy/model", "", 3);
    assert!(limited.contains("HTTP 429: Slow down") && limited.contains("wait 17 seconds"), "{limited}");
    let rejected = said("open/model", "expired", 2);
    assert!(
        rejected.contains("rejected the token from HF_TOKEN (HTTP 401: Invalid credentials)"),
        "{rejected}"
    );
    let mistyped = said("llama3-8b", "", 2);
    assert!(mistyped.contains("try llama-3-8b") && !mistyped.contains("HF_TOKEN"), "{mistyped}");
}

#[test]
fn a_mistyped_path_is_not_sent_to_the_hub() {
    let (home, (hub, requests)) = (tempfile::tempdir().unwrap(), start_hub());
    std::fs::create_dir(home.path().join("models")).unwrap();
    for name in ["models/foo", "output/config.jsn", "output/config", "weights.safetensors"] {
        let ran = run(plan(name, home.path(), &hub).env("HF_TOKEN", "secret").current_dir(&home), 2);
        assert!(ran.stderr.contains("no such file"), "{}", ran.stderr);
    }
    assert_eq!(*requests.lock().unwrap(), [""; 0]);
}

#[test]
fn a_proxy_is_used_unless_no_proxy_names_the_hub() {
    let (home, (proxy, tunnels), (hub, direct)) = (tempfile::tempdir().unwrap(), start_hub(), start_hub());
    let through = |endpoint: &str, variables: &[(&str, &str)], code| {
        let mut command = plan("open/model", home.path(), endpoint);
        for name in ["no_proxy", "all_proxy", "http_proxy", "https_proxy"] {
            command.env_remove(name).env_remove(name.to_uppercase());
        }
        run(command.envs(variables.iter().copied()), code);
        [&tunnels, &direct].map(|requests| std::mem::take(&mut *requests.lock().unwrap()).len())
    };
    assert_eq!(through(&hub.replace("http", "https"), &[("HTTPS_PROXY", &proxy)], 3), [1, 0]);
    assert_eq!(through(&hub, &[("all_proxy", &proxy)], 3), [1, 0]);
    assert_eq!(through(&hub, &[("all_proxy", &proxy), ("no_proxy", "127.0.0.1")], 1), [0, 1]);
}

#[test]
fn the_cache_comes_before_the_hub() {
    let home = tempfile::tempdir().unwrap();
    let repository = home.path().join("hub/models--open--model");
    for (file, text) in [("refs/main", "abc"), ("snapshots/abc/config.json", &CONFIG.replace('7', "5"))] {
        std::fs::create_dir_all(repository.join(file).parent().unwrap()).unwrap();
        std::fs::write(repository.join(file), text).unwrap();
    }
    assert_eq!(run(&mut plan("open/model", home.path(), &start_hub().0), 1).json()[0]["layers"], 5);
}
