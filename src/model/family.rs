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
    /// The family that this one inherits from. The other fields give only the differences.
    like: Option<String>,
    /// Maps each field of `Model` to its keys in a config, separated by spaces, and to the default for a
    /// config that has none of them.
    pub reads: BTreeMap<String, (String, Value)>,
    /// Fields of `Model` that no config changes.
    pub fixed: Map<String, Value>,
    /// Config keys for which only one value is modelled, with that value.
    pub requires: Map<String, Value>,
    /// Maps each of our modules to its name in a checkpoint, or to several names separated by spaces. `{}`
    /// stands for the layer number. Modules that share a name are parts of one fused matrix.
    pub tensors: BTreeMap<String, String>,
    /// Whether a checkpoint stores a layer's matrices as `[in, out]`, as we do.
    pub stores_inputs_first: bool,
    /// Whether a fused matrix has q, k and v for each head in turn, instead of all of q first.
    pub fuses_by_head: bool,
    pub pytorch: Option<TorchBehaviour>,
}

/// The details of transformers' code for a family that affect its memory use.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TorchBehaviour {
    pub softmax: SoftmaxPrecision,
    pub no_dropout_after_attention: bool,
    /// Each `keeps_` field says that a Python variable keeps that tensor alive until the layer ends.
    pub keeps_attention_output: bool,
    pub keeps_normed_input: bool,
    pub keeps_activation: bool,
    /// The FFN is written inline in the layer's function, so no caller keeps its input alive.
    pub frees_ffn_input: bool,
    /// RoPE is applied to a slice of each head, and the parts are then joined again.
    pub rotates_a_slice: bool,
    /// Each sequence gets its own copy of the position embeddings.
    pub positions_by_sequence: bool,
    pub weights_norm_in_f32: bool,
    pub cannot_checkpoint: bool,
}

/// The dtype in which eager attention computes and returns its softmax.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SoftmaxPrecision {
    #[default]
    Plain,
    /// The result is cast to the dtype of the values.
    AsValues,
    /// The softmax runs in f32, and its result is cast to the dtype of the queries.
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
