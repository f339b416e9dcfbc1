//! The words of models/families.json, and the `Model` that they describe. Only the two readers use them.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::config::MAX_COUNT;
use super::layer::{DeltaNet, Latent, Mamba, Rope};
use super::{
    Classifier, Dense, Embedding, Experts, Family, Ffn, Head, Layer, Mixer, Model, NormKind, Norms, Pooling,
    Positions, SelfAttention, TorchSettings,
};
use crate::base::text::fingerprint;
use crate::compute::ops::Function;
use crate::compute::ops::route::Router;

static BASE: LazyLock<Settings> =
    LazyLock::new(|| serde_json::from_value(Family::base().fixed.clone().into()).expect("the base is valid"));

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PositionKind {
    #[default]
    Learned,
    Sinusoidal,
    Rotary,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecurrentKind {
    #[default]
    DeltaNet,
    Mamba,
    Convolution,
}

/// Most fields become the field of `Model` that has a like name. Result rows hold a hash of these, so they keep their names.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub family: String,
    pub hidden: u64,
    pub layers: u64,
    pub heads: u64,
    /// These three default to `heads`, to `hidden` divided by `heads`, and to four times `hidden`.
    pub kv_heads: Option<u64>,
    pub head_dim: Option<u64>,
    ffn: Option<u64>,
    activation: Option<Function>,
    pub gated: bool,
    clamps_gate: bool,
    qkv_bias: bool,
    out_bias: bool,
    ffn_bias: bool,

    pub experts: Option<u64>,
    active_experts: u64,
    /// The width of an expert, if it is not `ffn`.
    expert_ffn: Option<u64>,
    normalises_routing: bool,
    router_bias: bool,
    sigmoid_routing: bool,
    expert_groups: u64,
    kept_expert_groups: u64,
    routing_scale: Option<f32>,
    expert_norms: bool,
    /// This many of the first layers have no experts.
    pub dense_layers: u64,
    /// If this is over 1, only the last of each so many layers has experts.
    expert_every: u64,
    expert_latent: Option<u64>,
    /// The shared FFN is given by its width, or by the number of experts that it equals.
    shared_ffn: u64,
    shared_experts: u64,

    query_scalar: Option<f32>,
    score_cap: Option<f32>,
    sinks: bool,
    qk_norm: bool,
    projection_norm: bool,
    value_norm: bool,
    /// Attention and the shared FFN have gates on their outputs.
    output_gates: bool,
    pub window: Option<u64>,
    pub uses_window: bool,
    /// Which layers have the window. If the list is empty, the next three fields decide.
    pub windowed_layers: Vec<bool>,
    /// This many of the first layers have no window.
    full_layers: u64,
    /// In each run of this many layers, one has no window. That is the last, unless `first_is_full` is set.
    full_every: Option<u64>,
    first_is_full: bool,
    /// The layers without a window may have heads of their own.
    global_head: Option<u64>,
    global_kv_heads: Option<u64>,
    global_keys_are_values: bool,
    /// This many of the last layers read the caches of earlier ones.
    layers_sharing_caches: u64,
    doubles_sharing_ffns: bool,

    kv_rank: Option<u64>,
    q_rank: Option<u64>,
    plain_head: u64,
    rotary_head: u64,
    value_head: u64,
    index_heads: u64,
    index_head: u64,

    /// If each layer has only one part, Nemotron's letter for it: `M` for Mamba, `*` for attention, `E` for experts and `-`
    /// for a dense FFN.
    pub layer_parts: String,
    recurrent_kind: RecurrentKind,
    /// Which layers are recurrent, if they have taps. If the list is empty, all are but the last of each `attention_every`.
    pub recurrent_layers: Vec<bool>,
    attention_every: u64,
    taps: u64,
    state_key_heads: u64,
    state_key_head: u64,
    state_value_heads: u64,
    state_value_head: u64,

    rms_norm: bool,
    pub eps: f32,
    norm_weight_offset: f32,
    norm_bias: bool,
    pre_norm: bool,
    branch_norms: bool,
    output_norms: bool,
    scales_layers: bool,
    parallel: bool,
    no_first_norm: bool,
    no_final_norm: bool,
    embedding_norm: bool,

    pub vocab: u64,
    token_types: u64,
    embedding_width: Option<u64>,
    layer_embedding_width: u64,
    scales_embeddings: bool,
    pub position_kind: PositionKind,
    pub positions: u64,
    position_offset: u64,
    /// Rows of the position table that `positions` does not count.
    extra_positions: u64,
    frozen_positions: bool,
    /// Which layers rotate. If the list is empty, all do but the last of each `no_rope_every`.
    rotary_layers: Vec<bool>,
    no_rope_every: u64,
    rotary_share: f64,
    /// The length that is rotated, if the config gives that and not the share.
    rotary_len: Option<u64>,
    /// The share of the pairs that turn in the layers with heads of their own.
    global_turning: Option<f64>,
    rotary_base: f32,
    /// The base in layers with a window, if they have their own.
    local_rotary_base: Option<f32>,
    pub scales_rotary: bool,
    /// How many positions the scaling is meant for.
    pub scaled_positions: u64,

    attention_dropout: f32,
    residual_dropout: f32,
    embedding_dropout: f32,
    composed_activation: bool,
    pub caches: bool,

    /// An encoder has the activation of its pooler here.
    pub classifier: Option<Function>,
    pooling: Pooling,
    pooler_bias: bool,
    pooler_norm: bool,
    pub labels: u64,
    pub tied: bool,
    head_bias: bool,
    logit_cap: Option<f32>,
}

