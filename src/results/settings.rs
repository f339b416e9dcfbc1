//! A shape in words and in flags: the name of its test, and the command that measures it again.

use std::time::Duration;

use clap::ValueEnum;

use super::{Conditions, Row, Shape};
use crate::base::text::portable_word;
use crate::base::units::exact_size;
use crate::compute::plan::PlanLimits;
use crate::compute::tensor::Dtype;
use crate::model::{Format, is_built_in};
use crate::workload::{Activation, Attention, Axis, Block, DEFAULT_CHUNK, Optimizer, Pass, Request};

/// How many rounds a speed gets unless `--rounds` says otherwise. Five is the least for which an interval needs no
/// assumption about the noise.
pub const DEFAULT_ROUNDS: u32 = 5;
pub const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(300);
pub const DEFAULT_STEP_LIMIT: Duration = Duration::from_secs(2);

/// A flag, and its value unless it is a switch.
type Flag = (&'static str, Option<String>);

fn switch(flag: &'static str, is_on: bool) -> Option<Flag> {
    is_on.then_some((flag, None))
}

fn given(flag: &'static str, value: Option<impl ToString>) -> Option<Flag> {
    value.map(|value| (flag, Some(value.to_string())))
}

fn unless<T: PartialEq + ToString>(flag: &'static str, value: Option<T>, usual: Option<T>) -> Option<Flag> {
    given(flag, value.filter(|value| Some(value) != usual.as_ref()))
}

impl Shape {
    /// Names the workload, with the kinds of setting in which it differs from the default.
    pub fn title(&self) -> String {
        // A model's mask and activation are part of the model, so they are named only for a block.
        let (is_block, is_attention) = (self.family.is_none(), self.workload == "attention");
        let said = |applies: bool, text: &str| applies.then(|| text.to_string());
        let words = [
            self.attention
                .filter(|&attention| is_attention || attention != Attention::Fused)
                .map(|a| a.to_string()),
            said(self.is_made_causal(), "causal"),
            Some(self.workload.clone()),
            self.activation
                .filter(|&activation| is_block && activation != Activation::Gelu)
                .map(|a| format!("({})", a)),
            said(self.dtype != Dtype::F32, &self.dtype.to_string()),
            self.weights.clone().filter(|weights| {
                *weights != self.dtype.to_string() && !self.workload.to_lowercase().ends_with(weights)
            }),
            self.kv_dtype.filter(|&dtype| dtype != Format::F16).map(|dtype| format!("kv-{}", dtype)),
            said(self.pass != Pass::Infer, &self.pass.to_string()),
            said(self.optimizer == Some(Optimizer::Sgd), "sgd"),
            said(self.checkpoint == Some(true), "checkpoint"),
        ];
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    /// The title with every length that is not the workload's own. A bench always has its batch and its sequence, so
    /// it is never taken for a search.
    pub fn test_name(&self) -> String {
        let lengths = self.own_lengths().into_iter();
        self.title()
            + &String::from_iter(
                lengths.map(|(flag, value)| format!(" {flag}={}", value.unwrap_or_default())),
            )
    }

    /// Whether this is a block that is causal only because it was asked to be.
    pub(super) fn is_made_causal(&self) -> bool {
        self.family.is_none()
            && self.causal == Some(true)
            && self.kv_dtype.is_none()
            && !self.attention.is_some_and(Attention::is_a_mixer)
    }

    /// The lengths that the workload's name does not imply, and the axis if that is not the usual one.
    pub(super) fn own_lengths(&self) -> Vec<Flag> {
        let mut lengths = self.lengths_unlike(self.own_settings().as_ref().unwrap_or(self));
        lengths.extend(unless("grow", self.axis, Some(self.usual_axis())));
        lengths
    }

    fn usual_axis(&self) -> Axis {
        Axis::usual(Block::from_str(&self.workload, false).unwrap_or(Block::Model), self.kv_dtype.is_some())
    }

    /// The shape that the workload's name gives by itself. It is unknown for a model that is not built in.
    pub fn own_settings(&self) -> Option<Self> {
        let named = is_built_in(&self.workload).then(|| Request::named(&self.workload).ok())??;
        Some(Self::new(&Request { pass: self.pass, ..named }, None))
    }

    /// The lengths that differ from the defaults, of which those that belong to a model are taken from `own`.
    fn lengths_unlike(&self, own: &Self) -> Vec<Flag> {
        let usual = Request::new(Block::Layer);
        let unless_bench = |length| self.axis.and(Some(length));
        let kv_heads =
            if own.family.is_some() { own.kv_heads.filter(|&kv| Some(kv) != own.heads) } else { None };
        let lengths = [
            ("batch", self.batch, unless_bench(usual.batch)),
            ("seq", self.seq, unless_bench(usual.seq)),
            ("hidden", self.hidden, own.hidden),
            ("ffn", self.ffn, own.ffn),
            ("heads", self.heads, own.heads),
            ("kv-heads", self.kv_heads, kv_heads.or(self.heads)),
            ("layers", self.layers, own.layers),
            ("experts", self.experts, own.experts),
            ("active-experts", self.active_experts, own.active_experts),
            ("window", self.window, None),
            ("chunk", self.chunk, Some(DEFAULT_CHUNK)),
        ];
        let flags = lengths.into_iter().filter_map(|(flag, length, usual)| unless(flag, length, usual));
        flags.chain(given("bytes", self.bytes.map(exact_size))).collect()
    }

    /// The flags that give this shape.
    fn flags(&self) -> Vec<Flag> {
        let own = self.own_settings().unwrap_or_default();
        let kinds = [
            unless("pass", Some(self.pass), Some(Pass::Infer)),
            unless("dtype", Some(self.dtype), Some(Dtype::F32)),
            given(
                "weights",
                self.weights.as_deref().and_then(Format::named).filter(|kind| kind.dtype().is_some()),
            ),
            unless("kv-dtype", self.kv_dtype, Some(Format::F16)),
            unless("optimizer", self.optimizer, Some(Optimizer::Adamw)),
            unless("attention", self.attention, Some(Attention::Fused)),
            unless("activation", self.activation, own.activation),
            switch("causal", self.causal == Some(true) && own.causal != Some(true)),
            switch("checkpoint", self.checkpoint == Some(true)),
        ];
        kinds.into_iter().flatten().chain(self.lengths_unlike(&own)).collect()
    }
}

/// The command that measures again the test whose first row is `first`, with its speed at the size `reference`. Rows
/// hold no paths, so a model from a file is looked for in the current folder.
pub fn reproduce(first: &Row, reference: Option<u64>) -> String {
    let Row { shape, conditions, .. } = first;
    let size = |size| if shape.axis == Some(Axis::Bytes) { exact_size(size) } else { size.to_string() };
    let Conditions { named_kernels, tuned, max_memory_bytes, planned_rounds, .. } = conditions;
    let usual_shard_bytes =
        PlanLimits::largest_shard_bytes(first.limits.max_binding_bytes, first.limits.max_buffer_bytes);
    let shard_bytes = Some(conditions.shard_bytes).filter(|&bytes| bytes < usual_shard_bytes);
    let limit =
        |flag, seconds, usual: Duration| shape.axis.and(unless(flag, seconds, Some(usual.as_secs_f64())));
    let measuring = [
        given("grow", shape.axis),
        shape.axis.and_then(|axis| given(axis.flag(), reference.map(size))),
        unless("adapter", Some(first.device.adapter_index), Some(0)),
        given("kernel", named_kernels.as_ref()),
        given("max-memory", max_memory_bytes.map(exact_size)),
        given("shard-size", shard_bytes.map(exact_size)),
        unless("rounds", *planned_rounds, Some(DEFAULT_ROUNDS)),
        limit("time-limit", conditions.time_limit_s, DEFAULT_TIME_LIMIT),
        limit("step-limit", conditions.step_limit_s, DEFAULT_STEP_LIMIT),
        given("label", first.label.as_ref()),
        switch("no-tune", !tuned && named_kernels.is_none()),
    ];
    let flags = shape.flags().into_iter().chain(measuring.into_iter().flatten());

    let workload = match shape.config_hash.is_some() || shape.workload.starts_with('-') {
        true => format!("./{}", shape.workload.trim_end_matches(" (file)")),
        false => shape.workload.clone(),
    };
    let typed = |(flag, value): Flag| match value {
        Some(value) if value.starts_with('-') => format!(" --{flag}={}", portable_word(&value)),
        Some(value) => format!(" --{flag} {}", portable_word(&value)),
        None => format!(" --{flag}"),
    };
    let command = if shape.axis.is_some() { "ceiling" } else { "bench" };
    format!("vramceil {command} {}{}", portable_word(&workload), flags.map(typed).collect::<String>())
}
