//! The tensors that a GGUF header lists, and their types.

use std::collections::BTreeMap;

use super::header::{Header, TensorInfo};
use crate::compute::tensor::Dtype;
use crate::model::config::MAX_FILE_LAYERS;
use crate::model::weights::kind_of;
use crate::model::{Storage, Weight};

/// ggml's types: the number, the name, and the values and the bytes in a block. One has kernels if a `Dtype` has its name.
#[rustfmt::skip]
const TYPES: [(u64, &str, u64, u64); 36] = [
    (0, "f32", 1, 4), (1, "f16", 1, 2), (2, "q4_0", 32, 18), (3, "q4_1", 32, 20),
    (6, "q5_0", 32, 22), (7, "q5_1", 32, 24), (8, "q8_0", 32, 34), (9, "q8_1", 32, 40),
    (10, "q2_k", 256, 84), (11, "q3_k", 256, 110), (12, "q4_k", 256, 144), (13, "q5_k", 256, 176),
    (14, "q6_k", 256, 210), (15, "q8_k", 256, 292), (16, "iq2_xxs", 256, 66), (17, "iq2_xs", 256, 74),
    (18, "iq3_xxs", 256, 98), (19, "iq1_s", 256, 50), (20, "iq4_nl", 32, 18), (21, "iq3_s", 256, 110),
    (22, "iq2_s", 256, 82), (23, "iq4_xs", 256, 136), (24, "i8", 1, 1), (25, "i16", 1, 2),
    (26, "i32", 1, 4), (27, "i64", 1, 8), (28, "f64", 1, 8), (29, "iq1_m", 256, 56),
    (30, "bf16", 1, 2), (34, "tq1_0", 256, 54), (35, "tq2_0", 256, 66), (39, "mxfp4", 32, 17),
    (40, "nvfp4", 64, 36), (41, "q1_0", 128, 18), (42, "q2_0", 64, 18), (43, "f8_e4m3", 1, 1),
];
/// The hash in a stored row has the number of any later type, and not its name.
const LAST_HASHED_BY_NAME: u64 = 41;
/// The names of llama.cpp's mixes, in the order of their numbers.
const MIXES: &str = "f32 f16 q4_0 q4_1 - - - q8_0 q5_0 q5_1 q2_k q3_k_s q3_k_m q3_k_l q4_k_s q4_k_m q5_k_s q5_k_m q6_k \
    iq2_xxs iq2_xs q2_k_s iq3_xs iq3_xxs iq1_s iq4_nl iq3_s iq3_m iq2_s iq2_m iq4_xs iq1_m bf16 - - - tq1_0 tq2_0 mxfp4_moe";
/// llama.cpp's name for a matrix, and the modules that it holds. Some families keep the gate in `ffn_up`.
const MODULES: [(&str, &[&str]); 27] = [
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
    ("ffn_gate_up", &["gate", "up"]),
    ("attn_q_a", &["q_down"]),
    ("attn_q_b", &["q_up"]),
    ("attn_kv_a_mqa", &["latent"]),
    ("attn_k_b", &["k_up"]),
    ("attn_v_b", &["v_up"]),
    ("ssm_in", &["qkv", "z"]),
    ("attn_gate", &["z"]),
    ("ssm_ba", &["strength+step"]),
    ("ssm_beta", &["strength+step"]),
    ("ssm_out", &["delta_out"]),
    ("per_layer_token_embd", &["layer_tokens"]),
    ("per_layer_model_proj", &["layer_project"]),
    ("inp_gate", &["layer_gate"]),
    ("proj", &["layer_out"]),
];

/// The values and the bytes in a block of the type of this name.
pub fn block_of(name: &str) -> Option<(u64, u64)> {
    TYPES.iter().find(|row| row.1 == name).map(|&(.., len, bytes)| (len, bytes))
}

impl TensorInfo {
    pub fn count(&self) -> u64 {
        self.shape.iter().fold(1, |count, &length| length.saturating_mul(count))
    }

    /// Its layer, and its name there without the ending.
    pub fn place(&self) -> (Option<u64>, &str) {
        let in_layer = self.name.strip_prefix("blk.").and_then(|name| name.split_once('.'));
        let name = in_layer.map_or(&self.name[..], |(_, name)| name);
        (in_layer.and_then(|(layer, _)| layer.parse().ok()), name.split('.').next().unwrap_or(name))
    }

