//! Decoding and prefill, quantised weights, experts and GGUF files.

use serde_json::json;

use crate::common::{path, rows, run, unwrapped, vramceil};

const LAYER: &str = "layer --hidden 256 --heads 4 --kv-heads 2 --ffn 256 --no-tune";

#[test]
fn decoding_is_rated_by_tokens_and_bytes_and_prefill_takes_the_same_memory() {
    let flags = "--batch 2 --seq 1k --chunk 24 --window 100 --weights Q4_K_M --kv-dtype q8_0";
    let [decode, prefill] = ["decode", "prefill"]
        .map(|pass| rows(&mut vramceil(&format!("bench {LAYER} {flags} --pass {pass}"))).remove(0));
    for (column, value) in [
        ("evidence", json!("full")),
        ("seq", json!(1024)),
        ("weights", json!("q4_k_m")),
        ("kv_dtype", json!("q8_0")),
        ("window", json!(100)),
        ("planned_bytes", prefill["planned_bytes"].clone()),
        ("gflops", json!(null)),
    ] {
        assert_eq!(decode[column], value, "{column}");
    }
    let is_near = |a: f64, b: f64| (a / b - 1.0).abs() < 1e-3;
    let [decode, prefill] = [decode, prefill].map(|row| move |column: &str| row[column].as_f64().unwrap());
    assert!(is_near(decode("tokens_per_s"), 2e9 / decode("median_ns")));
    assert!(is_near(prefill("tokens_per_s"), 24e9 / prefill("median_ns")));
    assert!(is_near(decode("roofline_share"), decode("gbps") / decode("copy_gbps")));
    let window_bytes = f64::from(2 * 2 * 100 * 128 / 32 * 34);
    assert!(
        (decode("gbps") * decode("median_ns") / (decode("weight_bytes") + window_bytes) - 1.0).abs() < 0.01
    );
}

#[test]
fn a_search_for_the_longest_context_grows_only_the_cache() {
    let words = format!("ceiling {LAYER} --pass decode --experts 4 --max-memory 40MiB --step-limit 0.000001");
    let found = rows(&mut vramceil(&words)).remove(0);
    assert_eq!(
        (&found["axis"], &found["experts"], &found["active_experts"]),
        (&json!("seq"), &json!(4), &json!(2))
    );
    let cache_bytes = found["ceiling"].as_u64().unwrap() * 2 * 128 * 2;
    assert!((28 << 20..40 << 20).contains(&cache_bytes), "{found}");
}

#[test]
fn a_latent_cache_is_narrow_and_a_recurrent_state_does_not_grow() {
    let cache_bytes = |design, seq| {
        let shape =
            format!("--hidden 90 --heads 3 --seq {seq} --chunk 24 --pass decode --attention {design}");
        let row = rows(&mut vramceil(&format!("bench attention {shape} --no-tune --rounds 1"))).remove(0);
        assert_eq!((&row["evidence"], &row["attention"]), (&json!("full"), &json!(design)));
        row["kv_cache_bytes"].as_u64().unwrap()
    };
    // The heads are rounded up to 32.
    assert_eq!(cache_bytes("latent", 300), 300 * (4 * 32 + 32) * 2);
    assert_eq!([300, 3000].map(|seq| cache_bytes("delta", seq)), [(3 * 3 * 96 + 3 * 32 * 32) * 4; 2]);
}

#[test]
fn a_gguf_header_names_a_model_with_its_own_types() {
    let header = std::fs::read(path("tests/fixtures/gguf/headers/llama-3.1-8b-q4_k_m.gguf")).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let fit = |name: &str, bytes: &[u8], code| {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        let words = format!("fit {name} --runtime wgpu --pass decode --seq 8k --memory 8GiB --format json");
        run(vramceil(&words).current_dir(&folder), code)
    };
    for name in ["model.gguf", "sha256-0123"] {
        let breakdown = &fit(name, &header, 0).object()["breakdown"];
        assert_eq!(
            (&breakdown["weights"], &breakdown["kv_cache"]),
            (&json!(4_912_898_048_u64), &json!(1 << 30))
        );
    }
    assert!(
        unwrapped(&fit("cut.gguf", &header[..5000], 2).stderr).contains("ends in the middle of its header")
    );
}

#[test]
fn serving_takes_the_configs_type_unless_a_flag_gives_another() {
    let weights = |flags: &str| {
        let words = format!("fit llama-3.2-1b --runtime wgpu --memory 80GiB --format json {flags}");
        let bytes = run(&mut vramceil(&words), 0).object()["breakdown"]["weights"].as_f64().unwrap();
        (8.0 * bytes / 1_235_814_400.0).round()
    };
    let flags = ["", "--pass decode", "--pass decode --dtype f32", "--pass decode --weights q6_k"];
    assert_eq!(flags.map(weights), [32.0, 16.0, 32.0, 7.0]);
}

#[test]
fn nvfp4_is_the_one_method_of_quantisation_that_the_benchmark_takes() {
    let bench = "bench ffn --hidden 64 --ffn 64 --seq 4 --rounds 1 --no-tune --weights";
    assert_eq!(rows(&mut vramceil(&format!("{bench} nvfp4")))[0]["weights"], "nvfp4");
    run(&mut vramceil(&format!("{bench} awq")), 2);
    let fit = "fit qwen3.5-0.8b --runtime wgpu --pass decode --memory 8GiB --weights";
    run(&mut vramceil(&format!("{fit} nvfp4")), 0);
    run(&mut vramceil(&format!("{fit} awq")), 2);
}

#[test]
fn a_flag_that_would_do_nothing_or_mislead_is_refused() {
    for (words, named) in [
        ("bench layer --kv-dtype q8_0", "add --pass decode"),
        ("bench layer --pass decode --attention naive", "need fused attention"),
        ("ceiling layer --weights q8_0 --grow hidden", "try --grow seq"),
        ("bench gpt-oss-20b --pass train", "mixture of experts"),
        ("bench qwen3.5-2b --pass train", "has gated DeltaNet, which vramceil cannot train"),
        ("bench deepseek-r1 --pass decode --experts 20", "keeps 4 of 8 equal groups"),
        (
            "bench attention --attention latent --pass train",
            "has latent attention, which vramceil cannot train",
        ),
        ("bench gemma-4-e2b --attention naive", "has no naive attention"),
        ("bench llama-3.1-8b --attention delta", "is for blocks"),
        ("bench attention --attention delta --heads 2", "DeltaNet takes up to 256"),
        ("bench nemotron-3-nano-30b", "has Mamba"),
    ] {
        let error = unwrapped(&run(&mut vramceil(words), 2).stderr);
        assert!(error.contains(named), "{error}");
    }
}
