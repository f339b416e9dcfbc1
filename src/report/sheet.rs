//! A table for people: in the terminal or in Markdown.

use comfy_table::{
    CellAlignment, ColumnConstraint, ContentArrangement, LineStyle, Table, TableStyle, Width, presets,
};

use crate::base::text::{printable, wrapped};

/// The width of notes, and also of a table when standard output is not a terminal.
const WIDTH: usize = 80;
/// A card's name wraps only if it is longer than this.
const CARD_WIDTH: usize = 14;
/// Fills the line between two rows, so that a laid-out table can be split into its rows. No cell has it, as
/// it is not printable.
const ROW_BREAK: char = '\u{1e}';
const RULED: TableStyle = TableStyle::new()
    .header_separator(LineStyle::none().fill('─'))
    .row_separator(LineStyle::none().fill(ROW_BREAK));

#[derive(Clone, Debug, Default)]
pub struct Sheet {
    pub title: String,
    pub header: Vec<String>,
    /// The columns that hold figures, which are right-aligned.
    pub figures: Vec<usize>,
    pub rows: Vec<Vec<String>>,
    /// A sentence on each row, or none at all.
    pub captions: Vec<String>,
    /// In a terminal, the lines that begin groups of rows, each with the index of its first row.
    pub headings: Vec<(usize, String)>,
    pub notes: Vec<String>,
}

pub fn headers(names: &[&str]) -> Vec<String> {
    names.iter().map(ToString::to_string).collect()
}

pub fn paragraph(text: &str) -> String {
    wrapped(&printable(text), WIDTH) + "\n"
}

impl Sheet {
    pub fn terminal(&self) -> String {
        let title = Some(&self.title).filter(|title| !title.is_empty()).map(|title| paragraph(title));
        let table = (!self.header.is_empty()).then(|| self.with_captions(&self.ruled()));
        let notes: String = self.notes.iter().map(|note| paragraph(note)).collect();
        let blocks = title.into_iter().chain(table).chain(Some(notes).filter(|notes| !notes.is_empty()));
        blocks.collect::<Vec<_>>().join("\n")
    }

    fn ruled(&self) -> String {
        let mut table = table(&self.header, &self.rows, &self.figures, printable);
        table.load_style(RULED).set_content_arrangement(ContentArrangement::Dynamic);
        if table.width().is_none() {
            table.set_width(WIDTH as u16);
        }
        for column in table.column_iter_mut() {
            let index = column.index;
            let gap = if index == 0 && self.headings.is_empty() { 0 } else { 2 };
            column.set_padding((gap, 0));
            // Words and headings may wrap, but a figure may not, and nor may a kernel's name or a card's short one.
            let is_card = self.header[index] == "card";
            if self.figures.contains(&index) || self.header[index] == "kernel" || is_card {
                let words = self.header[index].split(' ').map(|word| word.chars().count().min(14));
                let widest = self.rows.iter().map(|row| row[index].chars().count()).chain(words).max();
                let width = Width::Fixed(
                    gap + widest.unwrap_or(0).min(if is_card { CARD_WIDTH } else { WIDTH }) as u16,
                );
                column.set_constraint(ColumnConstraint::LowerBoundary(width));
            }
        }
        table.trim_fmt()
    }

    /// Puts the headings and the captions between the rows of `ruled`.
    fn with_captions(&self, ruled: &str) -> String {
        let lines: Vec<_> = ruled.lines().collect();
        let body = lines.iter().position(|line| line.starts_with("──")).map_or(lines.len(), |rule| rule + 1);
        let joined = |lines: &[&str]| lines.iter().map(|line| format!("{line}\n")).collect::<String>();
        let (mut text, mut headings) = (joined(&lines[..body]), self.headings.iter().peekable());
        for (at, row) in lines[body..].split(|line| line.contains(ROW_BREAK)).enumerate() {
            if let Some((_, heading)) = headings.next_if(|(first, _)| *first == at) {
                text += if at == 0 { "" } else { "\n" };
                text += &paragraph(heading).replace("\n  ", "\n");
            }
            text += &joined(row);
            text.extend(
                self.captions
                    .get(at)
                    .filter(|caption| !caption.is_empty())
                    .map(|caption| paragraph(&format!("  {caption}"))),
            );
        }
        text
    }

    pub fn markdown(&self) -> String {
        let mut blocks = Vec::new();
        if !self.title.is_empty() {
            blocks.push(format!("**{}**\n", escape(self.title.trim())));
        }
        if !self.header.is_empty() {
            let (mut header, mut rows) = (self.header.clone(), self.rows.clone());
            header.extend(self.captions.first().map(|_| "details".into()));
            rows.iter_mut().zip(&self.captions).for_each(|(row, caption)| row.push(caption.clone()));
            let mut table = table(&header, &rows, &self.figures, escape);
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
}

fn table(header: &[String], rows: &[Vec<String>], figures: &[usize], text: fn(&str) -> String) -> Table {
    let cells = |row: &[String]| row.iter().map(|cell| text(cell)).collect::<Vec<_>>();
    let mut table = Table::new();
    table.set_header(cells(header)).add_rows(rows.iter().map(|row| cells(row)));
    for column in table.column_iter_mut().filter(|column| figures.contains(&column.index)) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table
}

/// Escapes Markdown syntax in `text`. An underscore between letters is left alone, as it is already plain
/// text.
pub fn escape(text: &str) -> String {
    let chars: Vec<char> = printable(text).chars().collect();
    let is_letter = |at: Option<usize>| at.and_then(|at| chars.get(at)).is_some_and(|c| c.is_alphanumeric());
    let mut escaped = String::new();
    for (at, &c) in chars.iter().enumerate() {
        let in_word = is_letter(at.checked_sub(1)) && is_letter(Some(at + 1));
        let opens_block = at == 0 && "#+-".contains(c);
        if "\\|`*[]<>&~$".contains(c)
            || (c == '#' && at + 1 == chars.len())
            || (c == '_' && !in_word)
            || opens_block
        {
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
    }

    #[test]
    fn a_caption_follows_its_row_even_if_the_row_wraps() {
        let rows = vec![vec!["long ".repeat(30), "1".into()], vec!["short".into(), "2".into()]];
        let captions = headers(&["First.", "Second."]);
        let sheet = Sheet { header: headers(&["name", "size"]), rows, captions, ..Sheet::default() };
        let text = sheet.terminal();
        assert!(text.contains("long\n  First.\nshort") && text.ends_with("2\n  Second.\n"), "{text}");
    }
}