/// One layer of what has no config: a block.
pub fn block() -> Model {
    BASE.model(Family::base(), None)
}

fn cycled(list: &[bool], number: u64) -> Option<bool> {
    list.get((number as usize).checked_rem(list.len())?).copied()
}

impl Settings {
    /// These stand for a model that they cannot describe.
    pub fn placeholder(family: &str) -> Self {
        Self { family: family.into(), positions: MAX_COUNT, ..BASE.clone() }
    }

    /// Drops each setting that only repeats what the others imply. Two ways to write one model then have one hash, and a head
    /// that fills the width goes on doing so when a flag changes that.
    pub fn without_repetition(self) -> Self {
        let by_rule = Self { windowed_layers: Vec::new(), full_layers: 0, ..self.clone() };
        let [own, usual] =
            [&self, &by_rule].map(|of| Vec::from_iter((0..self.layers).map(|at| of.is_windowed(at))));
        let has_own_windows = self.window.is_some() && self.uses_window && own != usual;
        Self {
            windowed_layers: if has_own_windows { own } else { Vec::new() },
            kv_heads: self.kv_heads.filter(|&kv_heads| kv_heads != self.heads),
            head_dim: self.head_dim.filter(|&head_dim| head_dim * self.heads != self.hidden),
            embedding_width: self.embedding_width.filter(|&width| width != self.hidden),
            scaled_positions: if self.scaled_positions > self.positions { self.scaled_positions } else { 0 },
            ..by_rule
        }
    }

    /// Hashes `more`, and the settings that differ from the base. So a new setting changes no existing hash.
    pub fn hash(&self, more: &[(&str, Value)]) -> String {
        let (own, base) = (json!(self), json!(*BASE));
        let changed = own.as_object().into_iter().flatten().filter(|&(name, value)| base[name] != *value);
        let all = changed
            .map(|(name, value)| (&name[..], value))
            .chain(more.iter().map(|(name, value)| (*name, value)));
        let mut settings: Vec<_> = all.map(|(name, value)| format!("{name}={value};")).collect();
        settings.sort();
        // The letter keeps a spreadsheet from reading the digits as a number.
        format!("c{:08x}", fingerprint(settings) as u32)
    }

    pub fn torch(&self) -> TorchSettings {
        TorchSettings {
            attention_dropout: self.attention_dropout,
            residual_dropout: self.residual_dropout,
            embedding_dropout: self.embedding_dropout,
            composes_activation: self.composed_activation,
            caches: self.caches,
            rope_tables: 1 + u64::from(self.local_rotary_base.is_some()),
        }
    }

