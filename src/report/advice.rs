//! What `fit` prints for one run.

use indexmap::IndexSet;

use super::{Sheet, headers};
use crate::base::text::joined;
use crate::base::units::{format_bytes, format_count};
use crate::compute::graph::ROLE_NAMES;
use crate::estimate::fit::{Advice, BatchLimit, Card, Fit, Overhead, Runtime, Verdict};

const BAR_CELLS: f64 = 40.0;

pub fn fit(fit: &Fit) -> Vec<Sheet> {
    let said = match fit.verdict {
        _ if fit.is_contradicted => "Contradicted by the log: by the estimate this fits, but it failed",
        Verdict::Fits => "Fits",
        Verdict::Tight => "Tight: the tensors fit, but perhaps not the overhead",
        Verdict::DoesNotFit => "Does not fit",
        Verdict::Unknown => "Unknown",
    };
    let verdict =
        Sheet { title: format!("{said}. {}", subject(fit)), notes: fit.notes.clone(), ..Sheet::default() };
    [Some(verdict), Some(breakdown(fit)), advice(fit), table(fit)].into_iter().flatten().collect()
}

pub fn verdict_words(verdict: Verdict) -> String {
    verdict.to_string().replace('_', " ")
}

/// Names the cards that are sold as having `bytes`, and offer less than `needed`.
pub fn smaller_cards(needed: u64, bytes: u64) -> Option<String> {
    let smaller = Card::sold_with(bytes).filter(|card| card.usable_bytes < needed && !card.is_mac());
    let names = Vec::from_iter(smaller.take(3).map(Card::label));
    (!names.is_empty()).then(|| {
        format!(
            "Some cards that are sold with this size offer too little, such as {}. Name yours with --card.",
            joined(&names)
        )
    })
}

pub fn subject(fit: &Fit) -> String {
    let how = if fit.runtime == Runtime::Wgpu { "as vramceil plans it" } else { "estimated" };
    format!("{} in {}, {how}: {}.", fit.workload, fit.runtime.title(), fit.setup.settings().join(", "))
}

fn breakdown(fit: &Fit) -> Sheet {
    let needed = fit.budget.needed_bytes(&fit.estimate);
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
    let longest = match fit.max_seq == fit.setup.max_seq() && fit.setup.file().is_some() {
        true => format!("{}, the model's limit", format_count(fit.max_seq)),
        false => count(fit.max_seq, &fit.seq_limit),
    };
    let mut notes = vec![
        format!("The tensors peak at {}, {}.", format_bytes(fit.peak_bytes), fit.peak_moment),
        match fit.setup.rules().overhead_note().filter(|_| fit.budget.overhead == Overhead::of(&fit.setup)) {
            Some(note) => note.into(),
            None => {
                format!("The overhead is the runtime's margin, {}; --overhead sets it.", fit.budget.overhead)
            }
        },
        format!(
            "Largest batch at {} tokens: {}.",
            format_count(fit.seq),
            count(fit.max_batch, &fit.batch_limit)
        ),
        format!("Longest sequence at batch {}: {longest}.", format_count(fit.batch)),
    ];
    notes.extend(fit.kv_tokens.zip(fit.kv_room_bytes).filter(|_| !fit.is_contradicted).map(
        |(tokens, bytes)| {
            format!("vLLM's cache has room for {} tokens, in {}.", format_count(tokens), format_bytes(bytes))
        },
    ));
    notes
        .extend(fit.host_bytes.map(|bytes| format!("{} more stays in the host's RAM.", format_bytes(bytes))));
    notes.extend(
        fit.budget
            .source
            .as_ref()
            .map(|source| format!("{} is available, {source}.", format_bytes(fit.capacity_bytes))),
    );
    notes.extend(
        smaller_cards(needed, fit.capacity_bytes).filter(|_| fit.fits && fit.budget.source.is_none()),
    );
    notes.extend(fit.least_bytes.map(|least| {
        format!(
            "No setting makes it fit. It needs {} as it is, and {} with every change.",
            format_bytes(needed),
            format_bytes(least)
        )
    }));
    Sheet {
        title: String::new(),
        header: headers(&["memory", "size", ""]),
        figures: vec![1],
        rows: roles.chain(totals).map(row).collect(),
        notes,
        ..Sheet::default()
    }
}

