//! Reading result files, as this program wrote them or as a spreadsheet saved them again.

mod number;
mod record;
mod style;

use std::collections::HashSet;
use std::fmt::Display;
use std::fs::File;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use csv::StringRecord;
use indexmap::IndexSet;

use self::record::Columns;
pub use self::record::EMPTY as EMPTY_CELLS;
use self::style::CsvStyle;
use super::Row;
use super::file::waiting_path;
use crate::Error;
use crate::base::text::decoded;
use crate::base::units::{GIB, KIB, format_bytes};

/// This is enough for about 1.4 million rows.
const MAX_FILE_BYTES: u64 = GIB;
/// The header must begin within this many bytes of the file's start.
const PREVIEW_BYTES: u64 = 64 * KIB;
const GIVE_RESULTS: &str = "give the CSV that `vramceil run` or --out wrote, which has a row for each probe";

/// How a result file was saved.
pub struct SavedForm {
    /// Each distinct header, as a list of its columns.
    pub headers: IndexSet<Vec<String>>,
    pub has_decimal_points: bool,
    pub has_short_last_line: bool,
}

/// Where a row came from.
#[derive(Clone, Copy)]
pub struct Source {
    /// The index of the file, or of its folder, among the paths that were given.
    pub path: usize,
    /// The number of the file among all that were read.
    pub file: usize,
}

/// Reads files, and the CSV files directly inside folders. Returns warnings for the user.
pub fn read_all(paths: &[PathBuf], mut take: impl FnMut(Source, Row)) -> Result<Vec<String>, Error> {
    let (mut warnings, mut seen) = (Vec::new(), HashSet::new());
    for (at, path) in paths.iter().enumerate() {
        let is_folder = path.is_dir();
        for file in if is_folder { files_in(path)? } else { vec![path.clone()] } {
            let source = Source { path: at, file: seen.len() };
            if seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone()))
                && !read(&file, &mut |row| take(source, row), &mut warnings)?
            {
                if !is_folder {
                    return Err(not_results(&file));
                }
                warnings.push(format!("{} is left out, as it is no result file", file.display()));
            }
        }
    }
    Ok(warnings)
}

/// The rows of one file.
pub fn read_rows(path: &Path) -> Result<Vec<Row>, Error> {
    let mut rows = Vec::new();
    if read(path, &mut |row| rows.push(row), &mut Vec::new())? { Ok(rows) } else { Err(not_results(path)) }
}

fn not_results(path: &Path) -> Error {
    Error::input(
        format_args!("{} has no header with the column schema_version", path.display()),
        GIVE_RESULTS,
    )
}

fn unreadable(path: &Path, cause: impl Display) -> Error {
    Error::input(format_args!("cannot read {}: {cause}", path.display()), GIVE_RESULTS)
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(|error| unreadable(folder, error))?;
    files.retain(|file| is_named_like_results(file) && file.is_file());
    files.sort();
    if files.is_empty() { Err(unreadable(folder, "the folder has no .csv or .tsv file")) } else { Ok(files) }
}

pub fn is_named_like_results(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("csv") || end.eq_ignore_ascii_case("tsv"))
}

/// Passes each row to `take`, with those that wait to be added, and returns whether the file is a result file.
fn read(path: &Path, take: &mut impl FnMut(Row), warnings: &mut Vec<String>) -> Result<bool, Error> {
    let file = File::open(path).map_err(|error| unreadable(path, error))?;
    let (has_results, waiting) = (read_open(path, &file, take, warnings)?.is_some(), waiting_path(path));
    if has_results && waiting.is_file() {
        read(&waiting, take, warnings)?;
    }
    Ok(has_results)
}

/// Reads `file` from its current position. Returns `None` if it is not a result file.
pub fn read_open(
    path: &Path,
    file: &File,
    take: &mut impl FnMut(Row),
    warnings: &mut Vec<String>,
) -> Result<Option<SavedForm>, Error> {
    let too_large = || {
        Error::input(
            format_args!(
                "{} is over {}, the most that one file may hold",
                path.display(),
                format_bytes(MAX_FILE_BYTES)
            ),
            "split it, with the header at the top of each part",
        )
    };
    if file.metadata().is_ok_and(|found| found.len() > MAX_FILE_BYTES) {
        return Err(too_large());
    }
    let (mut bounded, mut preview) = (file.take(MAX_FILE_BYTES + 1), Vec::new());
    let mut text = decoded(&mut bounded);
    text.by_ref().take(PREVIEW_BYTES).read_to_end(&mut preview).map_err(|error| unreadable(path, error))?;
    let Some(style) = CsvStyle::of(&preview) else { return Ok(None) };

    // A line ending is appended, so that every record, even the last, is on the line before the reader's
    // position.
    let rest = Cursor::new(&preview[style.header_start..]).chain(text).chain(Cursor::new([style.line_end]));
    let form = read_records(path, &style, style.reader(rest), take, warnings)?;
    // A pipe has no length to check beforehand, so its size is checked after reading.
    if bounded.limit() == 0 { Err(too_large()) } else { Ok(Some(form)) }
}

fn read_records(
    path: &Path,
    style: &CsvStyle,
    mut reader: csv::Reader<impl Read>,
    take: &mut impl FnMut(Row),
    warnings: &mut Vec<String>,
) -> Result<SavedForm, Error> {
    let place = |line: u64| format!("{}, line {line}", path.display());
    let (mut record, mut columns) = (StringRecord::new(), Columns::default());
    let (mut short_line, mut lost_flops, mut headers) = (None, None, IndexSet::new());
    while reader.read_record(&mut record).map_err(|error| unreadable(path, error))? {
        let line = style.line_before(reader.position());
        if record.iter().all(|cell| cell.trim().is_empty()) {
            continue;
        }
        if let Some(line) = short_line {
            let cause = format!("{}: the row has fewer cells than the header", place(line));
            return Err(Error::input(cause, "mend or delete that line"));
        }
        let refuse = |problem: record::Problem| problem.at(&place(line));
        // Files that were joined end to end have several headers.
        if style::is_header(&record) {
            columns = Columns::new(&record).map_err(refuse)?;
            headers.insert(record.iter().map(style::column_name).collect());
        } else if columns.is_short(&record) {
            short_line = Some(line);
        } else {
            let (row, has_lost_flops) = columns.row(&record, style.decimal_mark).map_err(refuse)?;
            lost_flops = lost_flops.or(has_lost_flops.then_some(line));
            take(row);
        }
    }
    warnings
        .extend(short_line.map(|line| format!("{}: the last row is cut off, and is left out", place(line))));
    warnings.extend(lost_flops.map(|line| {
        format!(
            "{}, column flops: digits were lost; no table needs that column, so it is ignored",
            place(line)
        )
    }));
    let has_decimal_points = style.decimal_mark == Some('.');
    Ok(SavedForm { headers, has_decimal_points, has_short_last_line: short_line.is_some() })
}
