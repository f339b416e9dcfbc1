//! Detects how a CSV file was saved: where its header is, its line ending, its delimiter and its decimal
//! mark.

use std::io::Read;

use csv::StringRecord;

use super::number::decimal_mark;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The suffixes of the columns that hold fractional numbers.
const FRACTIONAL: [&str; 5] = ["gflops", "gbps", "_s", "_share", "_joule"];

pub struct CsvStyle {
    delimiter: u8,
    pub line_end: u8,
    pub header_start: usize,
    lines_above: u64,
    /// This is `None` if the first rows do not show which mark the file uses.
    pub decimal_mark: Option<char>,
}

impl CsvStyle {
    /// Detects the style from the start of a file. Returns `None` if there is no header in it.
    pub fn of(preview: &[u8]) -> Option<Self> {
        let line_end = if preview.contains(&b'\n') { b'\n' } else { b'\r' };
        let mut header_start = 0;
        for (lines_above, line) in (0..).zip(preview.split_inclusive(|&byte| byte == line_end)) {
            for delimiter in DELIMITERS {
                let style = Self { delimiter, line_end, header_start, lines_above, decimal_mark: None };
                let cells = || style.reader(line).into_records().next()?.ok();
                // Testing the length first avoids building a CSV parser for every short line of a file that
                // holds no results.
                if line.len() > "schema_version".len()
                    && cells().is_some_and(|cells| cells.len() > 1 && is_header(&cells))
                {
                    return Some(Self { decimal_mark: style.mark_in(&preview[header_start..]), ..style });
                }
            }
            header_start += line.len();
        }
        None
    }

    pub fn reader<R: Read>(&self, text: R) -> csv::Reader<R> {
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(self.delimiter);
        builder.terminator(csv::Terminator::Any(self.line_end)).from_reader(text)
    }

    /// Returns the file's line number for the record that ended at `position`.
    pub fn line_before(&self, position: &csv::Position) -> u64 {
        self.lines_above + if self.line_end == b'\n' { position.line() - 1 } else { position.record() }
    }

    fn mark_in(&self, text: &[u8]) -> Option<char> {
        let mut records = self.reader(text).into_records().flatten();
        let fractional = fractional_places(&records.next()?);
        let mut marks: Vec<_> = records.flat_map(|record| row_mark(&record, &fractional)).collect();
        marks.dedup();
        match marks[..] {
            [mark] => Some(mark),
            [] if self.delimiter == b',' => Some('.'),
            _ => None,
        }
    }
}

/// Returns the indices of the header's columns that hold fractional numbers.
pub fn fractional_places(header: &StringRecord) -> Vec<usize> {
    let is_fractional = |&at: &usize| FRACTIONAL.iter().any(|end| column_name(&header[at]).ends_with(end));
    (0..header.len()).filter(is_fractional).collect()
}

/// Returns the decimal mark that a row's own numbers show. A row that was appended or joined later can have a
/// different mark than the first rows of its file.
pub fn row_mark(record: &StringRecord, fractional: &[usize]) -> Option<char> {
    let mut marks = fractional.iter().filter_map(|&at| decimal_mark(record.get(at)?.trim()));
    marks.next().filter(|&first| marks.all(|mark| mark == first))
}

/// Normalises a header's cell to the spelling that this program uses.
pub fn column_name(cell: &str) -> String {
    cell.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}').to_lowercase().replace([' ', '-'], "_")
}

pub fn is_header(record: &StringRecord) -> bool {
    let may_be = |cell: &&str| cell.trim_end().ends_with(['n', 'N']);
    record.iter().filter(may_be).any(|cell| column_name(cell) == "schema_version")
}
