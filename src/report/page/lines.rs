//! A chart of lines. That of a search ends in its ceiling.

use maud::{Markup, html};

use super::scale::{Scale, ScaleKind};
use super::svg::{Drawing, LINE_HEIGHT, LINE_LETTERS, WIDTH, letters, marker, px, text_lines, wrapped};
use crate::base::status::Status;
use crate::results::{Ceiling, Cell, Probe};

/// An axis: its kind of scale and its name.
pub type Axis<'a> = (ScaleKind, &'a str);
pub const MEMORY: Axis = (ScaleKind::Bytes, "memory");
/// The room for the labels of the vertical axis, unless they need more.
pub const LEFT: f64 = 58.0;
pub const RIGHT: f64 = WIDTH - 30.0;
const LETTER_WIDTH: f64 = 6.0;
const BOTTOM: f64 = 176.0;
const LEGEND: f64 = BOTTOM + 52.0;
/// If one line is this many times as high as another, the lower one would lie flat on a linear scale.
const FAR_APART: f64 = 20.0;

type Point = (f64, f64);

#[derive(Default)]
pub struct Series {
    pub label: String,
    /// The number of its colour and its marker. By default that is its place in the chart.
    pub style: Option<usize>,
    /// The points from left to right, up to any ceiling. There is at least one.
    pub points: Vec<Point>,
    /// The confidence interval at each of some places across.
    pub intervals: Vec<(f64, (f64, f64))>,
    /// The points beyond the ceiling that ran but spilled.
    pub spilled: Vec<Point>,
    pub end: Option<End>,
}

/// What ended a search.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Ceiling,
    ModelLimit,
    /// One of our own limits.
    Open,
}

impl Series {
    /// Returns `None` if no probe of the search has a point.
    pub fn of_probes(cell: &Cell, label: String, point: impl Fn(&Probe) -> Option<Point>) -> Option<Self> {
        let held = cell.capacity.full_speed_ceiling?;
        let points = |keep: &dyn Fn(&Probe) -> bool| {
            let probes = cell.search.probes.iter().filter(|probe| keep(probe));
            let mut points: Vec<_> =
                probes.filter_map(&point).filter(|&(x, y)| x >= 1.0 && y > 1e-9).collect();
            points.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
            points.dedup_by(|a, b| a.0 == b.0);
            points
        };
        let series = Self {
            label,
            points: points(&|probe| probe.finding.status == Status::Ok && probe.size <= held),
            spilled: points(&|probe| probe.finding.status == Status::Spill),
            end: cell.ceiling.map(|ceiling| match ceiling {
                Ceiling::ModelLimit(_) => End::ModelLimit,
                _ if ceiling.is_open() => End::Open,
                _ => End::Ceiling,
            }),
            ..Self::default()
        };
        (!series.points.is_empty()).then_some(series)
    }

    /// The speed against the memory.
    pub fn of_speed(cell: &Cell, label: String) -> Option<Self> {
        Self::of_probes(cell, label, |Probe { finding, .. }| {
            Some((finding.planned_bytes? as f64, finding.speed(cell.shape())?.0))
        })
    }

    fn highest(&self) -> f64 {
        self.points.iter().map(|point| point.1).fold(0.0, f64::max)
    }
}

/// Draws speeds in `unit`, on a logarithmic scale if they are far apart.
pub fn speed_lines(series: &[Series], across: Axis, unit: &str) -> Option<Drawing> {
    let is_flattened = |slow: &Series| series.iter().any(|fast| fast.highest() > FAR_APART * slow.highest());
    match series.iter().any(is_flattened) {
        true => lines(series, across, (ScaleKind::LogRate, &format!("{unit}, on a logarithmic scale"))),
        false => lines(series, across, (ScaleKind::Rate, unit)),
    }
}

