//! A test's name as an editor would write it, such as "Llama 3.1 8B, Q4_K_M: decoding".

use std::sync::LazyLock;

use regex::Regex;

use super::Shape;
use crate::base::text::regex;
use crate::base::units::{format_bytes, format_count};
use crate::model::{Format, is_built_in};
use crate::workload::{Activation, Attention, Optimizer, Pass};

/// The parts of presets' names that their makers spell with other capitals than a first one, or with a hyphen.
const SPELLINGS: [(&str, &str); 14] = [
    ("bert", "BERT"),
    ("ctrl", "CTRL"),
    ("deepseek", "DeepSeek"),
    ("distilbert", "DistilBERT"),
    ("glm", "GLM"),
    ("gpt2", "GPT-2"),
    ("minimax", "MiniMax"),
    ("modernbert", "ModernBERT"),
    ("opt", "OPT"),
    ("roberta", "RoBERTa"),
    ("smollm2", "SmolLM2"),
    ("smollm3", "SmolLM3"),
    ("vl", "VL"),
    ("xl", "XL"),
];
/// A number of weights, such as `8b`, `a3b` or `8x7b`.
static SIZE: LazyLock<Regex> = LazyLock::new(|| regex("^[ae]?[0-9.x]+[bm]$"));

impl Pass {
    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Infer => "inference",
            Self::Train => "training",
            Self::Prefill => "prefill",
            Self::Decode => "decoding",
        }
    }
}

impl Shape {
    /// What runs, in which types, and what it does at which lengths.
    pub fn long_title(&self) -> String {
        if self.is_memory_check() {
            let size = self.bytes.map(|bytes| format!(" of {}", format_bytes(bytes)));
            return format!("Memory check{}", size.unwrap_or_default());
        }
        let said = |applies: bool, text: &str| applies.then(|| text.to_string());
        let is_block = self.family.is_none();
        let cache = self.kv_dtype.filter(|&dtype| dtype != Format::F16);
        let what = [
            Some(self.subject()),
            Some(self.types()),
            cache.map(|dtype| format!("{} cache", type_name(&dtype.to_string()))),
        ];
        let (mut doing, mut lengths) = (self.pass.noun().to_string(), Vec::new());
        for (flag, value) in self.own_lengths() {
            let value = value.unwrap_or_default();
            let value = value.parse().map_or(value, format_count);
            match (flag, value.as_str()) {
                ("batch", "1") => {}
                ("seq", "1") => doing += " at 1 token",
                ("seq", _) => doing += &format!(" at {value} tokens"),
                ("hidden", _) => lengths.push(format!("width {value}")),
                ("ffn", _) => lengths.push(format!("inner width {value}")),
                ("grow", _) => lengths.push(format!("by {value}")),
                ("kv-heads", _) => lengths.push(format!("{value} KV heads")),
                ("batch" | "window" | "chunk", _) => lengths.push(format!("{flag} {value}")),
                _ => lengths.push(format!("{value} {}", flag.replace('-', " "))),
            }
        }
        let attention =
            self.attention.filter(|&kind| self.workload != "attention" && kind != Attention::Fused);
        let how = [
            Some(doing),
            attention.map(|kind| format!("{kind} attention")),
            self.activation.filter(|&kind| is_block && kind != Activation::Gelu).map(|kind| kind.to_string()),
            said(self.is_made_causal(), "causal"),
            said(self.optimizer == Some(Optimizer::Sgd), "SGD"),
            said(self.checkpoint == Some(true), "checkpointed"),
        ];
        let how = Vec::from_iter(how.into_iter().flatten().chain(lengths));
        format!("{}: {}", Vec::from_iter(what.into_iter().flatten()).join(", "), how.join(", "))
    }

    /// The type of the weights and, unless it is the default, that of the activations.
    pub fn types(&self) -> String {
        let dtype = self.dtype.to_string();
        match self.weights.as_deref().filter(|&weights| weights != dtype) {
            Some(weights) if self.dtype.is_16_bit() => format!("{} with {dtype}", type_name(weights)),
            Some(weights) => type_name(weights),
            None => dtype,
        }
    }

    fn subject(&self) -> String {
        match (self.workload.as_str(), self.attention) {
            (own, _) if self.config_hash.is_some() || !is_built_in(own) => own.into(),
            ("gelu", _) if self.activation == Some(Activation::Gelu) => "GELU".into(),
            ("gelu", _) => "Activation".into(),
            ("ffn", _) => "Feed-forward block".into(),
            ("attention", Some(Attention::Delta)) => "Gated DeltaNet".into(),
            ("attention", Some(kind)) => capitalised(&format!("{kind} attention")),
            ("layer", _) => "Transformer layer".into(),
            (preset, _) => match preset.strip_prefix("gpt-oss-") {
                Some(size) => format!("gpt-oss {}", size.to_uppercase()),
                None => Vec::from_iter(preset.split('-').map(spelled)).join(" "),
            },
        }
    }
}

fn spelled(word: &str) -> String {
    match SPELLINGS.iter().find(|(plain, _)| *plain == word) {
        Some((_, own)) => own.to_string(),
        None if SIZE.is_match(word) => word.to_uppercase().replace('X', "x"),
        None if word.starts_with("v0") => word.into(),
        None => capitalised(word),
    }
}

fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// llama.cpp writes its formats in capitals.
fn type_name(name: &str) -> String {
    if ["f32", "f16", "bf16"].contains(&name) { name.into() } else { name.to_uppercase() }
}

#[cfg(test)]
mod tests {
    use crate::survey::suite::{Selection, Test};

    #[test]
    fn every_test_of_the_standard_suite_has_a_title_of_its_own() {
        let (tests, _) = Selection::default().tests().unwrap();
        let titles = Vec::from_iter(tests.iter().map(Test::shape).map(|shape| shape.long_title()));
        for title in [
            "Memory check",
            "Llama 3.1 8B, Q4_K_M: decoding",
            "Llama 3.1 8B, Q4_K_M: decoding at 8,192 tokens, by batch",
            "GPT-2 Medium, f32: training at 1,024 tokens, naive attention",
            "Fused attention, f16: inference at 4,096 tokens, batch 2, width 4,096, 32 heads",
        ] {
            assert!(titles.contains(&title.into()), "{title}: {titles:#?}");
        }
        assert_eq!(std::collections::BTreeSet::from_iter(&titles).len(), titles.len());
    }
}
