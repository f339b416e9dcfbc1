//! What `bench` prints.

use super::about::about;
use super::{Sheet, headers, notes, words};
use crate::base::stats::Estimate;
use crate::base::status::Status;
use crate::base::units::{format_bytes, format_ns, three_digits};
use crate::compute::graph::Footprint;
use crate::results::{Card, Row};

/// `row` sums up the rounds of a bench.
pub fn bench(row: &Row) -> Sheet {
    let (found, timed, card) = (&row.finding, &row.timed, Card::pool([row].into_iter().collect()).remove(0));
    let (cell, mut notes) = (&card.cells[0], Vec::new());
    if let (Some(rate), Some(rounds)) =
        (Estimate::stored(timed.speed, timed.speed_low, timed.speed_high), timed.rounds)
    {
        notes.push(match words::interval(rate) {
            Some(interval) => format!(
                "Verified. Median of {rounds} rounds, whose 90% confidence interval is {interval} {}.",
                timed.speed_unit.map(|unit| unit.to_string()).unwrap_or_default()
            ),
            None => "Verified, and timed in one round.".into(),
        });
    }
    notes.extend(
        words::first_token(cell).map(|time| format!("A step reads the whole prompt, and gives the {time}.")),
    );
    notes
        .extend(cell.speed.as_ref().ok().and_then(words::sensed).map(|sensed| format!("Sensors: {sensed}.")));
    notes.extend(found.gpu_ns.map(|ns| format!("By the GPU's own clock a step takes {}.", format_ns(ns))));
    notes.extend(timed.speed.and_then(|_| words::roofline(&row.peaks)));
    notes.extend(memory_by_role(&row.footprint));
    notes.extend(found.kernel.as_ref().map(|kernel| format!("Kernels: {}.", kernel.replace('+', ", "))));
    match found.status {
        Status::Ok => notes.extend(notes::of_caveats([("", cell)], notes::BY_NAME)),
        _ => notes.push(words::verdict(found)),
    }
    let dagger = if found.lacks_matrix_units(&row.shape) { "†" } else { "" };
    Sheet {
        title: words::labelled(row.label.as_deref(), &row.device),
        header: headers(&["workload", "status", "memory", "step", "speed", "peak", "tokens/s"]),
        figures: vec![2, 3, 4, 5, 6],
        rows: vec![vec![
            row.shape.title(),
            found.status.to_string(),
            found.planned_bytes.map(format_bytes).unwrap_or_default(),
            found.median_ns.map(format_ns).unwrap_or_default(),
            words::rate(found.gflops, found.gbps),
            words::percent(found.roofline_share) + dagger,
            found.tokens_per_s.map(three_digits).unwrap_or_default(),
        ]],
        captions: vec![about(&row.shape)],
        notes,
        ..Sheet::default()
    }
}

fn memory_by_role(footprint: &Footprint) -> Option<String> {
    let held = footprint.by_role().into_iter().filter(|&(_, bytes)| bytes > 0);
    let held = held.map(|(role, bytes)| format!("{role} {}", format_bytes(bytes)));
    let held: Vec<_> = held.collect();
    (held.len() > 1).then(|| format!("Memory when fullest: {}.", held.join(", ")))
}
