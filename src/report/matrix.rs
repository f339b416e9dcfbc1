//! The tables that compare cards. Markdown and HTML have a column for each card. A terminal has room for only a
//! few columns, so there each card has a line under each workload.

use maud::{Markup, html};

use super::figure::Figure;
use super::lineup::{Lineup, WorkloadRow, description};
use super::sheet::{escape, paragraph};
use super::{Sheet, headers};
use crate::results::Card;

const SAFE: &str = "safe on all";

pub fn terminal(cards: &[Card], title: Option<&str>, with_safe: bool) -> String {
    let lists = Lineup::by_kind(cards).into_iter().map(|lineup| list(&lineup, with_safe));
    let cards = Sheet {
        notes: cards.iter().map(|card| format!("{}: {}.", card.name, description(card))).collect(),
        ..Sheet::default()
    };
    let blocks = title.map(paragraph).into_iter().chain(lists).chain([cards.terminal()]);
    blocks.collect::<Vec<_>>().join("\n")
}

fn list(lineup: &Lineup, with_safe: bool) -> String {
    let mut sheet = Sheet {
        title: format!("The largest size and the speed on {}", lineup.kind()),
        header: headers(&["card", "largest size", "", "speed", ""]),
        figures: vec![1, 2, 3, 4],
        notes: [lineup.size_notes(), lineup.speed_notes()].concat(),
        ..Sheet::default()
    };
    let safe = with_safe.then(|| lineup.safe_sizes());
    for (at, row) in lineup.rows.iter().enumerate() {
        let timed = if row.speeds.exist() { format!(" Timed {}.", row.speeds.at) } else { String::new() };
        sheet.headings.push((sheet.rows.len(), format!("{}: {}{timed}", row.name, row.about)));
        for ((card, size), speed) in lineup.cards.iter().zip(&row.sizes).zip(&row.speeds.figures) {
            sheet.rows.push(
                [&card.name, &size.text, &size.remark, &speed.text, &speed.remark].map(String::clone).into(),
            );
        }
        sheet.rows.extend(safe.as_ref().map(|safe| headers(&[SAFE, &safe[at], "", "", ""])));
    }
    sheet.terminal()
}

pub fn markdown(cards: &[Card], title: Option<&str>, with_safe: bool) -> String {
    let lineups = Lineup::by_kind(cards);
    let tables =
        lineups.iter().flat_map(|lineup| Matrix::both(lineup, with_safe)).map(|matrix| matrix.sheet());
    let cards = Sheet {
        title: "The cards".into(),
        header: headers(&["card", "adapter, driver and limits"]),
        rows: cards.iter().map(|card| vec![card.name.clone(), description(card)]).collect(),
        ..Sheet::default()
    };
    let heading = title.map(|title| format!("## {}\n", escape(title)));
    heading
        .into_iter()
        .chain(tables.chain([cards]).map(|sheet| sheet.markdown()))
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn html(cards: &[Card]) -> Markup {
    html! {
        @for lineup in Lineup::by_kind(cards) {
            @for matrix in Matrix::both(&lineup, false) { (matrix.html()) }
        }
    }
}

/// A table with a row for each workload and a column for each card.
struct Matrix {
    title: String,
    /// The heading of the column that explains each row.
    caption_heading: &'static str,
    columns: Vec<String>,
    /// Each row's name, caption and figures.
    rows: Vec<(String, String, Vec<Figure>)>,
    notes: Vec<String>,
}

impl Matrix {
    /// Returns the table of sizes and, if any card ran anything, the table of speeds.
    fn both(lineup: &Lineup, with_safe: bool) -> Vec<Self> {
        let columns: Vec<_> = lineup.cards.iter().map(|card| card.name.clone()).collect();
        let mut sizes = Self {
            title: format!("The largest size on {}", lineup.kind()),
            caption_heading: "what it does",
            columns: columns.clone(),
            rows: lineup
                .rows
                .iter()
                .map(|row| (row.name.clone(), row.about.clone(), row.sizes.clone()))
                .collect(),
            notes: lineup.size_notes(),
        };
        if with_safe {
            sizes.columns.push(SAFE.into());
            for ((_, _, figures), text) in sizes.rows.iter_mut().zip(lineup.safe_sizes()) {
                figures.push(Figure { text, ..Figure::default() });
            }
        }
        let timed = |row: &WorkloadRow| (row.name.clone(), row.speeds.at.clone(), row.speeds.figures.clone());
        let speeds = Self {
            title: format!("The speed on {}", lineup.kind()),
            caption_heading: "timed",
            columns,
            rows: lineup.rows.iter().filter(|row| row.speeds.exist()).map(timed).collect(),
            notes: lineup.speed_notes(),
        };
        [sizes, speeds].into_iter().filter(|matrix| !matrix.rows.is_empty()).collect()
    }

    fn sheet(self) -> Sheet {
        let row = |(name, caption, figures): (_, _, Vec<Figure>)| {
            [name].into_iter().chain(figures.iter().map(Figure::line)).chain([caption]).collect()
        };
        Sheet {
            title: self.title,
            figures: (1..=self.columns.len()).collect(),
            header: [headers(&["workload"]), self.columns, headers(&[self.caption_heading])].concat(),
            rows: self.rows.into_iter().map(row).collect(),
            notes: self.notes,
            ..Sheet::default()
        }
    }

    /// On a narrow screen the style sheet stacks each row's cells, and names each one from `data-card`.
    fn html(&self) -> Markup {
        html! {
            h3 { (self.title) }
            div.scroll tabindex="0" {
                table.matrix.many[self.columns.len() > 4] {
                    thead { tr { th { "workload" } @for name in &self.columns { th.figure { (name) } } } }
                    tbody {
                        @for (name, caption, figures) in &self.rows {
                            tr {
                                th scope="row" { (name) " " small { (caption) } }
                                @for (card, figure) in self.columns.iter().zip(figures) {
                                    td.figure.best[figure.remark == "best"].blank[figure.text.is_empty()] data-card=(card) {
                                        span { (figure.text) } " " small { (figure.remark) }
                                    }
                                }
                            }
                        }
                    }
                }
            }
            ul.notes { @for note in &self.notes { li { (note) } } }
        }
    }
}
