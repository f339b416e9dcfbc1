//! A table for people: in the terminal, in Markdown or in HTML.

use comfy_table::{
    CellAlignment, ColumnConstraint, ContentArrangement, LineStyle, Table, TableStyle, Width, presets,
};
use maud::{Markup, html};

use crate::text::{printable, wrapped};

/// The width of notes, and also of a table when standard output is not a terminal.
const WIDTH: usize = 80;
const RULED: TableStyle = TableStyle::new().header_separator(LineStyle::none().fill('─'));
/// A table with a column for each card is shown this many cards at a time in a terminal.
const CARDS_ACROSS: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct Sheet {
    pub title: String,
    pub header: Vec<String>,
    /// The columns that hold figures, which are right-aligned.
    pub figures: Vec<usize>,
    /// Whether each column of figures is a card, in which case there can be any number of them.
    pub by_card: bool,
    pub rows: Vec<Vec<String>>,
    pub notes: Vec<String>,
}

pub fn headers(names: &[&str]) -> Vec<String> {
    names.iter().map(ToString::to_string).collect()
}

fn paragraph(text: &str) -> String {
    wrapped(&printable(text), WIDTH) + "\n"
}

impl Sheet {
    pub fn terminal(&self) -> String {
        let all: Vec<_> = (0..self.header.len()).collect();
        let parts = match self.figures.first().filter(|_| self.by_card) {
            Some(&first) => {
                all[first..].chunks(CARDS_ACROSS).map(|cards| [&all[..first], cards].concat()).collect()
            }
            None => vec![all],
        };
        let tables: Vec<_> =
            parts.iter().filter(|part| !part.is_empty()).map(|part| self.ruled(part)).collect();
        let title = Some(&self.title).filter(|title| !title.is_empty()).map(|title| paragraph(title));
        let notes: String = self.notes.iter().map(|note| paragraph(note)).collect();
        let blocks = title.into_iter().chain(tables).chain(Some(notes).filter(|notes| !notes.is_empty()));
        blocks.collect::<Vec<_>>().join("\n")
    }

    fn ruled(&self, columns: &[usize]) -> String {
        let mut table = self.table(columns, printable);
        table.load_style(RULED).set_content_arrangement(ContentArrangement::Dynamic);
        if table.width().is_none() {
            table.set_width(WIDTH as u16);
        }
        for (column, &index) in table.column_iter_mut().zip(columns) {
            let gap = if column.index == 0 { 0 } else { 2 };
            column.set_padding((gap, 0));
            // Words and headings may wrap, but a figure may not, and nor may a kernel's name.
            if self.figures.contains(&index) || self.header[index] == "kernel" {
                let words = self.header[index].split(' ').map(|word| word.chars().count().min(14));
                let widest = self.rows.iter().map(|row| row[index].chars().count()).chain(words).max();
                let width = Width::Fixed(gap + widest.unwrap_or(0).min(WIDTH) as u16);
                column.set_constraint(if self.by_card {
                    ColumnConstraint::Absolute(width)
                } else {
                    ColumnConstraint::LowerBoundary(width)
                });
            }
        }
        table.trim_fmt() + "\n"
    }

    pub fn markdown(&self) -> String {
        let mut blocks = Vec::new();
        if !self.title.is_empty() {
            blocks.push(format!("**{}**\n", escape(self.title.trim())));
        }
        if !self.header.is_empty() {
            let mut table = self.table(&Vec::from_iter(0..self.header.len()), escape);
            let mut lines: Vec<_> = table.load_style(presets::ASCII_MARKDOWN).lines().collect();
            let rule = lines[1].split('|').enumerate().map(|(at, dashes)| match at.checked_sub(1) {
                Some(column) if self.figures.contains(&column) => format!("{}:", &dashes[1..]),
                _ => dashes.into(),
            });
            lines[1] = rule.collect::<Vec<_>>().join("|");
            blocks.push(lines.join("\n") + "\n");
        }
        if !self.notes.is_empty() {
            blocks.push(self.notes.iter().map(|note| format!("- {}\n", escape(note))).collect());
        }
        blocks.join("\n")
    }

    pub fn html(&self) -> Markup {
        let class = |column| self.figures.contains(&column).then_some("figure");
        html! {
            h3 { (self.title) }
            div.scroll tabindex="0" {
                table {
                    thead { tr { @for (column, name) in self.header.iter().enumerate() { th class=[class(column)] { (name) } } } }
                    tbody {
                        @for row in &self.rows {
                            tr { @for (column, cell) in row.iter().enumerate() { td class=[class(column)] { (cell) } } }
                        }
                    }
                }
            }
            ul.notes { @for note in &self.notes { li { (note) } } }
        }
    }

    fn table(&self, columns: &[usize], text: fn(&str) -> String) -> Table {
        let cells = |row: &Vec<String>| columns.iter().map(|&column| text(&row[column])).collect::<Vec<_>>();
        let mut table = Table::new();
        table.set_header(cells(&self.header)).add_rows(self.rows.iter().map(cells));
        for (column, _) in
            table.column_iter_mut().zip(columns).filter(|(_, index)| self.figures.contains(index))
        {
            column.set_cell_alignment(CellAlignment::Right);
        }
        table
    }
}

/// Escapes Markdown syntax in `text`. An underscore between letters is left alone, as it is already plain
/// text.
fn escape(text: &str) -> String {
    let chars: Vec<char> = printable(text).chars().collect();
    let is_letter = |at: Option<usize>| at.and_then(|at| chars.get(at)).is_some_and(|c| c.is_alphanumeric());
    let mut escaped = String::new();
    for (at, &c) in chars.iter().enumerate() {
        let in_word = is_letter(at.checked_sub(1)) && is_letter(Some(at + 1));
        let opens_block = at == 0 && "#+-".contains(c);
        if "\\|`*[]<>&~$".contains(c) || (c == '_' && !in_word) || opens_block {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drivers_text_stays_text() {
        let rows = vec![vec!["a|b <i>_x_ driver_oom\u{1b}[2J".to_string()]];
        let sheet = Sheet { title: "[t](u)".into(), header: headers(&["name"]), rows, ..Sheet::default() };
        assert!(sheet.markdown().contains(r"a\|b \<i\>\_x\_ driver_oom \[2J"), "{}", sheet.markdown());
        assert!(sheet.markdown().starts_with(r"**\[t\](u)**"));
        assert!(!sheet.terminal().contains('\u{1b}'));
        assert!(sheet.html().0.contains("&lt;i&gt;"));
    }

    #[test]
    fn many_cards_are_shown_a_few_at_a_time_in_a_terminal() {
        let header: Vec<_> = (0..10).map(|card| format!("card-{card}")).collect();
        let rows = vec![vec!["≥ 12,345".to_string(); 10]];
        let sheet = Sheet { header, rows, figures: (1..10).collect(), by_card: true, ..Sheet::default() };
        let text = sheet.terminal();
        assert_eq!((text.matches("card-0").count(), text.matches("card-9").count()), (3, 1));
        assert!(text.lines().all(|line| line.chars().count() <= WIDTH));
    }
}
