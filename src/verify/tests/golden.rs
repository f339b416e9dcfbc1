//! Outputs, gradients and losses against PyTorch's, from tests/fixtures/golden.

use std::path::Path;

use super::sessions;
use crate::golden;
use crate::verify::compare;

/// These cases are about the graphs, so they use the kernels that are quickest on tiny shards.
const LIGHT: [&str; 4] = ["attention-tiled-32", "matmul-registers", "stream-128x8", "rows-8"];

fn check(prefixes: &[&str], count: usize) {
    let cases = golden::find(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/golden")).unwrap();
    let is_chosen = |path: &&std::path::PathBuf| {
        prefixes.iter().any(|p| path.file_name().unwrap().to_string_lossy().starts_with(p))
    };
    let cases: Vec<_> = cases.iter().filter(is_chosen).collect();
    assert_eq!(cases.len(), count);
    // The test of each op tries its kernels on every adapter, so here the adapters share the cases.
    let sessions: Vec<_> = sessions().collect();
    for (path, session) in cases.iter().zip(sessions.iter().cycle()) {
        let place = format!("{} on {}", path.display(), session.adapter.label());
        let deviations = compare(session, path, &LIGHT).unwrap_or_else(|fault| panic!("{place}: {fault}"));
        assert!(deviations.iter().any(|deviation| deviation.tensor.starts_with("grad")));
        for deviation in deviations {
            assert!(deviation.worst_error <= 1.0, "{place}: {deviation:?}");
        }
    }
}

#[test]
fn gelu_ffn_and_norms_match_pytorch() {
    check(&["gelu", "ffn", "swiglu", "layernorm", "rmsnorm"], 19);
}

#[test]
fn attention_matches_pytorch() {
    check(&["attention"], 11);
}

#[test]
fn a_model_of_each_family_matches_pytorch() {
    check(&["tiny-"], 12);
}
