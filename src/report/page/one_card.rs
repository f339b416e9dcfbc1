//! The tables and charts of one card by itself.

use maud::Markup;

use super::bars::{Bars, bars};
use super::by_length::ONE_PROBE;
use super::chart::{Chart, Shows};
use super::limits::Limit;
use super::lines::{MEMORY, Series, speed_lines};
use super::roles::{Bar, roles};
use super::svg::{Drawing, SERIES};
use crate::base::groups::grouped;
use crate::report::figure::Figure;
use crate::report::lineup::{Lineup, TestRow};
use crate::report::notes::BY_TITLE;
use crate::report::{grid, headers, words};
use crate::results::{Card, Cell, Shape};
use crate::workload::{Axis, Pass};

/// The tests of models, or those of blocks, with their sizes and speeds. It is `None` if the card has none.
pub fn table(card: &Card, of_models: bool) -> Option<Markup> {
    let mut lineup = Lineup::new(std::slice::from_ref(card), BY_TITLE);
    lineup.rows.retain(|row| row.shape.family.is_some() == of_models);
    let cells = || lineup.rows.iter().filter_map(|row| row.cells[0]);
    let has_power = cells().any(|cell| cell.speed.as_ref().is_ok_and(|speed| words::sensed(speed).is_some()));
    let columns =
        headers(&["largest size", "speed", "share of its limit", "sensors"][..3 + usize::from(has_power)]);
    let notes = [lineup.size_notes(), lineup.speed_notes()].concat();
    (!lineup.rows.is_empty()).then(|| grid::table(&columns, lineup.rows.iter().map(row), &notes))
}

fn row<'a>(test: &'a TestRow<'a>) -> grid::Row<'a> {
    let (cell, speed) = (test.cells[0], &test.speeds[0]);
    let remarks = [test.timed_at.clone().filter(|_| speed.value.is_some()), speed.remark.clone()];
    let figures = vec![
        test.sizes.first().cloned().unwrap_or_default(),
        Figure {
            remark: remarks.into_iter().flatten().reduce(|at, more| format!("{at}; {more}")),
            ..speed.clone()
        },
        cell.and_then(share).unwrap_or_default(),
        cell.and_then(sensors).unwrap_or_default(),
    ];
    grid::Row { test, caption: test.about.clone(), figures }
}

fn share(cell: &Cell) -> Option<Figure> {
    let (share, limit) = Limit::share_of(cell)?;
    let remark = Some(limit.as_whole().into());
    Some(Figure { value: Some(share), text: words::percent(Some(share)), remark, ..Figure::default() })
}

fn sensors(cell: &Cell) -> Option<Figure> {
    let speed = cell.speed.as_ref().ok()?;
    let work = speed.sensed.per_joule.map(|work| words::per_joule(work, speed.unit));
    let mut figures = work.into_iter().chain(words::sensors(&speed.sensed));
    let text = figures.next()?;
    Some(Figure { text, remark: Some(Vec::from_iter(figures).join(", ")), ..Figure::default() })
}

/// A chart for each of the card's limits, with the tests that it applies to.
pub fn shares(card: &Card) -> Vec<Chart<'_>> {
    let of_limit = |limit: Limit| {
        let is_limited = |cell: &&Cell| Limit::share_of(cell).is_some_and(|(_, own)| own == limit);
        let cells = Vec::from_iter(card.cells.values().filter(is_limited));
        let names = Vec::from_iter(cells.iter().map(|cell| cell.title.clone()));
        let figures =
            Vec::from_iter(cells.iter().filter_map(|cell| Some(Figure { remark: None, ..share(cell)? })));
        let whole = limit.figures(std::slice::from_ref(card)).remove(0).line();
        let note =
            format!("The limit is about {whole}. It was measured beside each test, by {}.", limit.method());
        let title = format!("Speed as a share {}", limit.as_whole());
        Some(chart(card, Shows::Speeds, &title, bars(Bars::OfShares, &names, &figures)?, Some(note), &cells))
    };
    Limit::ALL.into_iter().filter_map(of_limit).collect()
}

/// How the speeds change as the tests grow, and where the memory goes.
pub fn growth(card: &Card) -> Vec<Chart<'_>> {
    let label = |cell: &Cell| format!("{}, to {}", cell.title, words::ceiling_of(cell));
    let searches = card.grown().filter(|cell| {
        // Decoding has a chart of its own against the context.
        let shape = cell.shape();
        !shape.is_memory_check() && (shape.pass, shape.axis) != (Pass::Decode, Some(Axis::Seq))
    });
    let mut charts = Vec::new();
    for ((title, unit), lines) in
        grouped(searches.filter_map(|cell| Some((group(cell), (Series::of_speed(cell, label(cell))?, cell)))))
    {
        let (series, cells): (Vec<_>, Vec<_>) = lines.into_iter().unzip();
        for (series, cells) in series.chunks(SERIES).zip(cells.chunks(SERIES)) {
            charts.extend(
                speed_lines(series, MEMORY, unit)
                    .map(|drawing| chart(card, Shows::Both, title, drawing, Some(ONE_PROBE.into()), cells)),
            );
        }
    }
    let (by_role, cells): (Vec<_>, Vec<_>) = card.grown().filter_map(|cell| Some((bar(cell)?, cell))).unzip();
    charts.extend(roles(&by_role).map(|drawing| {
        let note =
            "These are the tensors alive at the step's peak. The buffers that hold them may be larger.";
        chart(card, Shows::Sizes, "Memory by role, at each ceiling", drawing, Some(note.into()), &cells)
    }));
    charts
}

fn chart<'a>(
    card: &'a Card,
    shows: Shows,
    title: &str,
    drawing: Drawing,
    note: Option<String>,
    cells: &[&'a Cell],
) -> Chart<'a> {
    let subtitle = words::marked_name(card);
    Chart {
        shows,
        title: title.into(),
        file_name: format!("{subtitle:.60} {title}"),
        subtitle,
        drawing,
        notes: note.into_iter().collect(),
        sources: cells.iter().map(|&cell| (card, cell)).collect(),
    }
}

/// Returns the title and the unit of the chart that this cell belongs in.
fn group(cell: &Cell) -> (&'static str, &'static str) {
    let Shape { family, pass, .. } = cell.shape();
    match (cell.capacity.gflops, family, pass) {
        (_, _, Pass::Decode) => ("Speed of decoding", "tokens/s"),
        (_, Some(_), _) => ("Throughput of models", "tokens/s"),
        (None, ..) => ("Throughput of activations", "GB/s"),
        (_, None, Pass::Train) => ("Throughput in training", "GFLOP/s"),
        (_, None, _) => ("Throughput in inference", "GFLOP/s"),
    }
}

fn bar(cell: &Cell) -> Option<Bar> {
    let (shape, probe) = (cell.shape(), cell.capacity.at_full_speed.as_ref()?);
    let parts = probe.footprint.by_role();
    let label = format!("{}, with {}", cell.title, words::size_with_unit(shape.axis, probe.size));
    (parts.iter().filter(|part| part.1 > 0).count() > 1).then_some(Bar { label, parts })
}