    /// Its row of `MODULES`, if it is a matrix that has one.
    fn row(&self) -> Option<usize> {
        let name = self.place().1.trim_end_matches("_exps").trim_end_matches("_shexp");
        MODULES.iter().position(|&(known, _)| known == name && self.is_matrix())
    }

    fn is_matrix(&self) -> bool {
        self.name.ends_with(".weight") && self.shape.len() > 1 && !self.name.contains("conv1d")
    }

    fn type_row(&self) -> Option<(u64, &'static str, u64, u64)> {
        TYPES.into_iter().find(|&(number, ..)| number == self.ggml_type)
    }

    /// Returns `None` if the size of its type is not known.
    pub fn bytes(&self) -> Option<f64> {
        let (.., block_len, block_bytes) = self.type_row()?;
        Some(self.count() as f64 / block_len as f64 * block_bytes as f64)
    }

    /// A type of unknown size takes no bytes here, and leaves the model uncounted.
    pub fn weight(&self) -> Weight {
        let (layer, name) = self.place();
        Weight {
            layer,
            module: self
                .row()
                .and_then(|row| MODULES[row].1.last())
                .map_or("other", |module| kind_of(module)),
            shape: if self.is_matrix() {
                self.shape.iter().rev().copied().collect()
            } else {
                vec![self.count()]
            },
            is_of_experts: name.ends_with("_exps"),
            listed_bytes: self.bytes().or(Some(0.0)),
        }
    }
}

impl Header {
    pub fn params(&self) -> u64 {
        let parameters = self.tensors.iter().filter(|tensor| !tensor.name.starts_with("rope_"));
        parameters.map(TensorInfo::count).fold(0, u64::saturating_add)
    }

    pub fn storage(&self) -> Storage {
        self.storage_naming(u64::MAX)
    }

    pub fn hashed_storage(&self) -> Storage {
        self.storage_naming(LAST_HASHED_BY_NAME)
    }

    /// Whether a matrix is of an FFN beside the experts of its layer. Gemma 4 names that like a dense one.
    fn is_shared(&self, tensor: &TensorInfo) -> bool {
        let (Some(layer), name) = tensor.place() else { return false };
        let has_experts = || self.tensor(&format!("blk.{layer}.ffn_down_exps.weight")).is_some();
        name.ends_with("_shexp") || (["ffn_gate", "ffn_up", "ffn_down"].contains(&name) && has_experts())
    }

    /// Calls the types up to `last_named` by their names.
    fn storage_naming(&self, last_named: u64) -> Storage {
        let mut matrices =
            Vec::from_iter(self.tensors.iter().filter_map(|tensor| Some((tensor.row()?, tensor))));
        // In the order of `MODULES`, a gate of its own replaces the one in `ffn_up`.
        matrices.sort_by_key(|&(row, tensor)| (row, tensor.place().0));
        let mut types: BTreeMap<_, BTreeMap<_, Dtype>> = BTreeMap::new();
        for (row, tensor) in matrices {
            let name = tensor
                .type_row()
                .filter(|_| tensor.ggml_type <= last_named)
                .map_or(format!("ggml's type {}", tensor.ggml_type), |(_, name, ..)| name.into());
            let Some(dtype) = Dtype::named(&name) else { return Storage::Unmodelled(name) };
            let prefix = if self.is_shared(tensor) { "shared_" } else { "" };
            for module in MODULES[row].1 {
                types.entry(format!("{prefix}{module}")).or_default().insert(tensor.place().0, dtype);
            }
        }
        let mix = self.number("general.file_type").and_then(|number| MIXES.split(' ').nth(number as usize));
        let types = types.into_iter().map(|(module, layers)| (module, for_every_layer(&layers)));
        Storage::Listed {
            name: mix.filter(|&name| name != "-").unwrap_or("gguf").into(),
            types: types.collect(),
        }
    }
}

/// A layer that lacks the module gets the type that the next one has.
fn for_every_layer(types: &BTreeMap<Option<u64>, Dtype>) -> Vec<Dtype> {
    let mut all = Vec::new();
    for (layer, &dtype) in types {
        all.resize(layer.unwrap_or(0).min(MAX_FILE_LAYERS) as usize + 1, dtype);
    }
    all
}
