//! What `fit` and `explain` print.

use super::{Sheet, headers};
use crate::explain::{Explanation, Framework};
use crate::fit::{Advice, BatchLimit, Fit, Runtime, Verdict};
use crate::graph::ROLE_NAMES;
use crate::status::word;
use crate::units::{format_bytes, format_count};

const BAR_CELLS: f64 = 40.0;

pub fn fit(fit: &Fit) -> Vec<Sheet> {
    [Some(verdict(fit)), advice(fit), table(fit)].into_iter().flatten().collect()
}

fn verdict(fit: &Fit) -> Sheet {
    let needed = fit.budget.needed_bytes(&fit.estimate);
    let said = match fit.verdict {
        Verdict::Fits => "Fits",
        Verdict::Tight => "Tight: the tensors fit, but perhaps not the overhead",
        Verdict::DoesNotFit => "Does not fit",
    };
    let runtime = match fit.runtime {
        Runtime::Pytorch => "PyTorch, estimated",
        Runtime::Wgpu => "wgpu, as vramceil plans it",
    };
    let row = |(name, bytes): (&str, u64)| {
        vec![name.into(), format_bytes(bytes), bar(bytes as f64 / needed.max(fit.capacity_bytes) as f64)]
    };
    let roles = ROLE_NAMES.into_iter().zip(fit.estimate.by_role).filter(|&(_, bytes)| bytes > needed / 2000);
    let totals = [("overhead", fit.overhead_bytes), ("needed", needed), ("available", fit.capacity_bytes)];
    let count = |size, limit: &Option<String>| match limit {
        Some(limit) => format!("at least {}. At one more, {limit}", format_count(size)),
        None if size == 0 => "none".into(),
        None => format_count(size),
    };
    let longest = match fit.max_seq == fit.setup.max_seq() && fit.setup.workload.model.is_some() {
        true => format!("{}, the model's limit", format_count(fit.max_seq)),
        false => count(fit.max_seq, &fit.seq_limit),
    };
    let mut notes = vec![
        format!("The tensors peak at {}, {}.", format_bytes(fit.peak_bytes), fit.peak_moment),
        format!("The overhead is the runtime's margin, {}; --overhead sets it.", fit.budget.overhead),
        format!(
            "Largest batch at {} tokens: {}.",
            format_count(fit.seq),
            count(fit.max_batch, &fit.batch_limit)
        ),
        format!("Longest sequence at batch {}: {longest}.", format_count(fit.batch)),
    ];
    notes.extend(
        fit.budget
            .source
            .as_ref()
            .map(|source| format!("{} is available, {source}.", format_bytes(fit.capacity_bytes))),
    );
    notes.extend(fit.least_bytes.map(|least| {
        format!(
            "No setting makes it fit. It needs {} as it is, and {} with every change.",
            format_bytes(needed),
            format_bytes(least)
        )
    }));
    Sheet {
        title: format!("{said}. {} in {runtime}: {}.", fit.workload, fit.setup.settings().join(", ")),
        header: headers(&["memory", "size", ""]),
        figures: vec![1],
        by_card: false,
        rows: roles.chain(totals).map(row).collect(),
        notes,
    }
}

fn bar(share: f64) -> String {
    let eighths = (8.0 * BAR_CELLS * share).round() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

fn advice(fit: &Fit) -> Option<Sheet> {
    let is_pytorch = fit.runtime == Runtime::Pytorch;
    let row = |advice: &Advice| {
        let steps = advice.accumulation_steps.map(|steps| format!("{steps} steps make up the batch"));
        let means = if is_pytorch { advice.settings.join(", ") } else { steps.unwrap_or_default() };
        vec![advice.flags.clone(), format_bytes(advice.peak_bytes), means]
    };
    let has = |part: &str| {
        fit.advice.iter().flat_map(|advice| &advice.settings).any(|setting| setting.contains(part))
    };
    let notes = [
        (has("accumulation"), "The smaller batch leaves room for the gradients that accumulation keeps."),
        (has("bf16") || has("bfloat16"), "On a card without bf16, use fp16: it takes the same memory."),
    ];
    (!fit.advice.is_empty()).then(|| Sheet {
        title: "Each of these fits, gentlest first:".into(),
        header: headers(&["change", "tensors", if is_pytorch { "in transformers" } else { "" }]),
        figures: vec![1],
        by_card: false,
        rows: fit.advice.iter().map(row).collect(),
        notes: notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.into()).collect(),
    })
}

fn table(fit: &Fit) -> Option<Sheet> {
    // The table ends at the first length at which nothing fits, because no longer one fits either.
    let shown = fit.table.iter().take(fit.table.iter().rposition(|limit| limit.max_batch > 0)? + 2);
    let row = |limit: &BatchLimit| {
        let mark = if limit.batch_limit.is_some() { "≥ " } else { "" };
        vec![format_count(limit.seq), format!("{mark}{}", format_count(limit.max_batch))]
    };
    let mut notes = vec!["A batch is padded to its longest text, so go by that length.".into()];
    let own_limit = fit.table.iter().find_map(|limit| limit.batch_limit.as_ref());
    notes.extend(own_limit.map(|limit| format!("≥ More may fit. At one more, {limit}.")));
    Some(Sheet {
        title: "With the other settings as they are:".into(),
        header: headers(&["seq", "largest batch"]),
        figures: vec![0, 1],
        by_card: false,
        rows: shown.map(row).collect(),
        notes,
    })
}

pub fn explanation(explanation: &Explanation) -> Vec<Sheet> {
    let framework = match explanation.framework {
        Framework::Pytorch => Some("PyTorch"),
        Framework::Tensorflow => Some("TensorFlow"),
        Framework::Jax => Some("JAX"),
        Framework::Onnxruntime => Some("ONNX Runtime"),
        Framework::Ggml => Some("llama.cpp (ggml)"),
        Framework::Wgpu => Some("wgpu"),
        Framework::Unknown => None,
    };
    let dtype = explanation.dtype.as_deref().unwrap_or_default();
    let facts = [
        ("framework", framework.map(String::from)),
        ("memory", explanation.memory.map(|memory| word(&memory))),
        ("requested", explanation.requested_bytes.map(format_bytes)),
        ("capacity", explanation.capacity_bytes.map(format_bytes)),
        ("buffer limit", explanation.buffer_limit_bytes.map(format_bytes)),
        ("shape", explanation.shape.as_ref().map(|shape| format!("{shape:?} {dtype}"))),
        ("tensor", explanation.tensor.as_ref().map(|tensor| format!("probably {tensor}"))),
    ];
    let rows: Vec<_> =
        facts.into_iter().filter_map(|(name, value)| Some(vec![name.into(), value?])).collect();
    let sheet = Sheet {
        title: explanation.summary.clone(),
        header: if rows.is_empty() { Vec::new() } else { headers(&["from the log", ""]) },
        notes: explanation.notes.clone(),
        rows,
        ..Sheet::default()
    };
    [sheet].into_iter().chain(explanation.fit.iter().flat_map(fit)).collect()
}
