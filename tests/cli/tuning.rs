//! When the tuner's winners are kept, and when they are used again.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::common::run;
use crate::linux::{on_card, paced, row_count, start, wait_until};

fn bench(flags: &str, cache: &Path) -> Command {
    let mut command = paced(on_card(&format!("bench gelu --seq 1 {flags}"), 200, "never"), 2_000_000);
    command.env("VRAMCEIL_CACHE_DIR", cache);
    command
}

fn contents(cache: &Path) -> Vec<Vec<u8>> {
    cache.read_dir().unwrap().map(|entry| std::fs::read(entry.unwrap().path()).unwrap()).collect()
}

#[test]
fn a_damaged_cache_is_rebuilt_and_a_whole_one_is_used() {
    let cache = tempfile::tempdir().unwrap();
    run(&mut bench("", cache.path()), 0);
    let path = cache.path().read_dir().unwrap().next().unwrap().unwrap().path();
    let (tuned, written) = (std::fs::read(&path).unwrap(), path.metadata().unwrap().modified().unwrap());
    run(&mut bench("", cache.path()), 0);
    assert_eq!(path.metadata().unwrap().modified().unwrap(), written, "a second run does not tune again");
    std::fs::write(&path, &tuned[..tuned.len() / 2]).unwrap();
    run(&mut bench("", cache.path()), 0);
    assert!(serde_json::from_slice::<Value>(&std::fs::read(&path).unwrap()).is_ok());
}

#[test]
fn a_winner_among_other_candidates_or_on_another_kind_of_card_is_not_used() {
    let cache = tempfile::tempdir().unwrap();
    run(&mut bench("", cache.path()), 0);
    let path = cache.path().read_dir().unwrap().next().unwrap().unwrap().path();
    let mut entries: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let candidates = entries[0]["candidates"].clone();
    entries[0]["candidates"].as_array_mut().unwrap().push("one that is gone".into());
    std::fs::write(&path, entries.to_string()).unwrap();
    run(&mut bench("", cache.path()), 0);
    let tuned: Vec<Value> = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let added = &tuned[entries.as_array().unwrap().len()];
    assert_eq!([&added["key"], &added["candidates"]], [&entries[0]["key"], &candidates]);

    run(bench("", cache.path()).env("VIRTUAL_CARD_DISCRETE", "1"), 0);
    assert_eq!(contents(cache.path()).len(), 2);
}

#[test]
fn trials_that_a_cap_cut_short_or_that_shared_the_adapter_are_not_kept() {
    let (cache, folder) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    run(bench("--max-memory 64KiB", cache.path()).env("VIRTUAL_CARD_WORKGROUP_NS", "200000"), 0);
    assert_eq!(contents(cache.path()).len(), 0);

    let rows = tempfile::NamedTempFile::new().unwrap();
    let mut hanging = on_card("ceiling memory --max-memory 70MiB --probe-timeout 600 --out", 30, "hang");
    let mut other = start(hanging.arg(rows.path()).env("TMPDIR", folder.path()));
    wait_until("the other run has begun", || row_count(rows.path()) > 0);
    let ran = run(bench("", cache.path()).env("TMPDIR", folder.path()), 0);
    other.kill().and_then(|()| other.wait()).unwrap();
    assert!(
        ran.stdout.contains("shared: another run") && contents(cache.path()).is_empty(),
        "{}",
        ran.stdout
    );
}
