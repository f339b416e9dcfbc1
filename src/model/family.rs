//! The families of models/families.json.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Map, Value};

static FAMILIES: LazyLock<BTreeMap<String, Family>> = LazyLock::new(|| {
    let written: BTreeMap<String, Family> =
        serde_json::from_str(include_str!("../../models/families.json")).expect("the families are valid");
    written.keys().map(|name| (name.clone(), Family::completed(name, &written))).collect()
});

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Family {
    /// The family that this one inherits from, if that is not `_base`. The other fields give only the differences.
    like: Option<String>,
    /// Other values of `model_type` that mean this family, such as those of multimodal models.
    aliases: Vec<String>,
    /// llama.cpp's names for the architecture.
    gguf: Vec<String>,
    /// Maps each field of `Settings` to its keys in a config, separated by spaces, and to the default for a
    /// config that has none of them.
    pub reads: BTreeMap<String, (String, Value)>,
    /// Fields of `Settings` that no config changes.
    pub fixed: Map<String, Value>,
    /// Config keys for which only one value is modelled, with that value.
    pub requires: Map<String, Value>,
    /// Fields of `reads` that set the design, and for which a config must give a positive number.
    pub needs: Vec<String>,
    /// Maps each of our modules to its name in a checkpoint, or to several names separated by spaces. `{}`
    /// stands for the layer number, and `{e}` for an expert's. Modules that share a name are parts of one fused matrix.
    pub tensors: BTreeMap<String, String>,
    /// Whether a checkpoint stores a layer's matrices as `[in, out]`, as we do.
    pub stores_inputs_first: bool,
    /// Whether a fused matrix has all of its parts for each head in turn, instead of all of q first.
    pub fuses_by_head: bool,
    /// Whether a checkpoint stacks the experts' matrices as gpt-oss does: `[experts, in, out]`, with the columns of the gate and
    /// of `up` in turn.
    pub stacks_experts: bool,
    /// Whether the config's last position already allows for its RoPE scaling.
    pub counts_scaled_positions: bool,
    /// Whether the description has only what sets the sizes, so that the benchmark must not run it.
    pub is_only_counted: bool,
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
    /// RoPE is computed in f32, and its result is cast back.
    pub rotates_in_f32: bool,
    /// The experts' shares stay in f32.
    pub routes_in_f32: bool,
    /// Fused attention means FlashAttention, which needs no mask for a window.
    pub lacks_sdpa: bool,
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
        FAMILIES.get(model_type).filter(|_| !model_type.starts_with('_'))
    }

    pub fn base() -> &'static Self {
        &FAMILIES["_base"]
    }

    /// The rules that guess at a decoder of any other family.
    pub fn unfamiliar() -> &'static Self {
        &FAMILIES["_unfamiliar"]
    }

    /// The name of the family for one of llama.cpp's architectures. Llama shares one with Mixtral, and DeepSeek V2 with V3,
    /// whose router has a sigmoid and a bias.
    pub fn of_gguf(architecture: &str, has_experts: bool, has_router_bias: bool) -> Option<&'static str> {
        let named = FAMILIES.iter().filter(|(_, family)| family.gguf.iter().any(|own| own == architecture));
        let likeness = |family: &Self| {
            [
                family.reads.contains_key("experts") == has_experts,
                family.fixed.contains_key("sigmoid_routing") == has_router_bias,
            ]
        };
        Some(named.max_by_key(|(_, family)| likeness(family))?.0)
    }

    /// The name of the family that `model_type` stands for.
    pub fn unaliased(model_type: &str) -> &str {
        let aliased =
            FAMILIES.iter().find(|(_, family)| family.aliases.iter().any(|alias| alias == model_type));
        aliased.map_or(model_type, |(name, _)| name)
    }

    /// Whether checkpoints hold the two modules in one matrix.
    pub fn fuses(&self, one: &str, other: &str) -> bool {
        self.tensors.get(one).is_some_and(|name| self.tensors.get(other) == Some(name))
    }

    /// Whether the family always has layers without a window between those with one.
    pub fn has_full_layers(&self) -> bool {
        self.fixed.contains_key("full_every")
    }

    /// The families that the benchmark runs.
    pub fn names() -> String {
        let known =
            FAMILIES.iter().filter(|(name, family)| !family.is_only_counted && !name.starts_with('_'));
        Vec::from_iter(known.map(|(name, _)| name.as_str())).join(", ")
    }

    /// The family of this name, with the keys and names that it inherits.
    fn completed(name: &str, written: &BTreeMap<String, Self>) -> Self {
        let own = &written[name];
        let Some(like) = own.like.as_deref().or((name != "_base").then_some("_base")) else {
            return own.clone();
        };
        let Self {
            mut reads, mut fixed, mut requires, mut needs, mut tensors, pytorch, is_only_counted, ..
        } = Self::completed(like, written);
        reads.extend(own.reads.clone());
        reads.retain(|field, _| !own.fixed.contains_key(field));
        fixed.extend(own.fixed.clone());
        requires.extend(own.requires.clone());
        needs.extend(own.needs.clone());
        tensors.extend(own.tensors.clone());
        let is_only_counted = is_only_counted || own.is_only_counted;
        Self {
            reads,
            fixed,
            requires,
            needs,
            tensors,
            is_only_counted,
            pytorch: own.pytorch.or(pytorch),
            ..own.clone()
        }
    }
}
