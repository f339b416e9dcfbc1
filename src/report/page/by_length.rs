//! The charts against the length of a sequence: the speed of decoding, and the memory of attention.

use super::chart::{Chart, Shows};
use super::lines::{MEMORY, Series, lines, speed_lines};
use super::scale::ScaleKind;
use super::svg::SERIES;
use crate::base::groups::grouped;
use crate::report::words;
use crate::results::{Card, Cell, Probe, Shape};
use crate::workload::{Axis, Pass};

const CONTEXT: (ScaleKind, &str) = (ScaleKind::Tokens, "tokens of context");
pub const ONE_PROBE: &str = "Each point of a search is one short timing, with no interval.";

/// One workload's speed at each context on one card.
struct Curve<'a> {
    shape: Shape,
    card: &'a Card,
    cells: Vec<&'a Cell>,
    series: Series,
}

/// One card gets a line for each workload. Several cards get a chart for each workload, and a line each.
pub fn decoding(cards: &[Card]) -> Vec<Chart<'_>> {
    let mut charts = Vec::new();
    let all = cards.iter().enumerate().flat_map(|(at, card)| curves(card).map(move |curve| (at, curve)));
    let is_alone = cards.len() == 1;
    for (shape, mut curves) in
        grouped(all.map(|(at, curve)| ((!is_alone).then(|| curve.shape.clone()), (at, curve))))
    {
        for some in curves.chunks_mut(SERIES) {
            let series = Vec::from_iter(some.iter_mut().map(|(at, curve)| Series {
                label: if is_alone { curve.shape.long_title() } else { words::marked_name(curve.card) },
                style: (!is_alone && cards.len() <= SERIES).then_some(*at),
                ..std::mem::take(&mut curve.series)
            }));
            let (title, subtitle, name) = match &shape {
                Some(shape) => (shape.long_title(), "Speed against context".into(), shape.test_name()),
                None => {
                    ("Decoding against context".into(), words::marked_name(&cards[0]), cards[0].name.clone())
                }
            };
            charts.extend(speed_lines(&series, CONTEXT, "tokens/s").map(|drawing| {
                Chart {
                    shows: Shows::Both,
                    title,
                    subtitle,
                    file_name: format!("decoding against context {name}"),
                    drawing,
                    notes: series
                        .iter()
                        .find(|one| one.end.is_some())
                        .map(|_| ONE_PROBE.into())
                        .into_iter()
                        .collect(),
                    sources: some
                        .iter()
                        .flat_map(|(_, curve)| curve.cells.iter().map(|&cell| (curve.card, cell)))
                        .collect(),
                }
            }));
        }
    }
    charts
}

/// Benches at two or more contexts are timed with more care than a search's probes, so they take its place.
fn curves(card: &Card) -> impl Iterator<Item = Curve<'_>> {
    let decodes = |cell: &&Cell| {
        cell.shape().pass == Pass::Decode && matches!(cell.shape().axis, None | Some(Axis::Seq))
    };
    let at_any_context = |cell: &Cell| Shape { seq: None, axis: Some(Axis::Seq), ..cell.shape().clone() };
    let workloads = grouped(card.cells.values().filter(decodes).map(|cell| (at_any_context(cell), cell)));
    workloads.into_iter().filter_map(move |(shape, mut cells)| {
        let search = cells.iter().copied().find(|cell| cell.ceiling.is_some());
        cells.retain(|cell| cell.ceiling.is_none() && cell.speed.is_ok() && cell.shape().seq > Some(0));
        cells.sort_by_key(|cell| cell.shape().seq);
        let rates =
            cells.iter().filter_map(|cell| Some((cell.shape().seq? as f64, cell.speed.as_ref().ok()?.rate)));
        let series = Series {
            points: rates.clone().map(|(seq, rate)| (seq, rate.median)).collect(),
            intervals: rates.filter_map(|(seq, rate)| Some((seq, rate.interval?))).collect(),
            ..Series::default()
        };
        if cells.len() > 1 {
            return Some(Curve { shape, card, cells, series });
        }
        let point = |probe: &Probe| Some((probe.size as f64, probe.finding.speed(&shape)?.0));
        let series = Series::of_probes(search?, String::new(), point)?;
        Some(Curve { shape, card, cells: vec![search?], series })
    })
}

/// Only its shards make a shape's bytes differ between cards, so each line is from the card that went furthest.
pub fn attention(cards: &[Card]) -> Vec<Chart<'_>> {
    let searches = cards.iter().flat_map(|card| card.grown().map(move |cell| (cell.shape(), (card, cell))));
    let searches =
        searches.filter(|(shape, _)| shape.workload == "attention" && shape.axis == Some(Axis::Seq));
    let line = |found: Vec<_>| {
        let (card, cell): (&Card, &Cell) =
            found.into_iter().rev().max_by_key(|(_, cell): &(_, &Cell)| cell.capacity.full_speed_ceiling)?;
        let bytes = |probe: &Probe| Some((probe.size as f64, probe.finding.planned_bytes? as f64));
        let place = if cards.len() > 1 { format!(" on {}", card.name) } else { String::new() };
        let label = format!("{}, to {}{place}", cell.title, words::ceiling_of(cell));
        Some((cell.shape().pass, (Series::of_probes(cell, label, bytes)?, (card, cell))))
    };
    let mut charts = Vec::new();
    for (pass, found) in grouped(grouped(searches).into_values().filter_map(line)) {
        let (series, sources): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        for (series, sources) in series.chunks(SERIES).zip(sources.chunks(SERIES)) {
            charts.extend(lines(series, (ScaleKind::Tokens, "tokens"), MEMORY).map(|drawing| Chart {
                shows: Shows::Sizes,
                title: format!("Attention's memory in {}", pass.noun()),
                subtitle: match cards {
                    [card] => words::marked_name(card),
                    _ => "Each kind on the card that held the most".into(),
                },
                file_name: format!("attention memory against length {pass}"),
                drawing,
                notes: Vec::new(),
                sources: sources.into(),
            }));
        }
    }
    charts
}
