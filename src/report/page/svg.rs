//! What all charts share: the frame, the colours and the markers.

use maud::{Markup, PreEscaped, html};

use crate::text::printable;

/// The charts' style sheet. It uses Okabe and Ito's colours, which colour-blind readers can tell apart. Each
/// colour also has its own marker.
pub const STYLE: &str = include_str!("chart.css");
const MARKERS: [&str; SERIES] = [
    "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
    "m-2.8-2.8h5.6v5.6h-5.6z",
    "m0-3.8l3.6 6.4h-7.2z",
    "m0-4l4 4l-4 4l-4-4z",
    "m0 3.8l3.6-6.4h-7.2z",
    "m-1.2-3.6h2.4v2.4h2.4v2.4h-2.4v2.4h-2.4v-2.4h-2.4v-2.4h2.4z",
];
pub const SERIES: usize = 6;
/// A phone shows a chart this wide at its full size.
pub const WIDTH: f64 = 360.0;
/// Where the drawing may begin, below the titles.
pub const TOP: f64 = 44.0;
pub const LINE_HEIGHT: f64 = 16.0;

pub struct Chart {
    pub title: String,
    /// The card's name.
    pub subtitle: String,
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
        let name = format!("{} {}", shortened(&self.subtitle, 60), self.title).to_lowercase();
        let words: Vec<_> =
            name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        words.join("-")
    }

    fn framed(&self, style: Markup) -> Markup {
        let label = printable(&format!("{}: {}", self.subtitle, self.title));
        html! {
            svg.chart xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 " (WIDTH) " " (self.height) }
                width=(1.25 * WIDTH) height=(1.25 * self.height) role="img" aria-label=(label) {
                (style)
                rect.paper width="100%" height="100%" {}
                text.title x="4" y="15" { (self.title) }
                text.faint x="4" y="31" { (shortened(&self.subtitle, 52)) }
                (self.drawing)
            }
        }
    }
}

/// Cuts `text` to at most `most` characters, because SVG cannot wrap text.
pub fn shortened(text: &str, most: usize) -> String {
    let text = printable(text);
    if text.chars().count() <= most { text } else { text.chars().take(most - 1).chain(['…']).collect() }
}

/// Rounds a coordinate to a tenth of a pixel, as no screen shows more.
pub fn px(value: f64) -> f64 {
    (10.0 * value).round() / 10.0
}

pub fn marker(series: usize, (x, y): (f64, f64), class: &str) -> Markup {
    html! { path class=(class) d={ "M" (px(x)) " " (px(y)) (MARKERS[series]) } {} }
}
