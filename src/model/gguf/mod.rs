//! A model from the header of a GGUF file: its sizes, and the type of each matrix.

mod header;
mod inventory;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

pub use header::MAGIC;
use header::{Header, MAX_TENSORS, TensorInfo, Value};
use inventory::Keys;
use serde_json::json;

use super::{Model, Storage, config};
use crate::Error;
use crate::tensor::Dtype;
use crate::text::abridged;

/// llama.cpp's name for each architecture, and transformers'.
const ARCHITECTURES: [(&str, &str); 11] = [
    ("gemma", "gemma"),
    ("gemma2", "gemma2"),
    ("gemma3", "gemma3_text"),
    ("gpt-oss", "gpt_oss"),
    ("gpt2", "gpt2"),
    ("gptneox", "gpt_neox"),
    ("llama", "llama"),
    ("phi3", "phi3"),
    ("qwen2", "qwen2"),
    ("qwen3", "qwen3"),
    ("qwen3moe", "qwen3_moe"),
];
/// Keys of the header, less their architecture, and the keys of a config that mean the same. The first five are
/// required.
const KEYS: [(&str, &str); 12] = [
    ("block_count", "num_hidden_layers"),
    ("context_length", "max_position_embeddings"),
    ("embedding_length", "hidden_size"),
    ("feed_forward_length", "intermediate_size"),
    ("attention.head_count", "num_attention_heads"),
    ("attention.head_count_kv", "num_key_value_heads"),
    ("attention.key_length", "head_dim"),
    ("attention.sliding_window", "sliding_window"),
    ("expert_count", "num_local_experts"),
    ("expert_used_count", "num_experts_per_tok"),
    ("expert_feed_forward_length", "moe_intermediate_size"),
    ("rope.freq_base", "rope_theta"),
];
/// llama.cpp's name for a matrix, and the modules that it holds. Some families keep the gate in `ffn_up`.
const MODULES: [(&str, &[&str]); 12] = [
    ("token_embd", &["tokens"]),
    ("position_embd", &["positions"]),
    ("output", &["head"]),
    ("attn_qkv", &["q", "k", "v"]),
    ("attn_q", &["q"]),
    ("attn_k", &["k"]),
    ("attn_v", &["v"]),
    ("attn_output", &["out"]),
    ("ffn_gate_inp", &["router"]),
    ("ffn_up", &["up", "gate"]),
    ("ffn_gate", &["gate"]),
    ("ffn_down", &["down"]),
];
/// The names of ggml's types, and of llama.cpp's mixes, in the order of their numbers.
const TYPES: &str = "f32 f16 q4_0 q4_1 - - q5_0 q5_1 q8_0 q8_1 q2_k q3_k q4_k q5_k q6_k q8_k iq2_xxs iq2_xs iq3_xxs \
    iq1_s iq4_nl iq3_s iq2_s iq4_xs i8 i16 i32 i64 f64 iq1_m bf16 - - - tq1_0 tq2_0 - - - mxfp4";
const MIXES: &str = "f32 f16 q4_0 q4_1 - - - q8_0 q5_0 q5_1 q2_k q3_k_s q3_k_m q3_k_l q4_k_s q4_k_m q5_k_s q5_k_m q6_k \
    iq2_xxs iq2_xs q2_k_s iq3_xs iq3_xxs iq1_s iq4_nl iq3_s iq3_m iq2_s iq2_m iq4_xs iq1_m bf16 - - - tq1_0 tq2_0 mxfp4_moe";

/// `file` is open at `path`. `name` is what the model is called in results.
pub fn load(name: &str, path: &Path, file: impl Read) -> Result<Model, Error> {
    let mut header = header::read(file).map_err(|cause| damaged(path, cause))?;
    if header.number("split.count") > Some(1.0) {
        header = joined(path, header)?;
    }
    let Some(Value::Text(architecture)) = header.values.get("general.architecture") else {
        return Err(damaged(path, "names no architecture"));
    };
    let keys = Keys { header: &header, architecture };
    let listed = keys.inventory().map(Into::into);
    let model = match header.config(path, architecture) {
        Ok(config) => config::interpret(name, &config)?,
        Err(error) => {
            let is_other = listed.is_some() && ARCHITECTURES.iter().all(|(known, _)| known != architecture);
            let Some(model) = keys.other_decoder(name).filter(|_| is_other) else { return Err(error) };
            Model { refusal: Some(error.to_string()), ..model }
        }
    };
    let is_parameter = |tensor: &&TensorInfo| !tensor.name.starts_with("rope_");
    let size = |tensor: &TensorInfo| tensor.shape.iter().fold(1, |size, &length| length.saturating_mul(size));
    let listed_params =
        Some(header.tensors.iter().filter(is_parameter).map(size).fold(0, u64::saturating_add));
    Ok(Model { stored: Some(header.storage()), listed_params, listed, ..model })
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    Error::input(
        format_args!("{} {cause}", path.display()),
        "download it again, or give the model's config.json",
    )
}

