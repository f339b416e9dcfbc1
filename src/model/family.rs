//! The families of models/families.json.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Map, Value};

static FAMILIES: LazyLock<BTreeMap<String, Family>> = LazyLock::new(|| {
    let written: BTreeMap<String, Family> =
        serde_json::from_str(include_str!("../../models/families.json")).expect("the families are valid");
    let complete =
        |family: &Family| family.like.as_ref().map_or(family.clone(), |like| family.over(&written[like]));
    written.iter().map(|(name, family)| (name.clone(), complete(family))).collect()
});

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Family {
    /// The family that this one differs from only as the rest says.
    like: Option<String>,
    /// For each field of `Model`: the config's keys for it, with spaces between, and its value without them.
    pub reads: BTreeMap<String, (String, Value)>,
    /// Fields of `Model` that no config changes.
    pub fixed: Map<String, Value>,
    /// Config keys that are modelled at only one value.
    pub requires: Map<String, Value>,
    /// The name in a checkpoint of each of our modules, or its names with spaces between. `{}` is the
    /// layer. Modules with one name are parts of one fused matrix.
    pub tensors: BTreeMap<String, String>,
    /// A layer's matrices are stored as `[in, out]`, as ours are.
    pub stores_inputs_first: bool,
    /// A fused matrix has q, k and v for each head in turn, and not all of q first.
    pub fuses_by_head: bool,
    pub pytorch: Option<TorchBehaviour>,
}

/// What transformers' code for a family does, where memory shows it.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TorchBehaviour {
    pub softmax: SoftmaxPrecision,
    pub no_dropout_after_attention: bool,
    /// A variable holds each of these until the layer ends.
    pub keeps_attention_output: bool,
    pub keeps_normed_input: bool,
    pub keeps_activation: bool,
    /// The FFN is part of the layer's own function, so no caller holds its input.
    pub frees_ffn_input: bool,
    /// Each head is split for RoPE, and joined again.
    pub rotates_a_slice: bool,
    /// Each sequence gets its own copy of the position embeddings.
    pub positions_by_sequence: bool,
    pub weights_norm_in_f32: bool,
    pub cannot_checkpoint: bool,
}

/// What eager attention's softmax gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SoftmaxPrecision {
    #[default]
    Plain,
    /// Its result is cast to the type of the values.
    AsValues,
    /// It runs in f32, and is cast to the type of the queries.
    InF32,
}

impl Family {
    pub fn named(model_type: &str) -> Option<&'static Self> {
        FAMILIES.get(model_type)
    }

    pub fn names() -> String {
        FAMILIES.keys().cloned().collect::<Vec<_>>().join(", ")
    }

    fn over(&self, base: &Self) -> Self {
        let mut family = base.clone();
        family.reads.extend(self.reads.clone());
        family.reads.retain(|field, _| !self.fixed.contains_key(field));
        family.fixed.extend(self.fixed.clone());
        family.requires.extend(self.requires.clone());
        family.tensors.extend(self.tensors.clone());
        family.pytorch = self.pytorch.or(base.pytorch);
        family
    }
}
