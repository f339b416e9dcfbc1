//! What `bench` prints.

use super::{Labels, Sheet, headers, words};
use crate::graph::Footprint;
use crate::results::Row;
use crate::status::{Status, word};
use crate::units::{format_bytes, format_ns, three_digits};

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
    notes.extend(found.gpu_ns.map(|ns| format!("By the GPU's own clock a step takes {}.", format_ns(ns))));
    notes.extend(Labels::new([&row.shape]).notes());
    notes.extend(words::roofline(&row.roofline));
    notes.extend(words::lacks_matrix_units(&row.shape, found).then(|| words::WITHOUT_MATRIX_UNITS.into()));
    notes.extend(memory_by_role(&row.footprint));
    notes.extend(found.kernel.as_ref().map(|kernel| format!("Kernels: {}.", kernel.replace('+', ", "))));
    notes.extend((found.status != Status::Ok).then(|| words::verdict(found)));
    Sheet {
        title: words::labelled(row.label.as_deref(), &row.device),
        header: headers(&["workload", "status", "memory", "step", "speed", "peak", "tokens/s"]),
        figures: vec![2, 3, 4, 5, 6],
        rows: vec![vec![
            words::workload(&row.shape),
            word(&found.status),
            found.planned_bytes.map(format_bytes).unwrap_or_default(),
            found.median_ns.map(format_ns).unwrap_or_default(),
            words::throughput(found),
            words::peak(&row.shape, found),
            found.tokens_per_s.map(three_digits).unwrap_or_default(),
        ]],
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
