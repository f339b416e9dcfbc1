//! What `explain` prints: the cause and the cure, and then what they rest on.

use super::{Sheet, advice, headers};
use crate::base::units::{GIB, format_bytes, format_count};
use crate::estimate::explain::Explanation;
use crate::estimate::fit::Fit;

pub fn explanation(explanation: &Explanation) -> Vec<Sheet> {
    let (cures, notes) = explanation.notes.split_at(explanation.cure_count);
    let answer = Sheet { title: explanation.summary.clone(), notes: cures.into(), ..Sheet::default() };
    let sheets = [Some(answer), by_card(&explanation.by_card), evidence(explanation, notes)];
    let estimate =
        |fit| if explanation.is_measured { Vec::from_iter(other_changes(fit)) } else { advice::fit(fit) };
    sheets.into_iter().flatten().chain(explanation.fit.iter().flat_map(estimate)).collect()
}

/// Those of the estimate's changes that do not compete with a cure from the log's buffers.
fn other_changes(fit: &Fit) -> Option<Sheet> {
    let others = Vec::from_iter(fit.advice.iter().filter(|advice| !advice.sets_context_or_layers).cloned());
    let title = format!("{} Each of these {} too:", advice::subject(fit), advice::gain(fit));
    Some(Sheet { title, ..advice::changes(fit.runtime, &others)? })
}

fn evidence(explanation: &Explanation, notes: &[String]) -> Option<Sheet> {
    let dtype = explanation.dtype.as_deref().unwrap_or_default();
    let facts = [
        ("framework", explanation.framework.title().map(String::from)),
        ("memory", explanation.memory.map(|memory| memory.to_string())),
        ("card", explanation.card.clone()),
        ("stage", explanation.stage.map(|stage| stage.to_string())),
        ("requested", explanation.requested_bytes.map(format_bytes)),
        ("capacity", explanation.capacity_bytes.map(format_bytes)),
        ("buffer limit", explanation.buffer_limit_bytes.map(format_bytes)),
        ("shape", explanation.shape.as_ref().map(|shape| format!("{shape:?} {dtype}"))),
        ("tensor", explanation.tensor.as_ref().map(|tensor| format!("probably {tensor}"))),
    ];
    let rows: Vec<_> =
        facts.into_iter().filter_map(|(name, value)| Some(vec![name.into(), value?])).collect();
    (!rows.is_empty() || !notes.is_empty()).then(|| Sheet {
        header: if rows.is_empty() { Vec::new() } else { headers(&["from the log", ""]) },
        notes: notes.into(),
        rows,
        ..Sheet::default()
    })
}

/// The largest batches on cards of several sizes, or the gentlest change if no batch will do.
fn by_card(fits: &[Fit]) -> Option<Sheet> {
    let first = fits.first()?;
    let has_batches = fits.iter().any(|fit| !fit.table.is_empty() && fit.max_batch > 0);
    let run = format!(
        "That is for {} in {}: {}.",
        first.workload,
        first.runtime.title(),
        first.setup.settings().join(", ")
    );
    Some(Sheet { notes: vec![run], ..if has_batches { batches(first, fits) } else { changes(fits) } })
}

fn card(fit: &Fit) -> String {
    format!("{} GiB", fit.capacity_bytes / GIB)
}

fn batches(first: &Fit, fits: &[Fit]) -> Sheet {
    let row = |(at, seq): (usize, u64)| {
        let batches = fits.iter().filter_map(|fit| Some(fit.table.get(at)?.max_batch));
        [seq].into_iter().chain(batches).map(format_count).collect()
    };
    Sheet {
        title: "The largest batch, by the length of the texts and the size of the card:".into(),
        header: ["seq".into()].into_iter().chain(fits.iter().map(card)).collect(),
        figures: (0..=fits.len()).collect(),
        rows: first.table.iter().map(|limit| limit.seq).enumerate().map(row).collect(),
        ..Sheet::default()
    }
}

fn changes(fits: &[Fit]) -> Sheet {
    let row = |fit: &Fit| {
        let change = match fit.advice.first() {
            Some(advice) => advice.in_own_words(),
            None if fit.fits => format!("at most {} tokens", format_count(fit.max_seq)),
            None => "no setting is enough".into(),
        };
        vec![card(fit), change]
    };
    Sheet {
        title: "What fits, by the size of the card:".into(),
        header: headers(&["memory", "gentlest change"]),
        figures: vec![0],
        rows: fits.iter().map(row).collect(),
        ..Sheet::default()
    }
}
