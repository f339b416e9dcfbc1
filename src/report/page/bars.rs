//! A chart of one figure, with a bar for each card or each test.

use maud::{Markup, html};

use super::svg::{Drawing, LINE_HEIGHT, LINE_LETTERS, SERIES, WIDTH, letters, px, text_lines, wrapped};
use crate::report::figure::Figure;

const BAR_HEIGHT: f64 = 10.0;
/// The room for the arrow of a lower bound.
const ARROW_WIDTH: f64 = 12.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Bars {
    /// Each card has its own colour, and the highest figure has the whole width.
    OfCards,
    /// The figures are shares, and each bar lies on a track of 100%.
    OfShares,
}

/// Returns `None` unless there are two bars to compare.
pub fn bars(kind: Bars, names: &[String], figures: &[Figure]) -> Option<Drawing> {
    // A figure stands beside its name, with all that is said of it if every one has room. If not, the bars make room for that.
    let is_roomy =
        names.iter().zip(figures).all(|(name, figure)| room_beside(&figure.line()) as f64 > letters(name));
    let texts = |figure: &Figure| {
        if is_roomy { (figure.line(), String::new()) } else { (figure.text.clone(), figure.aside()) }
    };
    let widest_aside = figures.iter().map(|figure| letters(&texts(figure).1)).fold(0.0, f64::max);
    let longest_bar = (WIDTH - 8.0 - ARROW_WIDTH - widest_aside * WIDTH / LINE_LETTERS as f64).max(1.0);
    let most = figures
        .iter()
        .filter_map(|figure| figure.interval.map(|(_, high)| high).or(figure.value))
        .fold(if kind == Bars::OfShares { 1.0 } else { f64::MIN_POSITIVE }, f64::max);

    let mut height = 0.0;
    let markup = html! {
        @for (at, figure) in figures.iter().enumerate() {
            @let (text, aside) = texts(figure);
            @let name = wrapped(&names[at], room_beside(&text));
            @let (top, bar_top) = (height, height + LINE_HEIGHT * name.len() as f64);
            @let () = height = bar_top + LINE_HEIGHT;
            g class={ "s" (if kind == Bars::OfCards { at % SERIES } else { 0 }) } {
                (text_lines(&name, 4.0, top + 11.0))
                text.best[figure.is_best()] x=(WIDTH - 4.0) y=(bar_top - 5.0) text-anchor="end" { (text) }
                @if !aside.is_empty() { text.faint x=(WIDTH - 4.0) y=(bar_top + 9.0) text-anchor="end" { (aside) } }
                @if kind == Bars::OfShares {
                    rect.track x="4" y=(bar_top) width=(px(longest_bar / most)) height=(BAR_HEIGHT) rx="1" {}
                }
                (bar(figure, bar_top, longest_bar, most))
            }
        }
    };
    (figures.iter().filter(|figure| figure.value > Some(0.0)).count() > 1)
        .then_some(Drawing { markup, height })
}

/// How many letters a line has left for a name.
fn room_beside(figure: &str) -> usize {
    (LINE_LETTERS as f64 - 4.0 - letters(figure)).max(8.0) as usize
}

/// A value of `most` gets a bar that is `longest` long.
fn bar(figure: &Figure, top: f64, longest: f64, most: f64) -> Markup {
    html! {
        @if let Some(value) = figure.value.filter(|&value| value > 0.0) {
            @let width = (longest * value / most).max(1.0);
            rect.solid x="4" y=(top) width=(px(width)) height=(BAR_HEIGHT) rx="1" {}
            @if let Some((low, high)) = figure.interval {
                @let [left, right] = [low, high].map(|end| px(4.0 + longest * end / most));
                path.whisker d={ "M" (left) " " (top + 2.0) "v6m0-3H" (right) "m0-3v6" } {}
            }
            @if figure.is_lower_bound { path.end d={ "M" (px(width + 8.0)) " " (top + 1.0) "l5 4l-5 4" } {} }
        } @else {
            path.grid d={ "M4 " (top + BAR_HEIGHT / 2.0) "h" (px(longest)) } {}
        }
    }
}
