use std::path::{Path, PathBuf};

use proptest::prelude::*;

use super::{choose, load};
use crate::compute::tensor::Dtype;
use crate::model::files::Folder;
use crate::model::{Format, LayerCache, ModelFile, parse_config};
use crate::workload::{Pass, Request};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/gguf/headers").join(name)
}

fn small_header() -> Vec<u8> {
    std::fs::read(fixture("qwen2.5-0.5b-q4_k_m.gguf")).unwrap()
}

fn loaded(bytes: &[u8]) -> Result<ModelFile, crate::Error> {
    load("model", &Folder(PathBuf::new()), "model.gguf", bytes)
}

fn read(bytes: &[u8]) -> Result<Request, String> {
    let workload = loaded(bytes).and_then(Request::of_file);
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

fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

/// A header of four layers, 64 wide. `keys` are words such as `attention.causal=0`, in which a list has commas. `tensors`
/// are words such as `blk.*.attn_k:64x32:1`, which end in a shape and a type, and in which `*` is every layer.
fn written(architecture: &str, keys: &str, tensors: &str) -> Vec<u8> {
    let word = |number: u32| number.to_le_bytes().to_vec();
    let words = |list: &str| list.split(',').flat_map(|number| word(number.parse().unwrap())).collect();
    let key = |key: &str| {
        let (name, value) = key.split_once('=').unwrap();
        let start = match value.split(',').count() as u64 {
            _ if name.starts_with("general.") => return [text(name), word(8), text(value)].concat(),
            1 => word(4),
            count => [word(9), word(4), count.to_le_bytes().into()].concat(),
        };
        [text(&format!("{architecture}.{name}")), start, words(value)].concat()
    };
    let tensor = |tensor: String| {
        let [name, shape, number] = Vec::from_iter(tensor.split(':'))[..] else { panic!("{tensor}") };
        let lengths =
            Vec::from_iter(shape.split('x').flat_map(|length| length.parse::<u64>().unwrap().to_le_bytes()));
        [text(&format!("{name}.weight")), word(lengths.len() as u32 / 8), lengths, words(number), vec![0; 8]]
            .concat()
    };
    let keys = format!(
        "general.architecture={architecture} block_count=4 context_length=65536 embedding_length=64 \
         feed_forward_length=64 attention.head_count=4 attention.head_count_kv=2 {keys}"
    );
    let keys = Vec::from_iter(keys.split_whitespace().map(key));
    let in_layers = |name: &str| {
        Vec::from_iter(
            (0..if name.contains('*') { 4 } else { 1 }).map(|layer| name.replace('*', &layer.to_string())),
        )
    };
    let tensors = ["token_embd:64x100:1"].into_iter().chain(tensors.split_whitespace());
    let tensors = Vec::from_iter(tensors.flat_map(in_layers).map(tensor));
    let counts = [tensors.len() as u64, keys.len() as u64].map(u64::to_le_bytes).concat();
    [b"GGUF\x03\0\0\0".into(), counts, keys.concat(), tensors.concat()].concat()
}

const ATTENTION: &str = "blk.*.attn_k:64x32:1 blk.*.attn_v:64x32:1 blk.*.attn_output:64x64:1";

/// The cache of each layer of a header in which everything is counted.
fn caches(architecture: &str, keys: &str, tensors: &str) -> Vec<LayerCache> {
    let file = loaded(&written(architecture, keys, tensors)).unwrap();
    assert_eq!(file.uncounted, None, "{architecture}");
    file.model.layers.iter().map(|layer| layer.cache()).collect()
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
        assert_eq!(tensors(listed), tensors(Request { weights, ..named }), "{preset}");
    }
}

fn tensors(workload: Request) -> Vec<(String, Vec<u64>, Dtype)> {
    let workload = Request { pass: Pass::Decode, seq: 1024, ..workload };
    workload.validate().unwrap();
    workload.graph().tensors.into_iter().map(|tensor| (tensor.name, tensor.shape, tensor.dtype)).collect()
}