    pub fn model(&self, family: &Family, unknown_part: Option<String>) -> Model {
        let (rows, first) = (self.positions + self.extra_positions, self.position_offset);
        let classifier = |activation| {
            let (has_bias, is_normed) = (self.pooler_bias, self.pooler_norm);
            Head::Classifier(Classifier {
                pooling: self.pooling,
                activation,
                has_bias,
                is_normed,
                labels: self.labels,
            })
        };
        let vocabulary =
            Head::Vocabulary { is_tied: self.tied, has_bias: self.head_bias, cap: self.logit_cap };
        let layer = |number| Layer {
            mixer: self.mixer(number, family),
            ffn: self.ffn(number),
            norms: self.norms(number),
            is_scaled: self.scales_layers,
        };
        Model {
            hidden: self.hidden,
            embedding: Embedding {
                vocab: self.vocab,
                width: self.embedding_width,
                is_scaled: self.scales_embeddings,
                is_normed: self.embedding_norm,
                positions: match self.position_kind {
                    PositionKind::Learned => {
                        Positions::Learned { rows, first, is_frozen: self.frozen_positions }
                    }
                    PositionKind::Sinusoidal => Positions::Sinusoidal,
                    PositionKind::Rotary => Positions::Rotary,
                },
                token_types: self.token_types,
                layer_width: self.layer_embedding_width,
            },
            layers: (0..self.layers).map(layer).collect(),
            norm: NormKind {
                is_rms: self.rms_norm,
                has_bias: self.norm_bias && !self.rms_norm,
                eps: self.eps,
                weight_offset: self.norm_weight_offset,
            },
            has_final_norm: self.pre_norm && !self.no_final_norm,
            head: self.classifier.map_or(vocabulary, classifier),
            last_position: rows.saturating_sub(first).max(self.scaled_positions),
            fixes_head_len: self.head_dim.or(self.global_head).is_some(),
            unknown_part,
        }
    }

    fn is_windowed(&self, number: u64) -> bool {
        let is_full = |every| (number + u64::from(!self.first_is_full)).is_multiple_of(every);
        cycled(&self.windowed_layers, number)
            .unwrap_or(number >= self.full_layers && !self.full_every.is_some_and(is_full))
    }

    fn shares_cache(&self, number: u64) -> bool {
        number + self.layers_sharing_caches >= self.layers
    }

    fn norms(&self, number: u64) -> Norms {
        match () {
            () if !self.pre_norm => Norms::After,
            () if self.branch_norms => Norms::Around,
            () if self.output_norms => Norms::OnOutputs,
            () if self.parallel => Norms::Parallel,
            () if self.no_first_norm && number == 0 => Norms::BeforeFfnOnly,
            () => Norms::Before,
        }
    }

    fn only_part(&self, number: u64) -> Option<u8> {
        self.layer_parts.as_bytes().get(number as usize).copied()
    }

    fn recurrent(&self) -> Mixer {
        let Self {
            taps,
            state_key_heads: key_heads,
            state_key_head: key_len,
            state_value_heads: value_heads,
            state_value_head: value_len,
            ..
        } = *self;
        match self.recurrent_kind {
            RecurrentKind::DeltaNet => {
                Mixer::DeltaNet(DeltaNet { taps, key_heads, key_len, value_heads, value_len })
            }
            RecurrentKind::Mamba => Mixer::Mamba(Mamba {
                taps,
                groups: key_heads,
                state_len: key_len,
                heads: value_heads,
                head_len: value_len,
            }),
            RecurrentKind::Convolution => Mixer::Convolution { taps, channels: self.hidden },
        }
    }

