//! Real drivers that really run out of memory.

use serde_json::Value;

use crate::common::{read_csv, rows, vramceil};
use crate::linux::{adapter, adapters, under_ulimit};

const LIMIT_BYTES: u64 = 1 << 30;

fn search_under_limit(words: &str) -> (Value, usize) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut command = vramceil(&format!("ceiling {words} --max-memory 2GiB --step-limit 0.1 --out"));
    let found = rows(&mut under_ulimit("-d 1048576", command.arg(file.path()))).remove(0);
    let probes = read_csv(file.path());
    assert!(probes.iter().all(|row| row["process_limit_bytes"] == LIMIT_BYTES.to_string()));
    assert!((LIMIT_BYTES / 2..LIMIT_BYTES).contains(&found["planned_bytes"].as_u64().unwrap()), "{found}");
    assert_eq!(found["bound"], "exact");
    (found, probes.iter().filter(|row| row["status"] != "ok").count())
}

#[test]
fn a_driver_that_refuses_gives_a_tight_ceiling_in_few_failures() {
    // Later versions of lavapipe keep their buffers where this limit does not count them.
    let adapter = adapter("lavapipe 22 or SwiftShader", |adapter| {
        let driver = adapter["driver"].as_str().unwrap();
        driver.starts_with("llvmpipe Mesa 22") || driver.contains("SwiftShader")
    });
    let (found, failures) = search_under_limit(&format!("gelu --grow seq {adapter}"));
    let [ceiling, first_failed] = ["ceiling", "first_failed"].map(|column| found[column].as_u64().unwrap());
    assert_eq!(found["stopped_by"], "driver_oom");
    assert!(first_failed - ceiling <= ceiling / 200 && failures <= 4, "{found} after {failures} failures");
}

#[test]
fn a_driver_that_loses_data_in_silence_is_caught() {
    let adapter = adapter("llvmpipe on GL", |a| a["backend"] == "gl" && a["adapter_kind"] == "software");
    let (found, _) = search_under_limit(&format!("gelu --grow batch --seq 4096 {adapter}"));
    assert_eq!(found["stopped_by"], "wrong_result");
}

#[test]
fn a_driver_that_crashes_for_want_of_address_space_gives_a_row() {
    // Version 22 refuses cleanly; version 26, which CI has, grants the memory and then segfaults.
    let is_lavapipe = |adapter: &Value| adapter["driver"].as_str().unwrap().starts_with("llvmpipe");
    for adapter in adapters("lavapipe", is_lavapipe) {
        let command =
            vramceil(&format!("ceiling gelu --seq 8192 --max-memory 3GiB --step-limit 0.1 {adapter}"));
        let found = rows(&mut under_ulimit("-v 1800000", &command)).remove(0);
        assert!(["driver_oom", "crashed"].contains(&found["stopped_by"].as_str().unwrap()), "{found}");
        assert_eq!(found["first_failed"].as_u64(), found["ceiling"].as_u64().map(|ceiling| ceiling + 1));
    }
}
