//! A chart of where memory goes, with a bar for each workload.

use maud::{Markup, html};

use super::svg::{Drawing, LINE_HEIGHT, LINE_LETTERS, WIDTH, marker, px, text_lines, wrapped};
use crate::base::units::format_bytes;

const ROLES: usize = 6;
const BAR_HEIGHT: f64 = 13.0;
/// A part of a bar that is narrower than this has no room for its marker.
const MARKED_WIDTH: f64 = 11.0;

pub struct Bar {
    pub label: String,
    /// The bytes of each role. Every bar must list the same roles, and must have a total above zero.
    pub parts: [(&'static str, u64); ROLES],
}

/// Returns `None` unless there are two bars to compare.
pub fn roles(bars: &[Bar]) -> Option<Drawing> {
    let used: Vec<_> = (0..ROLES).filter(|&role| bars.iter().any(|bar| bar.parts[role].1 > 0)).collect();
    let mut bottom = 0.0;
    let markup = html! {
        @for bar in bars { (one(bar, &mut bottom)) }
        @for (number, &role) in used.iter().enumerate() {
            @let (x, y) = (4.0 + 118.0 * (number % 3) as f64, bottom + 12.0 + (LINE_HEIGHT + 2.0) * (number / 3) as f64);
            (part(role, x, y, BAR_HEIGHT + 2.0, bars[0].parts[role].0))
            text x=(x + 20.0) y=(y + 10.5) { (bars[0].parts[role].0) }
        }
    };
    let height = bottom + 12.0 + (LINE_HEIGHT + 2.0) * used.len().div_ceil(3) as f64;
    (bars.len() > 1).then_some(Drawing { markup, height })
}

/// Draws a bar from the height `bottom` on, and moves that down past it.
fn one(Bar { label, parts }: &Bar, bottom: &mut f64) -> Markup {
    let before = |role: usize| parts[..role].iter().map(|&(_, bytes)| bytes as f64).sum::<f64>();
    let edge = |role| 4.0 + (WIDTH - 8.0) * before(role) / before(ROLES);
    let (label, top) = (wrapped(label, LINE_LETTERS - 11), *bottom);
    let bar_top = top + LINE_HEIGHT * label.len() as f64 + 1.0;
    *bottom = bar_top + BAR_HEIGHT + 4.0;
    html! {
        (text_lines(&label, 4.0, top + 12.0))
        text.faint x=(WIDTH - 4.0) y=(bar_top - 5.0) text-anchor="end" { (format_bytes(before(ROLES) as u64)) }
        @for (role, &(name, bytes)) in parts.iter().enumerate().filter(|(_, part)| part.1 > 0) {
            (part(role, edge(role), bar_top, edge(role + 1) - edge(role), &format!("{name}: {}", format_bytes(bytes))))
        }
    }
}

fn part(role: usize, x: f64, y: f64, width: f64, tip: &str) -> Markup {
    html! {
        g class={ "s" (role) } {
            title { (tip) }
            rect.solid x=(px(x)) y=(y) width=(px((width - 1.0).max(0.5))) height=(BAR_HEIGHT) {}
            @if width >= MARKED_WIDTH { (marker(role, (x + (width - 1.0) / 2.0, y + BAR_HEIGHT / 2.0), "symbol")) }
        }
    }
}
