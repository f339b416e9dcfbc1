//! Says in a plain sentence what a workload is.

use serde::Serialize;

use super::{Sheet, headers, words};
use crate::base::units::{format_bytes, format_count};
use crate::results::Shape;
use crate::workload::{Attention, DEFAULT_CHUNK, Optimizer, Pass};

/// A test that `run --list` prints.
#[derive(Default, Serialize)]
pub struct ListedTest {
    pub test: String,
    #[serde(flatten)]
    pub shape: Shape,
    pub speed_at: Option<u64>,
}

/// `only_name` spells a test's name for `--only`.
pub fn listed(tests: &[ListedTest], only_name: fn(&str) -> String) -> Sheet {
    let row = |ListedTest { test, shape, speed_at }: &ListedTest| {
        let at = speed_at.map(|size| words::size_with_unit(shape.axis, size));
        vec![only_name(test), shape.axis_flag().into(), at.unwrap_or_default()]
    };
    Sheet {
        header: headers(&["test", "grows", "timed at"]),
        figures: vec![2],
        rows: tests.iter().map(row).collect(),
        captions: tests.iter().map(|test| about(&test.shape)).collect(),
        ..Sheet::default()
    }
}

/// Describes the work that a test does, with the settings that it holds fixed.
pub fn about(shape: &Shape) -> String {
    let subject = match shape.workload.as_str() {
        _ if shape.family.is_some() => "the model",
        "memory" => {
            let size = shape.bytes.map(|bytes| format!("{} of ", format_bytes(bytes)));
            return format!(
                "Fills {}memory, and reads every byte back. Its speed is not the card's bandwidth.",
                size.unwrap_or_default()
            );
        }
        "gelu" => "an activation",
        "ffn" => "a feed-forward block",
        "attention" if shape.attention == Some(Attention::Naive) => {
            "attention that keeps a full score matrix"
        }
        "attention" if shape.attention == Some(Attention::Latent) => "latent attention",
        "attention" if shape.attention == Some(Attention::Delta) => "a gated DeltaNet",
        "attention" => "FlashAttention-style attention",
        _ if shape.attention == Some(Attention::Latent) => "a transformer with latent attention",
        _ if shape.attention == Some(Attention::Delta) => "a transformer with gated DeltaNet",
        _ => "a transformer",
    };
    let (verb, link) = match shape.pass {
        Pass::Train => ("Trains", "on"),
        Pass::Decode if shape.family.is_some() => ("Generates text with", "for"),
        Pass::Decode => ("Decodes with", "for"),
        Pass::Prefill if shape.batch.is_some_and(|batch| batch > 1) => ("Reads a prompt with", "for one of"),
        Pass::Prefill => ("Reads a prompt with", "for"),
        Pass::Infer => ("Runs", "on"),
    };
    let optimizer = match shape.optimizer {
        Some(Optimizer::Adamw) => " with AdamW",
        Some(Optimizer::Sgd) => " with SGD",
        None => "",
    };
    let input = match (shape.batch, shape.seq.map(format_count)) {
        (None, Some(seq)) => format!("{seq}-token sequences"),
        (None, None) => "sequences".into(),
        (Some(batch), None) => words::counted(batch, "sequence"),
        (Some(batch), Some(seq)) => {
            let tokens = if seq == "1" { "token" } else { "tokens" };
            format!("{} of {seq} {tokens}", words::counted(batch, "sequence"))
        }
    };
    let dimensions = dimensions(shape).join(", ");
    let dimensions = if dimensions.is_empty() { dimensions } else { format!(" ({dimensions})") };
    format!("{verb} {subject}{dimensions}{optimizer} {link} {input}.")
}

/// Lists a model's depth and width, and any other dimension that its name does not imply.
fn dimensions(shape: &Shape) -> Vec<String> {
    let preset = shape.family.as_ref().and_then(|_| shape.own_settings());
    let own = |length: fn(&Shape) -> Option<u64>| {
        length(shape).filter(|&own| preset.as_ref().is_none_or(|preset| length(preset) != Some(own)))
    };
    let named =
        |name: &str, length: Option<u64>| length.map(|length| format!("{name} {}", format_count(length)));
    let counted = |length: Option<u64>, unit: &str| length.map(|length| words::counted(length, unit));
    let parts = [
        counted(shape.layers, "layer"),
        named("width", shape.hidden),
        named(if shape.hidden.is_some() { "inner" } else { "width" }, own(|shape| shape.ffn)),
        counted(own(|shape| shape.heads), "head"),
        counted(own(|shape| shape.kv_heads).filter(|_| shape.kv_heads != shape.heads), "KV head"),
        counted(own(|shape| shape.experts), "expert"),
        own(|shape| shape.active_experts).map(|count| format!("{count} active")),
        named("window", shape.window),
        named("chunk", shape.chunk.filter(|&chunk| chunk != DEFAULT_CHUNK)),
    ];
    parts.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::{Axis, Pass, Workload};

    #[test]
    fn a_model_that_was_changed_says_so() {
        let said = |workload: Workload| about(&Shape::new(&workload.request(), Some(Axis::Batch)).split().0);
        let bert = Workload { pass: Pass::Train, seq: 128, ..Workload::named("bert-base").unwrap() };
        assert_eq!(
            said(bert.clone()),
            "Trains the model (12 layers, width 768) with AdamW on 128-token sequences."
        );
        assert!(said(Workload { layers: 1, ffn: 100, ..bert }).contains("(1 layer, width 768, inner 100)"));
    }
}
