//! Sheets of what was measured.

use super::{Sheet, words};
use crate::graph::Footprint;
use crate::results::{Bound, Capacity, Evidence, Row};
use crate::status::{Stage, Status, word};
use crate::units::{format_bytes, format_ns, three_digits};

/// One sheet for each adapter.
pub fn capacities(capacities: &[Capacity]) -> Vec<Sheet> {
    let sheet = |searches: &[Capacity]| Sheet {
        title: words::device(&searches[0].device),
        header: vec!["workload", "axis", "ceiling", "memory", "speed", "peak", "stopped by"],
        figures: vec![2, 3, 4, 5],
        rows: searches.iter().map(capacity_cells).collect(),
        notes: capacity_notes(searches),
    };
    capacities.chunk_by(|a, b| a.device == b.device).map(sheet).collect()
}

fn capacity_cells(capacity: &Capacity) -> Vec<String> {
    let (shape, probe) = (&capacity.shape, capacity.at_full_speed.as_ref());
    let mark = if capacity.bound == Some(Bound::AtLeast) && probe.is_some() { "≥ " } else { "" };
    vec![
        words::workload(shape),
        word(&shape.axis),
        capacity
            .full_speed_ceiling
            .filter(|_| !capacity.is_unsupported())
            .map_or("none".into(), |size| format!("{mark}{}", words::size(shape.axis, size))),
        match probe {
            Some(probe) => probe.planned_bytes.map(format_bytes).unwrap_or_default(),
            None if capacity.is_unsupported() => String::new(),
            None => {
                capacity.planned_bytes.map(|bytes| format!("({})", format_bytes(bytes))).unwrap_or_default()
            }
        },
        probe.map(words::speed).unwrap_or_default(),
        words::percent(probe.and_then(|probe| probe.roofline_share)),
        capacity.stopped_by.map_or("unfinished".into(), |status| word(&status)),
    ]
}

fn capacity_notes(searches: &[Capacity]) -> Vec<String> {
    let mut notes = Vec::new();
    let (models, blocks): (Vec<_>, Vec<_>) =
        searches.iter().map(|search| &search.shape).partition(|shape| shape.family.is_some());
    let fixed = distinct(blocks.into_iter().flat_map(words::dimensions));
    if !fixed.is_empty() {
        notes.push(format!("Unless grown: {}.", fixed.join(", ")));
    }
    notes.extend(distinct(
        models
            .into_iter()
            .map(|shape| format!("{}: {}.", shape.workload, words::dimensions(shape).join(", "))),
    ));
    notes.extend(distinct(searches.iter().filter_map(|search| words::roofline(&search.roofline))));
    if searches.iter().any(|search| search.bound == Some(Bound::AtLeast) && search.at_full_speed.is_some()) {
        notes.push("≥ The search stopped before the adapter did, so it may hold more.".into());
    }
    if searches.iter().flat_map(|search| &search.at_full_speed).any(|p| p.evidence == Some(Evidence::Sampled))
    {
        notes.push("~ All memory was checked, and a sample of the step was verified and timed.".into());
    }
    if searches.iter().any(|search| search.at_full_speed.is_none() && !search.is_unsupported()) {
        notes.push("( ) Even the smallest size did not run, and would need this much.".into());
    }
    notes.extend(distinct(searches.iter().filter_map(stop_note)));
    notes
}

fn stop_note(search: &Capacity) -> Option<String> {
    let (stop, name) = (search.stop.as_ref()?, words::workload(&search.shape));
    if search.is_broken() {
        return Some(format!("{name} is wrong even at its smallest size: {}", words::verdict(stop)));
    }
    if stop.status.is_failure() && stop.stage.is_some_and(Stage::is_preparation) {
        return Some(format!("{name} could not be tried: {}", words::verdict(stop)));
    }
    if matches!(stop.status, Status::ShapeLimit | Status::Unsupported) {
        return Some(format!("{}: {}.", word(&stop.status), stop.detail.as_ref()?));
    }
    let unnarrowed = search.first_failed.filter(|_| stop.may_be_reset());
    let bracket =
        unnarrowed.map(|size| format!(" {name} failed at {}.", words::size(search.shape.axis, size)));
    Some(format!("{}: {}{}", word(&stop.status), words::advice(stop.status), bracket.unwrap_or_default()))
}

fn distinct(items: impl Iterator<Item = String>) -> Vec<String> {
    items.fold(Vec::new(), |mut seen, item| {
        if !seen.contains(&item) {
            seen.push(item);
        }
        seen
    })
}

pub fn bench(row: &Row) -> Sheet {
    let found = &row.finding;
    let mut notes = Vec::new();
    if let (Some(low), Some(high), Some(samples)) = (found.p25_ns, found.p75_ns, found.samples) {
        notes.push(match samples {
            1 => "Verified. The time is that of a single step.".into(),
            _ => format!(
                "Verified. Median of {samples} samples; quartiles {} and {}.",
                format_ns(low),
                format_ns(high)
            ),
        });
    }
    notes.push(format!("Shape: {}.", words::dimensions(&row.shape).join(", ")));
    notes.extend(words::roofline(&row.roofline));
    notes.extend(memory_by_role(&row.footprint));
    notes.extend(found.kernel.as_ref().map(|kernel| format!("Kernels: {}.", kernel.replace('+', ", "))));
    notes.extend((found.status != Status::Ok).then(|| words::verdict(found)));
    Sheet {
        title: words::device(&row.device),
        header: vec!["workload", "status", "memory", "step", "speed", "peak", "tokens/s"],
        figures: vec![2, 3, 4, 5, 6],
        rows: vec![vec![
            words::workload(&row.shape),
            word(&found.status),
            found.planned_bytes.map(format_bytes).unwrap_or_default(),
            found.median_ns.map(format_ns).unwrap_or_default(),
            words::speed(found),
            words::percent(found.roofline_share),
            found.tokens_per_s.map(three_digits).unwrap_or_default(),
        ]],
        notes,
    }
}

fn memory_by_role(footprint: &Footprint) -> Option<String> {
    let roles = [
        ("weights", footprint.weight_bytes),
        ("gradients", footprint.gradient_bytes),
        ("optimizer", footprint.optimizer_bytes),
        ("activations", footprint.activation_bytes),
        ("KV cache", footprint.kv_cache_bytes),
        ("scratch", footprint.scratch_bytes),
    ];
    let held = roles
        .into_iter()
        .filter_map(|(role, bytes)| Some(format!("{role} {}", format_bytes(bytes.filter(|&b| b > 0)?))));
    let held: Vec<_> = held.collect();
    (held.len() > 1).then(|| format!("Memory when fullest: {}.", held.join(", ")))
}
