//! A table for people, in the terminal or in Markdown.

use comfy_table::{CellAlignment, ContentArrangement, Table, presets};

use crate::results::cells::printable;

/// The width when standard output is no terminal.
const PIPED_WIDTH: u16 = 100;
const NOTE_WIDTH: usize = 80;

#[derive(Clone, Debug, Default)]
pub struct Sheet {
    pub title: String,
    pub header: Vec<&'static str>,
    /// The columns that hold figures, which are set to the right.
    pub figures: Vec<usize>,
    pub rows: Vec<Vec<String>>,
    pub notes: Vec<String>,
}

impl Sheet {
    pub fn terminal(&self) -> String {
        let mut table = self.table(printable);
        table.load_style(presets::UTF8_BORDERS_ONLY).set_content_arrangement(ContentArrangement::Dynamic);
        if table.width().is_none() {
            table.set_width(PIPED_WIDTH);
        }
        for column in table.column_iter_mut() {
            column.set_padding((u16::from(column.index == 0), 1));
        }
        let notes = self.notes.iter().map(|note| {
            textwrap::fill(&printable(note), textwrap::Options::new(NOTE_WIDTH).subsequent_indent("  "))
                + "\n"
        });
        format!("{}\n{table}\n{}", printable(&self.title), notes.collect::<String>())
    }

    pub fn markdown(&self) -> String {
        let mut table = self.table(escape);
        table.load_style(presets::ASCII_MARKDOWN);
        let notes = self.notes.iter().map(|note| format!("\n{}\n", escape(note)));
        format!("**{}**\n\n{table}\n{}", escape(&self.title), notes.collect::<String>())
    }

    fn table(&self, text: fn(&str) -> String) -> Table {
        let mut table = Table::new();
        table.set_header(&self.header);
        table.add_rows(self.rows.iter().map(|row| row.iter().map(|cell| text(cell)).collect::<Vec<_>>()));
        for column in table.column_iter_mut().filter(|column| self.figures.contains(&column.index)) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        table
    }
}

/// Keeps text from becoming markup. An underscore between letters already is plain text.
fn escape(text: &str) -> String {
    let chars: Vec<char> = printable(text).chars().collect();
    let is_letter = |at: Option<usize>| at.and_then(|at| chars.get(at)).is_some_and(|c| c.is_alphanumeric());
    let mut escaped = String::new();
    for (at, &c) in chars.iter().enumerate() {
        let in_word = is_letter(at.checked_sub(1)) && is_letter(Some(at + 1));
        if "\\|`*[]<>&~$".contains(c) || (c == '_' && !in_word) {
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
        let sheet = Sheet { title: "[t](u)".into(), header: vec!["name"], rows, ..Sheet::default() };
        assert!(sheet.markdown().contains(r"a\|b \<i\>\_x\_ driver_oom \[2J"), "{}", sheet.markdown());
        assert!(sheet.markdown().starts_with(r"**\[t\](u)**"));
        assert!(!sheet.terminal().contains('\u{1b}'));
    }
}
