use std::path::{Path, PathBuf};

use proptest::prelude::*;

use super::load;
use crate::model::{Format, parse_config};
use crate::workload::{Pass, Request};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/gguf/headers").join(name)
}

fn small_header() -> Vec<u8> {
    std::fs::read(fixture("qwen2.5-0.5b-q4_k_m.gguf")).unwrap()
}

fn read(bytes: &[u8]) -> Result<Request, String> {
    let workload = load("model", Path::new("model.gguf"), bytes).and_then(Request::of_file);
    workload.and_then(|workload| workload.validate().map(|()| workload)).map_err(|error| error.to_string())
}

/// The header with `bytes` written `skipped` bytes after the first `text`.
fn patched(text: &str, skipped: usize, bytes: &[u8]) -> Vec<u8> {
    let mut header = small_header();
    let at =
        header.windows(text.len()).position(|found| found == text.as_bytes()).unwrap() + text.len() + skipped;
    header[at..][..bytes.len()].copy_from_slice(bytes);
    header
}

#[test]
fn a_header_gives_the_model_of_its_preset_and_its_tensors_in_its_mix() {
    let files: Vec<_> = fixture("").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.len(), 13);
    for file in files {
        let (preset, mix) = file.file_stem().unwrap().to_str().unwrap().rsplit_once('-').unwrap();
        let weights = Some(Format::named(mix).unwrap());
        let (listed, named) =
            (Request::named(file.to_str().unwrap()).unwrap(), Request::named(preset).unwrap());
        assert_eq!(listed.own_model(), named.own_model(), "{preset}");
        assert_eq!(listed.storage().unwrap().name(), mix);
        let [listed, named] = [listed, Request { weights, ..named }].map(|workload| {
            let tensors = Request { pass: Pass::Decode, seq: 1024, ..workload }.graph().tensors;
            tensors.into_iter().map(|tensor| (tensor.name, tensor.shape, tensor.dtype)).collect::<Vec<_>>()
        });
        assert_eq!(listed, named, "{preset}");
    }
}

#[test]
fn so_it_does_for_the_families_that_the_benchmark_cannot_build() {
    let folder = fixture("../../llama-cpp");
    for (name, part) in [
        ("deepseek-v2-lite", "latent"),
        ("gemma-4-31b", "Gemma 4"),
        ("qwen3.5-9b", "DeltaNet"),
        ("qwen3.6-35b-a3b", "DeltaNet"),
    ] {
        let text = std::fs::read_to_string(folder.join(format!("configs/{name}.json"))).unwrap();
        // The headers have this value, and the configs leave it out.
        let config =
            parse_config(name, text.replacen('{', r#"{"rms_norm_eps": 1e-5,"#, 1).as_bytes()).unwrap();
        let listed =
            Request::named_for_estimates(folder.join(format!("headers/{name}.gguf")).to_str().unwrap())
                .unwrap();
        assert_eq!(listed.own_model(), &config.model, "{name}");
        assert!(listed.validate().unwrap_err().cause().contains(part), "{name}");
    }
}

/// Result rows are matched by it.
#[test]
fn a_headers_hash_is_that_of_every_release() {
    assert_eq!(read(&small_header()).unwrap().file.unwrap().hash.unwrap(), "c07986d5b");
}

#[test]
fn a_damaged_header_is_refused_by_its_fault() {
    let huge = (u64::MAX / 2).to_le_bytes();
    for (header, named) in [
        (b"<html>".to_vec(), "does not start as a GGUF file"),
        (patched("GGUF", 0, &[0, 0, 0, 3]), "big-endian"),
        (patched("GGUF", 0, &[9]), "version 9"),
        (patched("GGUF", 4, &huge), "tensors, and at most"),
        (patched("GGUF", 12, &huge), "keys, and at most"),
        (patched("GGUF", 20, &huge), "bytes in a name"),
        (patched("general.architecture", 0, &[77]), "unknown type 77"),
        (patched("general.architecture", 4, &huge), "claims to be over"),
        (patched("general.architecture", 12, b"mamba"), "architecture mamba"),
        (patched("tokenizer.ggml.tokens", 8, &huge), "claims to be over"),
        (patched("qwen2.block_count", 4, &[0]), "no positive number for qwen2.block_count"),
        (patched("qwen2.block_count", 4, &[99]), "does not match"),
        (patched("token_embd.weight", 4, &huge), "has the shape"),
        (patched("token_embd.weight", 20, &[11]), "q3_k"),
    ] {
        let error = read(&header).unwrap_err();
        assert!(error.contains(named), "{error}");
    }
}

#[test]
fn the_parts_of_a_split_model_are_read_together() {
    let text = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
    let key = |name, value: u16| [&text(name)[..], &2_u32.to_le_bytes(), &value.to_le_bytes()].concat();
    let start = |tensors: u64, keys: u64, number| {
        let counts = [tensors, keys + 2].map(u64::to_le_bytes).concat();
        [b"GGUF\x03\0\0\0", &counts[..], &key("split.no", number), &key("split.count", 2)].concat()
    };
    let whole = small_header();
    let [tensors, keys] = [8, 16].map(|at| u64::from_le_bytes(whole[at..][..8].try_into().unwrap()));
    let first_tensor = |name| whole.windows(text(name).len()).position(|found| found == text(name)).unwrap();
    let cut = ["output_norm.weight", "token_embd.weight"].map(first_tensor).into_iter().min().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = [1, 2].map(|number| folder.path().join(format!("m-0000{number}-of-00002.gguf")));
    let named = |path: &Path| Request::named(path.to_str().unwrap());

    std::fs::write(&first, [&start(0, keys, 0), &whole[24..cut]].concat()).unwrap();
    assert!(named(&first).unwrap_err().to_string().contains("m-00002-of-00002.gguf cannot be opened"));
    std::fs::write(&second, [&start(tensors, 0, 1), &whole[cut..]].concat()).unwrap();
    for part in [first, second] {
        assert_eq!(named(&part).unwrap().storage(), read(&whole).unwrap().storage());
    }
}

proptest! {
    #[test]
    fn a_header_that_is_cut_anywhere_says_so(share in 0.0..0.99) {
        let header = small_header();
        prop_assert!(read(&header[..(share * header.len() as f64) as usize]).unwrap_err().contains("ends in the middle"));
    }

    #[test]
    fn any_changed_bytes_give_a_consistent_model_or_an_error(changes in prop::collection::vec((0..1500_usize, any::<u8>()), 1..4)) {
        let mut header = small_header();
        changes.into_iter().for_each(|(at, byte)| header[at] = byte);
        if let Ok(workload) = read(&header) {
            let listed = workload.file.as_ref().unwrap().listed_params.unwrap();
            prop_assert!(workload.graph().params().abs_diff(listed) <= listed / 100);
        }
    }
}