    fn mixer(&self, number: u64, family: &Family) -> Mixer {
        let is_recurrent = (self.only_part(number).map(|part| part == b'M'))
            .or(cycled(&self.recurrent_layers, number))
            .unwrap_or(!(number + 1).is_multiple_of(self.attention_every));
        match self.kv_rank {
            _ if is_recurrent && self.taps > 0 => self.recurrent(),
            _ if matches!(self.only_part(number), Some(b'E' | b'-')) => Mixer::Other { state_values: 0 },
            Some(kv_rank) => Mixer::Latent(Latent {
                heads: self.heads,
                kv_rank,
                q_rank: self.q_rank,
                plain_len: self.plain_head,
                rotary_len: self.rotary_head,
                value_len: self.value_head,
                rotary_base: self.rotary_base,
                index_heads: self.index_heads,
                index_len: self.index_head,
            }),
            None => Mixer::Attention(self.attention(number, family)),
        }
    }

    fn attention(&self, number: u64, family: &Family) -> SelfAttention {
        let is_windowed = self.is_windowed(number);
        let window = self.window.filter(|_| self.uses_window && is_windowed);
        let global_head = self.global_head.filter(|_| window.is_none());
        let len = global_head.or(self.head_dim).unwrap_or(self.hidden / self.heads);
        let keys_are_values = global_head.is_some() && self.global_keys_are_values;
        let rotates =
            cycled(&self.rotary_layers, number).unwrap_or(!(number + 1).is_multiple_of(self.no_rope_every));
        let base = self.local_rotary_base.filter(|_| is_windowed).unwrap_or(self.rotary_base);
        let share =
            self.rotary_len.map_or(self.rotary_share, |rotated| (rotated as f64 / len as f64).min(1.0));
        SelfAttention {
            heads: self.heads,
            kv_heads: self
                .global_kv_heads
                .filter(|_| keys_are_values)
                .or(self.kv_heads)
                .unwrap_or(self.heads),
            key_len: len,
            value_len: len,
            is_causal: self.classifier.is_none(),
            window,
            rope: (self.position_kind == PositionKind::Rotary && rotates).then_some(Rope {
                share,
                turning: global_head.and(self.global_turning).unwrap_or(1.0),
                base,
            }),
            query_scalar: self.query_scalar,
            cap: self.score_cap,
            has_sinks: self.sinks,
            has_qkv_bias: self.qkv_bias,
            has_out_bias: self.out_bias,
            fuses_qkv: family.fuses("q", "k"),
            norms_keys: self.qk_norm,
            norms_projections: self.projection_norm,
            norms_values: self.value_norm,
            is_gated: self.output_gates,
            keys_are_values,
            shares_cache: self.shares_cache(number),
        }
    }

    fn ffn(&self, number: u64) -> Ffn {
        let of_width = |width| Dense {
            width,
            activation: self.activation.unwrap_or(Function::Gelu),
            is_gated: self.gated,
            clamps_gate: self.clamps_gate,
            has_bias: self.ffn_bias,
        };
        let (width, part) = (self.ffn.unwrap_or(4 * self.hidden), self.only_part(number));
        if matches!(part, Some(b'M' | b'*')) {
            return Ffn::Dense(of_width(0));
        }
        let is_its_turn = (number + 1).is_multiple_of(self.expert_every.max(1)) && part != Some(b'-');
        let Some(count) = self.experts.filter(|_| number >= self.dense_layers && is_its_turn) else {
            return Ffn::Dense(of_width(
                width << u32::from(self.doubles_sharing_ffns && self.shares_cache(number)),
            ));
        };
        let each = of_width(self.expert_ffn.unwrap_or(width));
        let shared_width = self.shared_ffn.max(self.shared_experts * each.width);
        Ffn::Experts(Experts {
            count,
            active: self.active_experts,
            each,
            router: Router {
                is_sigmoid: self.sigmoid_routing,
                normalises: self.normalises_routing,
                groups: self.expert_groups.max(1),
                kept_groups: self.kept_expert_groups.max(1),
                scale: self.routing_scale.unwrap_or(1.0),
            },
            has_own_norms: self.expert_norms,
            has_router_bias: self.router_bias,
            shared: (shared_width > 0).then(|| of_width(shared_width)),
            gates_shared: self.output_gates,
            latent_width: self.expert_latent,
        })
    }
}
