//! The charts that compare cards.

use std::cmp::Reverse;

use super::bars::bars;
use super::leading;
use super::lines::{MEMORY, Series, lines};
use super::scale::ScaleKind;
use super::svg::{Chart, SERIES};
use crate::report::lineup::{Lineup, WorkloadRow};
use crate::report::words;
use crate::workload::Axis;

/// If one card is this many times as fast as another, the slower one would lie flat on a linear scale.
const FAR_APART: f64 = 20.0;

/// Returns the charts in groups, each with its heading.
pub fn charts(lineup: &Lineup) -> [(&'static str, Vec<Chart>); 3] {
    let (rows, charts) = (leading::rows(lineup), Charts::new(lineup));
    // The workloads that most cards ran come first. Plain memory has a speed only because it is read back.
    let mut by_work = rows.clone();
    by_work.sort_by_key(|row| (row.shape.axis == Some(Axis::Bytes), Reverse(row.card_count())));
    [
        ("Capacity", rows.iter().map(|row| charts.capacity(row)).collect()),
        ("Speed", rows.iter().filter_map(|row| charts.speed(row)).collect()),
        ("Throughput against memory", by_work.iter().flat_map(|row| charts.throughput(row)).collect()),
    ]
}

struct Charts<'a> {
    lineup: &'a Lineup<'a>,
    /// The cards' names, with a mark on each software adapter if there are GPUs too.
    names: Vec<String>,
    are_all_software: bool,
}

impl<'a> Charts<'a> {
    fn new(lineup: &'a Lineup) -> Self {
        let are_all_software = lineup.cards.iter().all(|card| card.is_software());
        let mark = |is_software| if is_software && !are_all_software { " (software)" } else { "" };
        let names =
            lineup.cards.iter().map(|card| format!("{}{}", card.name, mark(card.is_software()))).collect();
        Self { lineup, names, are_all_software }
    }

    fn chart(
        &self,
        row: &WorkloadRow,
        what: &str,
        detail: &str,
        (drawing, height): (maud::Markup, f64),
    ) -> Chart {
        let kind = if self.are_all_software { ", in software" } else { "" };
        Chart {
            title: row.name.clone(),
            subtitle: format!("{what}{detail}{kind}"),
            file_name: format!("{what} {}", row.name),
            height,
            drawing,
        }
    }

    fn capacity(&self, row: &WorkloadRow) -> Chart {
        let what = match row.shape.axis {
            Some(Axis::Bytes) => "Usable memory",
            Some(Axis::Batch) => "Largest batch",
            Some(Axis::Seq) if row.shape.kv_dtype.is_some() => "Longest context",
            Some(Axis::Seq) => "Longest sequence",
            _ => "Largest size",
        };
        let open =
            row.sizes.iter().any(|size| size.is_lower_bound).then(|| "≥ The card may hold more.".into());
        let notes: Vec<_> = [row.about.clone()].into_iter().chain(open).collect();
        self.chart(row, what, "", bars(&self.names, &row.sizes, &notes))
    }

    fn speed(&self, row: &WorkloadRow) -> Option<Chart> {
        let speeds = Some(leading::speeds(self.lineup, row)).filter(|speeds| speeds.exist())?;
        let marks = [('~', "~ From a sample of the step."), ('†', "† Without matrix units.")];
        let used =
            marks.iter().filter(|(mark, _)| speeds.figures.iter().any(|speed| speed.text.contains(*mark)));
        let notes = [row.about.clone(), used.map(|(_, note)| *note).collect::<Vec<_>>().join(" ")];
        let notes: Vec<_> = notes.into_iter().filter(|note| !note.is_empty()).collect();
        Some(self.chart(row, "Speed", &format!(" {}", speeds.at), bars(&self.names, &speeds.figures, &notes)))
    }

    fn throughput(&self, row: &WorkloadRow) -> Vec<Chart> {
        let cells = || self.lineup.cards.iter().map(|card| card.cells.get(row.shape));
        let line = |(at, cell): (usize, Option<_>)| {
            let mut series = Series::of_speed(cell?, self.names[at].clone())?;
            series.style = (self.names.len() <= SERIES).then_some(at);
            Some(series)
        };
        let series: Vec<_> = cells().enumerate().filter_map(line).collect();
        let probes = cells().flatten().flat_map(|cell| &cell.search.probes);
        let unit =
            probes.filter_map(|probe| words::rating(row.shape, &probe.finding)).map(|(_, unit)| unit).next();
        let chart = |some: &[Series]| {
            let is_flattened =
                |slow: &Series| some.iter().any(|fast| fast.highest() > FAR_APART * slow.highest());
            let unit = unit.unwrap_or_default();
            let drawing = match some.iter().any(is_flattened) {
                true => lines(some, MEMORY, (ScaleKind::LogRate, &format!("{unit}, on a logarithmic scale"))),
                false => lines(some, MEMORY, (ScaleKind::Rate, unit)),
            };
            self.chart(row, "Throughput against memory", "", drawing)
        };
        series.chunks(SERIES).map(chart).collect()
    }
}