/// Reads all parts of a model that is split over files such as `name-00001-of-00003.gguf`.
fn joined(path: &Path, given: Header) -> Result<Header, Error> {
    let [number, count] = ["split.no", "split.count"].map(|key| given.number(key).unwrap_or(0.0) as u16);
    let ending = |number: u16| format!("-{:05}-of-{count:05}.gguf", u32::from(number) + 1);
    let incomplete = |cause: &dyn Display| {
        let cause = format!("{} is one of {count} parts of a model, and {cause}", path.display());
        Error::input(cause, "keep all parts in one folder, under the names that they came with")
    };
    let stem = path.to_str().and_then(|path| path.strip_suffix(&ending(number)));
    let stem =
        stem.ok_or_else(|| incomplete(&format_args!("its name does not end in {}", ending(number))))?;
    let read = |number| {
        let part = format!("{stem}{}", ending(number));
        let file = File::open(&part)
            .map_err(|error| incomplete(&format_args!("{part} cannot be opened: {error}")))?;
        header::read(BufReader::new(file)).map_err(|cause| damaged(Path::new(&part), cause))
    };
    (1..count).try_fold(read(0)?, |mut whole, number| {
        whole.tensors.extend(read(number)?.tensors);
        let is_bounded = whole.tensors.len() as u64 <= MAX_TENSORS;
        if is_bounded {
            Ok(whole)
        } else {
            Err(damaged(path, format_args!("has over {MAX_TENSORS} tensors")))
        }
    })
}

fn name_in(names: &'static str, number: u64) -> Option<&'static str> {
    names.split(' ').nth(number as usize).filter(|&name| name != "-")
}

impl Header {
    fn number(&self, key: &str) -> Option<f64> {
        if let Some(&Value::Number(number)) = self.values.get(key) { Some(number) } else { None }
    }

    fn tensor(&self, name: &str) -> Option<&TensorInfo> {
        self.tensors.iter().find(|tensor| tensor.name == name)
    }

    /// The config that transformers would have for this model.
    fn config(&self, path: &Path, architecture: &str) -> Result<serde_json::Value, Error> {
        let unmodelled = |what: String| {
            let known = ARCHITECTURES.map(|(name, _)| name).join(", ");
            let cause = format!("{} has {what}, which is not modelled", path.display());
            Error::input(cause, format_args!("give a GGUF file of one of these architectures: {known}"))
        };
        let known = ARCHITECTURES.iter().find(|&&(name, _)| name == architecture);
        let &(_, model_type) =
            known.ok_or_else(|| unmodelled(format!("the architecture {}", abridged(architecture))))?;
        let vocab = self.tensor("token_embd.weight").and_then(|table| table.shape.get(1));
        let mut config = json!({
            "model_type": model_type,
            "vocab_size": vocab.ok_or_else(|| damaged(path, "has no table of embeddings"))?,
            "tie_word_embeddings": self.tensor("output.weight").is_none(),
            "attention_bias": self.tensor("blk.0.attn_output.bias").is_some(),
            "norm_topk_prob": true,
        });
        for (position, (key, in_config)) in KEYS.into_iter().enumerate() {
            let key = format!("{architecture}.{key}");
            config[in_config] = match self.values.get(&key) {
                Some(&Value::Number(number)) if number != 0.0 => json!(number),
                Some(Value::Numbers(_) | Value::Skipped) => {
                    return Err(unmodelled(format!("a list for {key}")));
                }
                _ if position < 5 => {
                    return Err(damaged(path, format_args!("has no positive number for {key}")));
                }
                _ => json!(null),
            };
        }
        if model_type == "llama" && config["num_local_experts"].is_number() {
            config["model_type"] = json!("mixtral");
        }
        Ok(config)
    }

    fn storage(&self) -> Storage {
        let mut types: BTreeMap<_, BTreeMap<u64, Dtype>> = BTreeMap::new();
        let matrices = self.tensors.iter().filter_map(|tensor| {
            let name = tensor.name.strip_suffix(".weight")?;
            let (layer, name) =
                name.strip_prefix("blk.").map_or(Some(("0", name)), |name| name.split_once('.'))?;
            let name = name.split('.').next()?.trim_end_matches("_exps");
            Some((
                MODULES.iter().position(|&(known, _)| known == name)?,
                layer.parse().ok()?,
                tensor.ggml_type,
            ))
        });
        // In the order of `MODULES`, a gate of its own replaces the one in `ffn_up`.
        let mut matrices: Vec<(usize, u64, u64)> = matrices.collect();
        matrices.sort_unstable();
        for (matrix, layer, ggml_type) in matrices {
            let name = name_in(TYPES, ggml_type).map_or(format!("ggml's type {ggml_type}"), String::from);
            let Some(dtype) =
                Dtype::all().chain(Dtype::BLOCK_FORMATS).find(|dtype| dtype.to_string() == name)
            else {
                return Storage::Unmodelled(name);
            };
            for &module in MODULES[matrix].1 {
                types.entry(module).or_default().insert(layer, dtype);
            }
        }
        let mix = self.number("general.file_type").and_then(|number| name_in(MIXES, number as u64));
        let types = types.into_iter().map(|(module, layers)| (module.into(), layers.into_values().collect()));
        Storage::Listed { name: mix.unwrap_or("gguf").into(), types: types.collect() }
    }
}
