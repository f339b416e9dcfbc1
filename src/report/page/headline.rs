//! The few figures that sum up each card.

use maud::{Markup, html};

use super::leading::{self, Topic};
use super::limits::Limit;
use super::svg::SERIES;
use crate::base::units::format_bytes;
use crate::report::figure::Figure;
use crate::report::lineup::{Lineup, TestRow};
use crate::report::{notes, words};
use crate::results::{Bound, Card};

/// One figure of every card.
struct Measure<'a> {
    title: &'static str,
    /// What was run for it.
    subject: String,
    figures: Vec<Figure>,
    row: Option<&'a TestRow<'a>>,
}

pub fn headline(lineup: &Lineup) -> Markup {
    let measures = measures(lineup);
    let rows = lineup
        .rows
        .iter()
        .filter(|row| measures.iter().any(|measure| measure.row.is_some_and(|own| own.shape == row.shape)));
    let cells = lineup.cells(rows.clone()).into_iter().map(|(_, cell)| cell);
    let notes = [notes::of_ceilings(cells), lineup.caveat_notes(rows)].concat();
    html! {
        div.headline {
            @for (at, card) in lineup.cards.iter().enumerate() {
                article.chart {
                    h3 { span class={ "swatch s" (at % SERIES) } {} (super::name(card)) }
                    dl {
                        @for Measure { title, subject, figures, .. } in &measures {
                            div {
                                dt { (title) " " small { (subject) } }
                                dd.best[figures[at].is_best()] {
                                    (figures[at].text)
                                    " " small { (figures[at].aside()) }
                                }
                            }
                        }
                    }
                }
            }
        }
        ul.notes {
            @for note in notes { li { (note) } }
        }
    }
}

fn measures<'a>(lineup: &'a Lineup) -> Vec<Measure<'a>> {
    let memory = Measure {
        title: "Usable memory",
        subject: "every byte checked".into(),
        figures: lineup.cards.iter().map(usable).collect(),
        row: Topic::Memory.row(lineup),
    };
    let size = |title, row: &'a TestRow| Measure {
        title,
        subject: row.name.into(),
        figures: row.sizes.clone(),
        row: Some(row),
    };
    let decoding = [Topic::Context, Topic::Sequences]
        .iter()
        .filter_map(|topic| topic.row(lineup))
        .find(|row| row.has_speed());
    // Of the tests that most cards were timed on, the first.
    let other = || {
        let timed =
            leading::rows(lineup).into_iter().filter(|row| row.has_speed() && !row.shape.is_memory_check());
        timed.rev().max_by_key(|row| row.speeds.iter().filter(|speed| speed.value.is_some()).count())
    };
    let speed = decoding.or_else(other).map(|row| Measure {
        title: if decoding.is_some() { "Decoding speed" } else { "Speed" },
        subject: row.timed_at.iter().fold(row.name.into(), |name, at| format!("{name}; {at}")),
        figures: row.speeds.clone(),
        row: Some(row),
    });
    let limit = |limit: Limit| {
        let figures = limit.figures(lineup.cards);
        let is_known = figures.iter().any(|figure| figure.value.is_some());
        is_known.then(|| Measure { title: limit.name(), subject: limit.method().into(), figures, row: None })
    };
    let ran = |topic: Topic| topic.row(lineup).filter(|row| row.card_count() > 0);
    let measures = [
        (!lineup.searches().is_empty()).then_some(memory),
        ran(Topic::Context).map(|row| size("Longest context", row)),
        speed,
        ran(Topic::Training).map(|row| size("Largest training batch", row)),
        limit(Limit::Bandwidth),
        limit(Limit::Arithmetic),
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
        remark: stated.filter(|&(bytes, _)| bytes > 0).map(share),
        ..Figure::default()
    }
}
