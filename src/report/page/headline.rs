//! The few figures that sum up each card.

use maud::{Markup, html};

use super::leading::{self, Topic};
use super::svg::SERIES;
use crate::report::figure::Figure;
use crate::report::lineup::{Lineup, WorkloadRow, speed_notes};
use crate::report::words;
use crate::results::{Bound, Card};
use crate::units::format_bytes;

/// One figure of every card.
struct Measure {
    title: &'static str,
    /// What was run for it.
    subject: String,
    figures: Vec<Figure>,
}

pub fn headline(lineup: &Lineup) -> Markup {
    let measures = measures(lineup);
    let figures = || measures.iter().flat_map(|measure| &measure.figures);
    let marks =
        words::SIZE_MARKS.iter().filter(|(mark, _)| figures().any(|figure| figure.text.starts_with(mark)));
    html! {
        div.headline {
            @for (at, card) in lineup.cards.iter().enumerate() {
                article.chart {
                    h3 {
                        span class={ "swatch s" (at % SERIES) } {}
                        (card.name) @if card.is_software() { " " span.tag { "software, not a GPU" } }
                    }
                    dl {
                        @for Measure { title, subject, figures } in &measures {
                            div {
                                dt { (title) " " small { (subject) } }
                                dd.best[figures[at].remark == "best"] {
                                    (figures[at].text)
                                    " " small { (figures[at].remark) }
                                }
                            }
                        }
                    }
                }
            }
        }
        ul.notes {
            @for (_, meaning) in marks { li { (meaning) } }
            @for note in speed_notes(figures()) { li { (note) } }
        }
    }
}

fn measures(lineup: &Lineup) -> Vec<Measure> {
    let usable = lineup.cards.iter().map(|card| usable(card)).collect();
    let memory = Measure { title: "Usable memory", subject: "every byte checked".into(), figures: usable };
    let size = |title, row: &WorkloadRow, more: String| Measure {
        title,
        subject: row.name.clone() + &more,
        figures: row.sizes.clone(),
    };
    let length = |row: &WorkloadRow| row.shape.seq.map(|seq| format!(", {}", words::counted(seq, "token")));
    let decoding = [Topic::Context, Topic::Sequences]
        .iter()
        .filter_map(|topic| topic.row(lineup))
        .find(|row| row.card_count() > 0);
    let speed = decoding.map(|row| {
        let speeds = leading::speeds(lineup, row);
        Measure {
            title: "Decoding speed",
            subject: format!("{}, {}", row.name, speeds.at),
            figures: speeds.figures,
        }
    });
    let measures = [
        Some(memory),
        Topic::Context.row(lineup).map(|row| size("Longest context", row, String::new())),
        speed,
        (Topic::Training.row(lineup))
            .map(|row| size("Largest training batch", row, length(row).unwrap_or_default())),
    ];
    measures.into_iter().flatten().collect()
}

/// The memory that the card was found to have, beside what its driver or its process limit states.
fn usable(card: &Card) -> Figure {
    let Some((bytes, bound)) = card.usable() else {
        return Figure { text: "no size ran".into(), ..Figure::default() };
    };
    let at_least = if bound == Bound::AtLeast { "≥ " } else { "" };
    // The heap of a software adapter is the host's memory, or is made up.
    let stated = match card.is_software() {
        true => card.row.conditions.process_limit_bytes.map(|bytes| (bytes, "process limit")),
        false => card.memory_bytes().map(|bytes| (bytes, "stated")),
    };
    let share = |(stated, how): (u64, _)| {
        let percent = (100.0 * bytes as f64 / stated as f64).floor();
        format!("{at_least}{percent}% of {} {how}", format_bytes(stated))
    };
    Figure {
        text: format!("{at_least}{}", words::mebibytes(bytes)),
        remark: stated.filter(|&(bytes, _)| bytes > 0).map(share).unwrap_or_default(),
        ..Figure::default()
    }
}
