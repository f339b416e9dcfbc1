//! What all charts share: the colours, the markers and the setting of text.

use maud::{Markup, html};

use crate::base::text::printable;

/// The charts' style sheet. Its colours follow Okabe and Ito's, which colour-blind readers can tell apart. Each
/// colour also has its own marker.
pub const STYLE: &str = include_str!("chart.css");
const MARKERS: [&str; SERIES] = [
    "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
    "m-2.8-2.8h5.6v5.6h-5.6z",
    "m0-3.8l3.6 6.4h-7.2z",
    "m0-4l4 4l-4 4l-4-4z",
    "m0 3.8l3.6-6.4h-7.2z",
    "m-1.2-3.6h2.4v2.4h2.4v2.4h-2.4v2.4h-2.4v-2.4h-2.4v-2.4h2.4z",
    "m-3.8 0l6.4-3.6v7.2z",
    "m3.8 0l-6.4-3.6v7.2z",
];
pub const SERIES: usize = 8;
/// A phone shows a chart this wide at its full size.
pub const WIDTH: f64 = 360.0;
pub const LINE_HEIGHT: f64 = 16.0;
/// How many usual letters a line has room for.
pub const LINE_LETTERS: usize = 56;

/// What a chart shows between its titles and its notes, from the height 0 down.
pub struct Drawing {
    pub markup: Markup,
    pub height: f64,
}

/// Lines of text, of which the first stands on the height `y`.
pub fn text_lines(lines: &[String], x: f64, y: f64) -> Markup {
    html! { @for (at, line) in lines.iter().enumerate() { text x=(x) y=(y + LINE_HEIGHT * at as f64) { (line) } } }
}

/// Breaks `text` between words into lines of `most` usual letters, because SVG cannot wrap text.
pub fn wrapped(text: &str, most: usize) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for word in printable(text).split(' ').filter(|word| !word.is_empty()) {
        match lines.last_mut().filter(|line| letters(line) + letters(" ") + letters(word) <= most as f64) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(shortened(word, most)),
        }
    }
    lines
}

/// Cuts `text` to the width of `most` usual letters. The middle goes, as names often differ only at their ends.
fn shortened(text: &str, most: usize) -> String {
    let chars: Vec<_> = text.chars().collect();
    let fitting = |chars: &mut dyn Iterator<Item = &char>, mut room: f64| {
        chars
            .take_while(|&&c| {
                room -= letter_widths(c);
                room >= 0.0
            })
            .count()
    };
    if fitting(&mut chars.iter(), most as f64) == chars.len() {
        return chars.into_iter().collect();
    }
    let half = (most as f64 - 2.0) / 2.0;
    let (head, tail) = (fitting(&mut chars.iter(), half), fitting(&mut chars.iter().rev(), half));
    chars[..head].iter().chain(&['…']).chain(&chars[chars.len() - tail..]).collect()
}

/// Estimates how many usual letters `text` is as wide as, in a sans-serif font.
pub fn letters(text: &str) -> f64 {
    text.chars().map(letter_widths).sum()
}

fn letter_widths(c: char) -> f64 {
    match c {
        ' ' | '.' | ',' | ':' | '(' | ')' | '-' | 'i' | 'l' | 'f' | 't' | 'r' | 'j' => 0.65,
        'M' | 'W' | 'm' | 'w' | '@' | '%' | '\u{2e80}'.. => 1.8,
        'a'..='z' => 1.05,
        _ => 1.25,
    }
}

/// Rounds a coordinate to a tenth of a pixel, as no screen shows more.
pub fn px(value: f64) -> f64 {
    (10.0 * value).round() / 10.0
}

pub fn marker(series: usize, (x, y): (f64, f64), class: &str) -> Markup {
    html! { path class=(class) d={ "M" (px(x)) " " (px(y)) (MARKERS[series]) } {} }
}