fn bar(share: f64) -> String {
    let eighths = (8.0 * BAR_CELLS * share).round() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

/// What can be said of a change.
pub fn gain(fit: &Fit) -> &'static str {
    if fit.is_contradicted { "needs less" } else { "fits" }
}

fn advice(fit: &Fit) -> Option<Sheet> {
    Some(Sheet {
        title: format!("Each of these {}, gentlest first:", gain(fit)),
        ..changes(fit.runtime, &fit.advice)?
    })
}

/// A table of advice, without a title.
pub fn changes(runtime: Runtime, advice: &[Advice]) -> Option<Sheet> {
    let tool = if runtime == Runtime::Pytorch { "transformers" } else { runtime.title() };
    let caption = |advice: &Advice| match advice.accumulation_steps {
        _ if runtime != Runtime::Wgpu => format!("in {tool}: {}", advice.in_own_words()),
        steps => steps.map(|steps| format!("{steps} steps make up the batch")).unwrap_or_default(),
    };
    let uses_ram = advice.iter().any(|advice| advice.host_bytes.is_some());
    let row = |advice: &Advice| {
        let on_host = uses_ram.then(|| advice.host_bytes.map(format_bytes).unwrap_or_default());
        [advice.flags.clone(), format_bytes(advice.peak_bytes)].into_iter().chain(on_host).collect()
    };
    let notes = IndexSet::<_>::from_iter(advice.iter().flat_map(|advice| advice.caveats.iter().copied()));
    (!advice.is_empty()).then(|| Sheet {
        header: headers(&["change", "tensors", "in RAM"][..2 + usize::from(uses_ram)]),
        figures: vec![1, 2],
        captions: advice.iter().map(caption).collect(),
        rows: advice.iter().map(row).collect(),
        notes: notes.into_iter().map(String::from).collect(),
        ..Sheet::default()
    })
}

fn table(fit: &Fit) -> Option<Sheet> {
    // The table ends at the first length at which nothing fits, because no longer one fits either.
    let shown = fit.table.iter().take(fit.table.iter().rposition(|limit| limit.max_batch > 0)? + 2);
    let row = |limit: &BatchLimit| {
        let mark = if limit.batch_limit.is_some() { "≥ " } else { "" };
        vec![format_count(limit.seq), format!("{mark}{}", format_count(limit.max_batch))]
    };
    let padding = "A batch is padded to its longest text, so go by that length.";
    let mut notes = Vec::from_iter((!fit.setup.rules().is_server()).then(|| padding.into()));
    let own_limit = fit.table.iter().find_map(|limit| limit.batch_limit.as_ref());
    notes.extend(own_limit.map(|limit| format!("≥ More may fit. At one more, {limit}.")));
    Some(Sheet {
        title: "With the other settings as they are:".into(),
        header: headers(&["seq", "largest batch"]),
        figures: vec![0, 1],
        rows: shown.map(row).collect(),
        notes,
        ..Sheet::default()
    })
}

/// One setup on cards of several sizes.
pub fn cards(fits: &[Fit]) -> Vec<Sheet> {
    let name = |fit: &Fit| fit.card.clone().unwrap_or(format_bytes(fit.capacity_bytes));
    let row = |fit: &Fit| {
        vec![
            name(fit),
            format_bytes(fit.budget.needed_bytes(&fit.estimate)),
            verdict_words(fit.verdict),
            format_count(fit.max_batch),
            format_count(fit.max_seq),
            fit.advice.first().map(|advice| advice.flags.clone()).unwrap_or_default(),
        ]
    };
    // A note that holds for only some of the cards is left out.
    let (first, holds_for_all) = (&fits[0], |note: &&String| fits.iter().all(|fit| fit.notes.contains(note)));
    let notes = first.notes.iter().filter(holds_for_all).cloned().collect();
    let by_card = Sheet {
        header: headers(&[
            "card",
            "needs",
            "verdict",
            "largest batch",
            "longest sequence",
            "gentlest change",
        ]),
        figures: vec![1, 3, 4],
        rows: fits.iter().map(row).collect(),
        ..Sheet::default()
    };
    let tables =
        fits.iter().filter_map(|fit| Some(Sheet { title: format!("On {}:", name(fit)), ..table(fit)? }));
    [Sheet { title: subject(first), notes, ..Sheet::default() }, by_card].into_iter().chain(tables).collect()
}
