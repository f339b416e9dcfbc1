//! What all charts share: the frame, the colours and the markers.

use maud::{Markup, PreEscaped, html};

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
/// Where the drawing may begin, below the titles.
pub const TOP: f64 = 44.0;
pub const LINE_HEIGHT: f64 = 16.0;
const MAX_STEM_CHARS: usize = 120;

pub struct Chart {
    pub title: String,
    pub subtitle: String,
    /// The words that its file is named by.
    pub file_name: String,
    pub height: f64,
    pub drawing: Markup,
}

impl Chart {
    pub fn inline(&self) -> Markup {
        self.framed(html! {})
    }

    pub fn standalone(&self) -> String {
        self.framed(html! { style { (PreEscaped(STYLE)) } }).into_string() + "\n"
    }

    pub fn file_stem(&self) -> String {
        let name = self.file_name.to_lowercase();
        let words: Vec<_> =
            name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        words.join("-").chars().take(MAX_STEM_CHARS).collect()
    }

    fn framed(&self, style: Markup) -> Markup {
        let label = printable(&format!("{}: {}", self.title, self.subtitle));
        html! {
            svg.chart xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 " (WIDTH) " " (self.height) }
                width=(1.25 * WIDTH) height=(1.25 * self.height) role="img" aria-label=(label) {
                (style)
                rect.paper width="100%" height="100%" {}
                text.title x="4" y="15" { (shortened(&self.title, 44)) }
                text.faint x="4" y="31" { (shortened(&self.subtitle, 56)) }
                (self.drawing)
            }
        }
    }
}

/// Cuts `text` to the width of `most` usual letters, because SVG cannot wrap text. The middle goes, as names
/// often differ only at their ends.
pub fn shortened(text: &str, most: usize) -> String {
    let chars: Vec<_> = printable(text).chars().collect();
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