/// Returns `None` unless there is a line with two points.
pub fn lines(series: &[Series], across: Axis, up: Axis) -> Option<Drawing> {
    series.iter().find(|series| series.points.len() > 1)?;
    let points = || series.iter().flat_map(|series| series.points.iter().chain(&series.spilled));
    let ends = series.iter().flat_map(|series| &series.intervals).flat_map(|&(_, (low, high))| [low, high]);
    let ys = Scale::new(up.0, points().map(|point| point.1).chain(ends), (BOTTOM, 22.0));
    let left =
        px(ys.ticks().iter().map(|(_, label)| 6.0 + LETTER_WIDTH * letters(label)).fold(LEFT, f64::max));
    let xs = Scale::new(across.0, points().map(|point| point.0), (left + 6.0, RIGHT));
    let place = |&(x, y): &Point| (px(xs.at(x)), px(ys.at(y)));
    let through =
        |points: &[Point]| points.iter().map(place).map(|(x, y)| format!("{x},{y} ")).collect::<String>();
    let (legend, height) = legend(series);
    let markup = html! {
        (grid(&ys, up.1, left, 8.0))
        (axis(&xs, across.1, BOTTOM))
        @for (index, Series { style, points, intervals, spilled, end, .. }) in series.iter().enumerate() {
            @let style = style.unwrap_or(index);
            @let last = &points[points.len() - 1..];
            g class={ "s" (style) } {
                polyline.line points=(through(points)) {}
                @if !spilled.is_empty() { polyline.line.dashed points=(through(&[last, spilled].concat())) {} }
                @for point in points { (marker(style, place(point), "solid")) }
                @for point in spilled { (marker(style, place(point), "hollow")) }
                @for &(x, (low, high)) in intervals {
                    path.whisker d={ "M" (px(xs.at(x) - 3.0)) " " (px(ys.at(low))) "h6m-3 0V" (px(ys.at(high))) "m-3 0h6" } {}
                }
                @if let Some(end) = end { (end.mark(place(&last[0]))) }
            }
        }
        (legend)
    };
    Some(Drawing { markup, height })
}

/// The vertical axis, as a rule at each of its ticks. Its name stands at the height `top`.
pub fn grid(ys: &Scale, name: &str, left: f64, top: f64) -> Markup {
    html! {
        text.faint x="4" y=(top) { (name) }
        @for (y, label) in ys.ticks() {
            path.grid d={ "M" (left) " " (px(y)) "H" (RIGHT + 14.0) } {}
            text.faint x=(px(left - 5.0)) y=(px(y + 4.0)) text-anchor="end" { (label) }
        }
    }
}

/// The horizontal axis, at the height `y`.
pub fn axis(xs: &Scale, name: &str, y: f64) -> Markup {
    html! {
        @for (x, label) in xs.ticks() {
            path.grid d={ "M" (px(x)) " " (y) "v5" } {}
            text.faint x=(px(x)) y=(y + 18.0) text-anchor="middle" { (label) }
        }
        text.faint x=(px(LEFT.midpoint(RIGHT))) y=(y + 33.0) text-anchor="middle" { (name) }
    }
}

impl End {
    fn mark(self, (x, y): Point) -> Markup {
        let shape = match self {
            Self::Ceiling => "m0-7v14",
            Self::ModelLimit => "m3-6h4v12h-4",
            Self::Open => "m6-4l5 4l-5 4",
        };
        html! { path.end d={ "M" (x) " " (y) (shape) } {} }
    }
}

/// Names each line and each mark that is in use. Also returns where that ends.
fn legend(series: &[Series]) -> (Markup, f64) {
    let ends = [
        (End::Ceiling, 15.0, "the ceiling"),
        (End::ModelLimit, 10.0, "the model's longest context"),
        (End::Open, 7.0, "the largest size tried; it may hold more"),
    ];
    let mut y = LEGEND;
    let mut next_row = |lines: usize| {
        let row = y;
        y += LINE_HEIGHT * lines as f64;
        row
    };
    let markup = html! {
        @for (index, one) in series.iter().enumerate() {
            @let (style, label) = (one.style.unwrap_or(index), wrapped(&one.label, LINE_LETTERS - 4));
            @let y = next_row(label.len());
            g class={ "s" (style) } {
                path.line d={ "M4 " (y) "h22" } {}
                (marker(style, (15.0, y), "solid"))
                (text_lines(&label, 32.0, y + 4.0))
            }
        }
        g.key {
            @for (end, x, meaning) in ends {
                @if series.iter().any(|one| one.end == Some(end)) {
                    @let y = next_row(1);
                    (end.mark((x, y)))
                    text.faint x="32" y=(y + 4.0) { (meaning) }
                }
            }
            @if series.iter().any(|one| !one.spilled.is_empty()) {
                @let y = next_row(1);
                (marker(0, (15.0, y), "hollow"))
                text.faint x="32" y=(y + 4.0) { "spilled to slower memory" }
            }
        }
    };
    (markup, y - 6.0)
}
