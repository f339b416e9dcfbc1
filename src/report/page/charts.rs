//! Which charts a card gets, and what goes into each.

use indexmap::IndexMap;

use super::bars::{Bar, bars};
use super::lines::{Series, lines};
use super::scale::ScaleKind;
use super::svg::{Chart, SERIES};
use crate::report::{Labels, words};
use crate::results::{Bound, Card, Cell, Probe};
use crate::status::{Status, word};
use crate::workload::Axis;

const MEMORY: (ScaleKind, &str) = (ScaleKind::Bytes, "memory");

pub fn of(card: &Card, name: &str) -> Vec<Chart> {
    let labels = Labels::new(card.grown().map(|cell| &cell.capacity.shape));
    let subtitle = if card.is_software() { format!("{name} (software)") } else { name.into() };
    let chart = |title: &str, (drawing, height)| Chart {
        title: title.into(),
        subtitle: subtitle.clone(),
        height,
        drawing,
    };
    let bytes = |probe: &Probe| probe.finding.planned_bytes.map(|bytes| bytes as f64);

    let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
    for cell in card.grown() {
        let rate = |probe: &Probe| Some(words::rating(&cell.capacity.shape, &probe.finding)?.0);
        if let Some(line) = series(cell, &labels, |probe| bytes(probe).zip(rate(probe))) {
            groups.entry(group(cell)).or_default().push(line);
        }
    }
    let mut charts = Vec::new();
    for ((title, unit), lines_of_group) in &groups {
        charts.extend(
            lines_of_group
                .chunks(SERIES)
                .map(|some| chart(title, lines(some, MEMORY, (ScaleKind::Rate, unit)))),
        );
    }

    let by_length = card.grown().filter(|cell| cell.capacity.shape.workload == "attention");
    let attention: Vec<_> = by_length
        .filter(|cell| cell.capacity.shape.axis == Some(Axis::Seq))
        .filter_map(|cell| series(cell, &labels, |probe| Some((probe.size as f64, bytes(probe)?))))
        .collect();
    let against =
        |some| chart("Naive against fused attention", lines(some, (ScaleKind::Tokens, "tokens"), MEMORY));
    charts.extend(attention.chunks(SERIES).map(against));

    let by_role: Vec<_> = card.grown().filter_map(|cell| bar(cell, &labels)).collect();
    charts.extend((!by_role.is_empty()).then(|| chart("Memory by role, at each ceiling", bars(&by_role))));
    charts
}

/// Returns the title and the unit of the chart that this cell belongs in.
fn group(Cell { capacity, .. }: &Cell) -> (&'static str, &'static str) {
    match (capacity.gflops, &capacity.shape.family, capacity.shape.pass.as_str()) {
        (_, _, "decode") => ("Speed of decoding", "tokens/s"),
        (_, Some(_), _) => ("Throughput of models", "tokens/s"),
        (None, ..) => ("Bandwidth against memory", "GB/s"),
        (_, None, "train") => ("Throughput in training", "GFLOP/s"),
        (_, None, _) => ("Throughput in inference", "GFLOP/s"),
    }
}

fn series(cell: &Cell, labels: &Labels, point: impl Fn(&Probe) -> Option<(f64, f64)>) -> Option<Series> {
    let capacity = &cell.capacity;
    let held = capacity.full_speed_ceiling?;
    let points = |keep: &dyn Fn(&Probe) -> bool| {
        let probes = cell.search.probes.iter().filter(|probe| keep(probe));
        let mut points: Vec<_> = probes.filter_map(&point).filter(|&(x, y)| x >= 1.0 && y > 1e-9).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        points.dedup_by(|a, b| a.0 == b.0);
        points
    };
    let series = Series {
        label: format!("{}: {}", labels.label(&capacity.shape), at_ceiling(cell, words::ceiling(capacity))),
        points: points(&|probe| probe.finding.status == Status::Ok && probe.size <= held),
        spilled: points(&|probe| probe.finding.status == Status::Spill),
        is_exact: capacity.bound == Some(Bound::Exact),
    };
    (!series.points.is_empty()).then_some(series)
}

fn at_ceiling(cell: &Cell, size: String) -> String {
    match cell.capacity.shape.axis {
        Some(Axis::Bytes) => size,
        axis => format!("{} {size}", word(&axis)),
    }
}

fn bar(cell: &Cell, labels: &Labels) -> Option<Bar> {
    let (shape, probe) = (&cell.capacity.shape, cell.capacity.at_full_speed.as_ref()?);
    let parts = probe.footprint.by_role();
    let label = format!("{}, {}", labels.label(shape), at_ceiling(cell, words::size(shape.axis, probe.size)));
    (parts.iter().filter(|part| part.1 > 0).count() > 1).then_some(Bar { label, parts })
}
