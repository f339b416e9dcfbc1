//! The tables that compare cards. Markdown and HTML have a column for each card. A terminal has room for only a
//! few columns, so there each card has a line under each test.

use maud::{Markup, html};

use super::figure::Figure;
use super::lineup::{Lineup, TestRow, description};
use super::notes::{BY_NAME, BY_TITLE};
use super::sheet::{escape, paragraph};
use super::{Sheet, grid, headers, words};
use crate::results::Card;
use crate::workload::Axis;

const SAFE: &str = "safe on all";

pub fn terminal(cards: &[Card], title: Option<&str>, with_safe: bool) -> String {
    let lists = Lineup::by_kind(cards, BY_NAME).into_iter().map(|lineup| list(&lineup, with_safe));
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
        header: headers(&["card", "largest size", "", "speed", "interval", ""]),
        figures: vec![1, 2, 3, 4, 5],
        notes: [lineup.size_notes(), lineup.speed_notes()].concat(),
        ..Sheet::default()
    };
    let safe = with_safe.then(|| lineup.safe_sizes());
    for (at, row) in lineup.rows.iter().enumerate() {
        let verb = if row.has_speed() { "Timed" } else { "It would be timed" };
        let timed = row.timed_at.as_ref().map(|at| format!(" {verb} {at}.")).unwrap_or_default();
        sheet.headings.push((sheet.rows.len(), format!("{}: {}{timed}", row.name, row.about)));
        for (place, (card, speed)) in lineup.cards.iter().zip(&row.speeds).enumerate() {
            let size = row.sizes.get(place).cloned().unwrap_or_default();
            let is_blank = row.cells[place].is_none() && !row.sizes.is_empty();
            let (size_rank, speed_rank) = (size.aside(), speed.rank_text().unwrap_or_default());
            let speed_text = if is_blank { String::new() } else { speed.text.clone() };
            let interval = speed.interval.map(words::range).unwrap_or_default();
            sheet.rows.push(vec![card.name.clone(), size.text, size_rank, speed_text, interval, speed_rank]);
            // A line of six columns has no room for more.
            sheet
                .captions
                .push(speed.remark.as_ref().map(|remark| format!("  {remark}")).unwrap_or_default());
        }
        if let Some(size) = safe.as_ref().and_then(|safe| safe.get(at)) {
            sheet.rows.push(headers(&[SAFE, size, "", "", "", ""]));
            sheet.captions.push(String::new());
        }
    }
    sheet.terminal()
}

pub fn markdown(cards: &[Card], title: Option<&str>, with_safe: bool) -> String {
    let lineups = Lineup::by_kind(cards, BY_NAME);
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
        @for lineup in Lineup::by_kind(cards, BY_TITLE) {
            @for matrix in Matrix::both(&lineup, false) { (matrix.html()) }
        }
    }
}

/// A table with a row for each test and a column for each card.
struct Matrix<'a> {
    title: String,
    /// The heading of the column that explains each row.
    caption_heading: &'static str,
    columns: Vec<String>,
    /// Each row's test, caption and figures.
    rows: Vec<(&'a TestRow<'a>, String, Vec<Figure>)>,
    notes: Vec<String>,
}

impl<'a> Matrix<'a> {
    /// Returns the table of sizes, unless there are only benches, and the table of speeds.
    fn both(lineup: &'a Lineup, with_safe: bool) -> Vec<Self> {
        let columns: Vec<_> = lineup.cards.iter().map(|card| card.name.clone()).collect();
        let mut sizes = Self {
            title: format!("The largest size on {}", lineup.kind()),
            caption_heading: "what it does",
            columns: columns.clone(),
            rows: lineup.searches().iter().map(|row| (row, row.about.clone(), row.sizes.clone())).collect(),
            notes: lineup.size_notes(),
        };
        if with_safe {
            sizes.columns.push(SAFE.into());
            for ((_, _, figures), text) in sizes.rows.iter_mut().zip(lineup.safe_sizes()) {
                figures.push(Figure { text, ..Figure::default() });
            }
        }
        let timed = |row: &'a TestRow| {
            let at = row.timed_at.clone().unwrap_or_default();
            let caption = match row.shape.axis {
                Some(Axis::Bytes) => format!("{at}; not the card's bandwidth"),
                Some(_) => at,
                None => row.about.clone(),
            };
            (row, caption, row.speeds.clone())
        };
        let speeds = Self {
            title: format!("The speed on {}", lineup.kind()),
            caption_heading: "timed",
            columns,
            rows: lineup.rows.iter().map(timed).collect(),
            notes: lineup.speed_notes(),
        };
        [sizes, speeds].into_iter().filter(|matrix| !matrix.rows.is_empty()).collect()
    }

    fn sheet(self) -> Sheet {
        let row = |(row, caption, figures): (&TestRow, _, Vec<Figure>)| {
            [row.name.into()].into_iter().chain(figures.iter().map(Figure::line)).chain([caption]).collect()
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

    fn html(&self) -> Markup {
        let rows = self.rows.iter().map(|(test, caption, figures)| grid::Row {
            test,
            caption: caption.clone(),
            figures: figures.clone(),
        });
        html! { h3 { (self.title) } (grid::table(&self.columns, rows, &self.notes)) }
    }
}