/// llama.cpp quantised and ran each of these small models.
#[test]
fn so_it_does_for_each_of_the_newer_families() {
    let configs = Vec::from_iter(
        fixture("../../llama-cpp/small").read_dir().unwrap().flatten().map(|entry| entry.path()),
    );
    let configs = Vec::from_iter(configs.iter().filter(|path| path.extension().unwrap() == "json"));
    assert_eq!(configs.len(), 12);
    for config in configs {
        let [named, listed] = [config, &config.with_extension("gguf")]
            .map(|path| Request::named(path.to_str().unwrap()).unwrap());
        let [named, listed] = [Request { weights: Some(Format::Q4KM), ..named }, listed].map(tensors);
        assert_eq!(named.iter().zip(&listed).find(|(named, listed)| named != listed), None, "{config:?}");
        assert_eq!(named.len(), listed.len(), "{config:?}");
    }
}

#[test]
fn a_large_header_of_a_newer_family_gives_the_model_of_its_config() {
    let folder = fixture("../../llama-cpp");
    for name in ["deepseek-v2-lite", "gemma-4-31b", "qwen3.5-9b", "qwen3.6-35b-a3b"] {
        let text = std::fs::read_to_string(folder.join(format!("configs/{name}.json"))).unwrap();
        // The headers have these values, and the configs leave them out.
        let text = text.replacen('{', r#"{"rms_norm_eps": 1e-5, "rope_theta": 10000,"#, 1);
        let listed = Request::named(folder.join(format!("headers/{name}.gguf")).to_str().unwrap()).unwrap();
        assert_eq!(
            listed.own_model().layers,
            parse_config(name, text.as_bytes()).unwrap().model.layers,
            "{name}"
        );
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
        (patched("token_embd.weight", 20, &[34]), "tq1_0"),
    ] {
        let error = read(&header).unwrap_err();
        assert!(error.contains(named), "{error}");
    }
}

#[test]
fn the_parts_of_a_split_model_are_read_together() {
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

#[test]
fn an_architecture_or_a_key_says_which_layers_have_the_window() {
    const WINDOW: &str = "attention.sliding_window=128";
    for (architecture, keys, windows) in [
        ("llama4", "", [8192, 8192, 8192, 0]),
        ("llama4", "attention.sliding_window=0", [0; 4]),
        ("afmoe", WINDOW, [128, 128, 128, 0]),
        ("olmo3", WINDOW, [128, 128, 128, 0]),
        ("laguna", WINDOW, [0, 128, 128, 128]),
        ("gptoss", WINDOW, [128, 0, 128, 0]),
        ("new", "attention.sliding_window=128 attention.sliding_window_pattern=0,1,1,0", [0, 128, 128, 0]),
        ("new", "attention.sliding_window=65536", [0; 4]),
    ] {
        let cache =
            |window| LayerCache::Tokens { heads: 2, lens: [16; 2], window: (window > 0).then_some(window) };
        let keys = format!("attention.key_length=16 {keys}");
        assert_eq!(caches(architecture, &keys, ATTENTION), windows.map(cache), "{architecture} {keys}");
    }
}

#[test]
fn a_recurrent_state_has_the_size_that_llama_cpp_gives_it() {
    for (keys, tensors, values) in [
        ("ssm.inner_size=128 ssm.state_size=16", "blk.*.ssm_conv1d:4x160:0", 3 * 160 + 128 * 16),
        ("shortconv.l_cache=3", "blk.*.shortconv.conv:3x64:0", 2 * 64),
        ("wkv.head_size=16", "blk.*.time_mix_key:64x64:1", 2 * 64 + 16 * 64),
        ("kda.head_dim=8 ssm.conv_kernel=4", "blk.*.ssm_conv1d_q:4x1x32:0", 3 * 3 * 32 + 8 * 32),
    ] {
        assert_eq!(caches("new", keys, tensors), [LayerCache::State { values }; 4], "{keys}");
    }
}

#[test]
fn what_changes_the_size_and_is_not_counted_is_named() {
    const MAMBA: &str = "blk.0.ssm_conv1d:4x160:0";
    for (architecture, keys, tensors, phrase) in [
        ("llama", "", "blk.1.ffn_up:64x64:99", "has tensors of ggml's type 99"),
        ("new", "", "output:64x100:139", "has tensors of ggml's type 139"),
        ("bert", "attention.causal=0", "", "is an encoder"),
        ("t5", "", "enc.blk.0.attn_k:64x64:1 dec.blk.0.attn_k:64x64:1", "is an encoder-decoder"),
        ("new", "attention.sliding_window=128", "", "has a window and does not say in which layers"),
        ("new", "attention.indexer.key_length=128", "", "has the key new.attention.indexer.key_length"),
        ("new", "", MAMBA, "has a kind of recurrent state whose size it does not state"),
        (
            "new",
            "ssm.inner_size=128 ssm.state_size=16",
            MAMBA,
            "has attention and a recurrent state in one layer",
        ),
        ("new", "attention.head_count_kv=0", "", "has attention and does not state its heads"),
        ("new", "block_count=5", "", "has layers of a kind that is not known"),
    ] {
        let file = loaded(&written(architecture, keys, &format!("{ATTENTION} {tensors}"))).unwrap();
        assert_eq!((file.uncounted.as_deref(), file.notes.len()), (Some(phrase), 0));
    }
}

#[test]
fn the_latest_types_have_sizes_and_are_hashed_by_their_numbers() {
    for (number, name, bytes) in [(41, "q1_0", 900.0), (42, "q2_0", 1800.0), (43, "f8_e4m3", 6400.0)] {
        let bytes_of_file = written("llama", "", &format!("output:64x100:{number}"));
        let file = loaded(&bytes_of_file).unwrap();
        assert_eq!(
            (file.stored.unwrap().name(), file.listed.unwrap()[1].listed_bytes),
            (name.into(), Some(bytes))
        );
        let hashed = super::header::read(&bytes_of_file[..]).unwrap().hashed_storage().name();
        assert_eq!(hashed, if number == 41 { name.into() } else { format!("ggml's type {number}") });
    }
}

#[test]
fn a_file_that_goes_with_a_model_is_called_what_it_is() {
    for (architecture, keys, kind) in [
        ("llama", "general.type=adapter", "is an adapter"),
        ("clip", "", "is a projector"),
        ("", "general.type=imatrix", "matrix"),
    ] {
        assert!(read(&written(architecture, keys, "")).unwrap_err().contains(kind), "{kind}");
    }
}

#[test]
fn a_tower_in_a_file_of_ollamas_is_left_out_of_all_but_the_hash() {
    let [text, whole] = ["", "v.blk.*.attn_k:512x256:1 mm.proj:512x1024:1"]
        .map(|tower| loaded(&written("gemma3", "", &format!("{ATTENTION} {tower}"))).unwrap());
    assert_eq!((&whole.listed, whole.listed_params), (&text.listed, text.listed_params));
    assert!(
        whole.notes.concat().contains("text half") && whole.notes.concat().contains("its 2.00 MiB"),
        "{:?}",
        whole.notes
    );
    assert_ne!(whole.hash, text.hash);
}

#[test]
fn ollamas_lengths_for_latent_attention_are_translated() {
    let keys = "attention.kv_lora_rank=512 attention.key_length=256 attention.value_length=256 \
        attention.key_length_mla=576 attention.value_length_mla=512";
    assert_eq!(caches("glm4moelite", keys, ""), [LayerCache::Latent { len: 576 }; 4]);
}

#[test]
fn a_tag_chooses_the_file_that_llama_cpp_would() {
    let names = [
        "Q8_0/m-Q8_0-00002-of-00002.gguf",
        "Q8_0/m-Q8_0-00001-of-00002.gguf",
        "mmproj-Q4_K_M.gguf",
        "m-BF16.gguf",
        "m-UD-Q2_K_XL.gguf",
        "m.f16.gguf",
        "m-q4_k_m.gguf",
    ];
    for (quant, at) in
        [("q8_0", 1), ("Q4_K_M", 6), ("F16", 5), ("BF16", 3), ("Q2_K_XL", 4), ("UD-Q2_K_XL", 4)]
    {
        assert_eq!(choose(&names, Some(quant)), Some(names[at]), "{quant}");
    }
    assert_eq!(choose(&names, Some("Q2_K")), None);
    assert_eq!(
        [0..7, 0..6, 2..6].map(|some| choose(&names[some], None)),
        [6, 1, 3].map(|at| Some(names[at]))
    );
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
