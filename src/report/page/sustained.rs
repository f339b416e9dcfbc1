//! The chart of a step that was kept running: a panel for its speed and one for each sensor, against time.

use maud::html;

use super::chart::{Chart, Shows};
use super::lines::{LEFT, RIGHT, axis, grid};
use super::scale::{Scale, ScaleKind};
use super::svg::{Drawing, px};
use crate::report::words;
use crate::results::{Card, Cell, Trace};

const PANEL_HEIGHT: f64 = 112.0;

pub fn charts(cards: &[Card]) -> Vec<Chart<'_>> {
    cards.iter().flat_map(|card| card.cells.values().filter_map(move |cell| chart(card, cell))).collect()
}

fn chart<'a>(card: &'a Card, cell: &'a Cell) -> Option<Chart<'a>> {
    let (sustained, unit) = (&cell.sustained, cell.speed.as_ref().ok()?.unit.to_string());
    let seconds = sustained.sustained_s.filter(|&seconds| seconds > 0.0)?;
    let traces = [
        (format!("speed, {unit}"), &sustained.speed_trace),
        ("power, W".into(), &sustained.power_trace),
        ("temperature, °C".into(), &sustained.temperature_trace),
        ("clock, MHz".into(), &sustained.clock_trace),
    ];
    let panels = traces.iter().map(|(name, trace)| {
        (name, trace.iter().flat_map(|trace| points(trace, seconds)).collect::<Vec<_>>())
    });
    let panels = Vec::from_iter(
        panels.filter(|(_, points)| points.len() > 1 && points.iter().any(|point| point.1 > 0.0)),
    );
    let (xs, bottom) = (
        Scale::new(ScaleKind::Rate, [seconds.floor().max(1.0)].into_iter(), (LEFT + 6.0, RIGHT)),
        PANEL_HEIGHT * panels.len() as f64 - 14.0,
    );
    let markup = html! {
        @for (at, (name, points)) in panels.iter().enumerate() {
            @let top = PANEL_HEIGHT * at as f64;
            @let ys = Scale::new(ScaleKind::Rate, points.iter().map(|point| point.1), (top + PANEL_HEIGHT - 14.0, top + 22.0));
            (grid(&ys, name, LEFT, top + 8.0))
            g class={ "s" (at) } {
                polyline.line points=(String::from_iter(points.iter().map(|&(x, y)| format!("{},{} ", px(xs.at(x).min(RIGHT + 14.0)), px(ys.at(y)))))) {}
            }
        }
        (axis(&xs, "seconds", bottom))
    };
    (!panels.is_empty()).then(|| Chart {
        shows: Shows::Speeds,
        title: cell.title.clone(),
        subtitle: format!("Sustained on {}", words::marked_name(card)),
        file_name: format!("{:.60} sustained {}", card.name, cell.test),
        drawing: Drawing { markup, height: bottom + 40.0 },
        notes: words::lasting(sustained).into_iter().collect(),
        sources: vec![(card, cell)],
    })
}

/// Each figure, at the middle of its part of the time.
fn points(Trace(figures): &Trace, seconds: f64) -> impl Iterator<Item = (f64, f64)> {
    let middle = move |at: usize| seconds * (at as f64 + 0.5) / figures.len() as f64;
    figures
        .iter()
        .enumerate()
        .filter_map(move |(at, figure)| Some((middle(at), figure.filter(|&figure| figure >= 0.0)?)))
}
