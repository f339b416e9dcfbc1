//! The charts that compare cards.

use std::cmp::Reverse;

use super::bars::{Bars, bars};
use super::by_length::ONE_PROBE;
use super::chart::{Chart, Shows};
use super::leading;
use super::limits::Limit;
use super::lines::{MEMORY, Series, speed_lines};
use super::summary::RANGES;
use super::svg::{Drawing, SERIES};
use crate::base::stats::Estimate;
use crate::report::figure::{Figure, Rivals};
use crate::report::lineup::{Lineup, TestRow};
use crate::report::words;
use crate::results::{Card, Cell};
use crate::workload::Axis;

pub struct AllCards<'a> {
    lineup: &'a Lineup<'a>,
    leading: Vec<&'a TestRow<'a>>,
    /// The cards' names, with a mark on each software adapter if there are GPUs too.
    names: Vec<String>,
    are_all_software: bool,
}

impl<'a> AllCards<'a> {
    pub fn new(lineup: &'a Lineup) -> Self {
        let are_all_software = lineup.cards.iter().all(|card| card.is_software());
        let name = |card: &Card| {
            if are_all_software { card.name.clone() } else { words::marked_name(card) }
        };
        Self {
            lineup,
            leading: leading::rows(lineup),
            names: lineup.cards.iter().map(name).collect(),
            are_all_software,
        }
    }

    pub fn capacities(&self) -> Vec<Chart<'a>> {
        let chart = |row: &&TestRow<'a>| {
            let what = match row.shape.axis {
                Some(Axis::Bytes) => "Usable memory",
                Some(Axis::Batch) => "Largest batch",
                Some(Axis::Seq) if row.shape.kv_dtype.is_some() => "Longest context",
                Some(Axis::Seq) => "Longest sequence",
                _ => "Largest size",
            };
            let open =
                row.sizes.iter().any(|size| size.is_lower_bound).then(|| "≥ The card may hold more.".into());
            let chart = Chart {
                shows: Shows::Sizes,
                ..self.chart(row, what, "", bars(Bars::OfCards, &self.names, &row.sizes)?, open)
            };
            Some(match row.shape.axis {
                Some(Axis::Bytes) => Chart {
                    title: what.into(),
                    subtitle: self.subtitle("Every byte written and checked"),
                    notes: chart.notes[1..].into(),
                    ..chart
                },
                _ => chart,
            })
        };
        self.leading.iter().filter_map(chart).collect()
    }

    /// The speed of each test that leads the page or is a bench, and then each of the cards' own limits.
    pub fn speeds(&self) -> Vec<Chart<'a>> {
        let whiskers = |figures: &[Figure]| {
            figures.iter().any(|figure| figure.interval.is_some()).then(|| RANGES.into())
        };
        let of_test = |row: &TestRow<'a>| {
            Some(self.chart(
                row,
                "Speed",
                &timed_at(row),
                bars(Bars::OfCards, &self.names, &row.speeds)?,
                whiskers(&row.speeds),
            ))
        };
        let of_limit = |limit: Limit| {
            let figures = limit.figures(self.lineup.cards);
            Some(Chart {
                shows: Shows::Limits,
                title: limit.name().into(),
                subtitle: self.subtitle(&format!("Measured by {}", limit.method())),
                file_name: limit.name().into(),
                drawing: bars(Bars::OfCards, &self.names, &figures)?,
                notes: whiskers(&figures).into_iter().collect(),
                sources: self
                    .lineup
                    .cards
                    .iter()
                    .filter_map(|card| Some((card, card.source_of_peaks()?)))
                    .collect(),
            })
        };
        self.timed().filter_map(of_test).chain(Limit::ALL.into_iter().filter_map(of_limit)).collect()
    }

    pub fn efficiencies(&self) -> Vec<Chart<'a>> {
        let chart = |row: &TestRow<'a>| {
            let timed = |cell: &Option<&'a Cell>| {
                cell.filter(|cell| cell.reference_size() == row.reference_size)?.speed.as_ref().ok()
            };
            let speeds = Vec::from_iter(row.cells.iter().map(timed));
            let unit = speeds.iter().flatten().next()?.unit;
            let work = Vec::from_iter(
                speeds.iter().map(|&speed| Estimate::stored(speed?.sensed.per_joule, None, None)),
            );
            let mut figures =
                Figure::rates(&work, Rivals::among(self.lineup.cards), |work| words::per_joule(work, unit));
            for (figure, speed) in figures.iter_mut().zip(speeds) {
                figure.remark = speed.and_then(|speed| Some(words::sensor(speed.sensed.power_w?, "W")));
            }
            let note =
                "The power is what each driver reports. Vendors differ in how much of the board that covers.";
            Some(self.chart(
                row,
                "Work for each joule",
                &timed_at(row),
                bars(Bars::OfCards, &self.names, &figures)?,
                Some(note.into()),
            ))
        };
        self.timed().filter_map(chart).collect()
    }

    /// The workloads that most cards ran come first.
    pub fn throughputs(&self) -> Vec<Chart<'a>> {
        let mut rows = Vec::from_iter(self.timed().filter(|row| row.shape.axis.is_some()));
        rows.sort_by_key(|row| Reverse(row.card_count()));
        let mut charts = Vec::new();
        for row in rows {
            let line = |(at, cell): (usize, &Option<&Cell>)| {
                let series = Series::of_speed((*cell)?, self.names[at].clone())?;
                Some(Series { style: (self.names.len() <= SERIES).then_some(at), ..series })
            };
            let series = Vec::from_iter(row.cells.iter().enumerate().filter_map(line));
            let mut probes = row.cells.iter().flatten().flat_map(|cell| &cell.search.probes);
            let unit =
                probes.find_map(|probe| probe.finding.speed(row.shape)).map(|(_, unit)| unit.to_string());
            let drawings = series.chunks(SERIES).filter_map(|some| speed_lines(some, MEMORY, unit.as_ref()?));
            charts.extend(drawings.map(|drawing| Chart {
                shows: Shows::Both,
                ..self.chart(row, "Throughput against memory", "", drawing, Some(ONE_PROBE.into()))
            }));
        }
        charts
    }

    /// The leading searches and all benches. The check of memory is left out, as its speed would pass for the bandwidth.
    fn timed(&self) -> impl Iterator<Item = &'a TestRow<'a>> {
        let benches = &self.lineup.rows[self.lineup.searches().len()..];
        self.leading.iter().copied().chain(benches).filter(|row| !row.shape.is_memory_check())
    }

    fn subtitle(&self, what: &str) -> String {
        format!("{what}{}", if self.are_all_software { ", in software" } else { "" })
    }

    /// Its first note says what the test does.
    fn chart(
        &self,
        row: &TestRow<'a>,
        what: &str,
        detail: &str,
        drawing: Drawing,
        note: Option<String>,
    ) -> Chart<'a> {
        let sources = Vec::from_iter(
            self.lineup.cards.iter().zip(&row.cells).filter_map(|(card, &cell)| Some((card, cell?))),
        );
        Chart {
            shows: Shows::Speeds,
            title: row.name.into(),
            subtitle: self.subtitle(&format!("{what}{detail}")),
            file_name: format!("{what} {}", sources[0].1.test),
            drawing,
            notes: [row.about.clone()].into_iter().chain(note).collect(),
            sources,
        }
    }
}

fn timed_at(row: &TestRow) -> String {
    row.timed_at.as_ref().map(|at| format!(" {at}")).unwrap_or_default()
}
