//! Outputs, gradients and losses against PyTorch's, from tests/fixtures/golden.

use std::path::Path;

use super::sessions;
use crate::device::golden;
use crate::device::verify::compare;

/// These cases are about the graphs, so they use the kernels that are quickest on tiny shards.
const LIGHT: [&str; 4] = ["attention-tiled-32", "matmul-registers", "stream-128x8", "rows-8"];

/// A name may end in `*`.
fn check(names: &[&str], count: usize, among: &str) {
    let cases = golden::find(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/golden")).unwrap();
    let is_chosen = |path: &&std::path::PathBuf| {
        let own = path.file_name().unwrap().to_string_lossy();
        names.iter().any(|name| name.strip_suffix('*').map_or(own == *name, |start| own.starts_with(start)))
    };
    let cases: Vec<_> = cases.iter().filter(is_chosen).collect();
    assert_eq!(cases.len(), count);
    // The test of each op tries its kernels on every adapter, so here the adapters share the cases.
    let sessions: Vec<_> = sessions().collect();
    for (path, session) in cases.iter().zip(sessions.iter().cycle()) {
        let place = format!("{} on {}", path.display(), session.adapter.label());
        let deviations = compare(session, path, &LIGHT).unwrap_or_else(|fault| panic!("{place}: {fault}"));
        assert!(deviations.iter().any(|deviation| deviation.tensor.starts_with(among)), "{place}");
        for deviation in deviations {
            assert!(deviation.worst_error <= 1.0, "{place}: {deviation:?}");
        }
    }
}

#[test]
fn gelu_ffn_and_norms_match_pytorch() {
    check(&["gelu*", "ffn*", "swiglu*", "layernorm*", "rmsnorm*"], 19, "grad");
}

#[test]
fn attention_matches_pytorch() {
    check(&["attention*"], 11, "grad");
}

#[test]
fn a_model_of_each_family_matches_pytorch() {
    check(&["tiny-bert", "tiny-distilbert", "tiny-roberta", "tiny-modernbert"], 4, "grad");
    check(
        &[
            "tiny-ctrl",
            "tiny-gpt2",
            "tiny-neox",
            "tiny-opt",
            "tiny-llama",
            "tiny-mistral",
            "tiny-smollm3",
            "tiny-olmo3",
            "tiny-ministral3",
        ],
        9,
        "grad",
    );
    check(&["tiny-qwen2", "tiny-qwen2-vl", "tiny-qwen3", "tiny-qwen3-vl", "tiny-qwen3-moe"], 5, "logits");
    check(&["tiny-gemma", "tiny-gemma2", "tiny-gemma3", "tiny-phi3"], 4, "logits");
}

#[test]
fn prefill_and_decoding_give_the_logits_of_one_pass_with_windows_and_experts() {
    check(&["tiny-mixtral", "tiny-gpt-oss"], 2, "logits in serving");
}

#[test]
fn so_they_do_with_recurrent_states_latents_and_shared_caches() {
    let served = [
        "tiny-qwen3.5*",
        "tiny-qwen3-next",
        "tiny-deepseek*",
        "tiny-glm4*",
        "tiny-gemma4*",
        "tiny-minimax-m2",
    ];
    check(&served, 10, "logits in serving");
}

#[test]
fn every_block_format_matches_ggml_on_every_adapter() {
    let cases =
        golden::find(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/gguf/blocks")).unwrap();
    assert_eq!(cases.len(), 21);
    for session in sessions() {
        for path in &cases {
            let deviations = compare(&session, path, &[]).unwrap();
            assert_eq!(deviations.len(), 2);
            assert!(
                deviations.iter().all(|deviation| deviation.worst_error <= 1.0),
                "{}: {deviations:?}",
                path.display()
            );
        }
    }
}
