//! A result file that grows by whole rows, whichever program or version wrote the earlier ones.

mod locked;
mod rewrite;
mod waiting;

use std::io;
use std::path::{Path, PathBuf};

use self::locked::LockedFile;
use self::waiting::is_held;
pub use self::waiting::waiting_path;
use super::Row;
use super::columns::{csv_header, csv_record_under, fields};
use super::read::read_open;
use crate::Error;

pub struct ResultFile {
    pub path: PathBuf,
    /// Notices for the user on what opening the file changed in it.
    pub notices: Vec<String>,
}

impl ResultFile {
    /// Creates the file, or prepares an existing result file for more rows. Any other file is left untouched.
    pub fn open(path: &Path) -> Result<Self, Error> {
        if path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            return Err(Error::environment(
                format_args!("{} cannot keep results, as it is not a regular file", path.display()),
                "give --out a file's name, or print CSV with --format csv",
            ));
        }
        let file = LockedFile::open(path).map_err(|error| unwritable(path, &error))?;
        let (mut notices, waiting) = (prepare(&file)?, waiting_path(path));
        let has_waiting_rows = waiting.exists();
        drop(file);
        append_to(path, None)?;
        if has_waiting_rows && !waiting.exists() {
            notices.push(format!(
                "the rows that an earlier run left in {} are now in {}",
                waiting.display(),
                path.display()
            ));
        }
        Ok(Self { path: path.into(), notices })
    }

    /// Creates a file named after the run in `folder`, and creates the folder if it is missing.
    pub fn create_in(folder: &Path, run_id: &str) -> Result<Self, Error> {
        std::fs::create_dir_all(folder).map_err(|error| unwritable(folder, &error))?;
        Self::open(&folder.join(format!("{run_id}.csv")))
    }

    /// Appends a row, which is on the disk when this returns. If the disk has no room, no part of the row is
    /// left. If another program holds the file, the row waits beside it, and the first such row returns a notice.
    pub fn append(&self, row: &Row) -> Result<Option<String>, Error> {
        if append_to(&self.path, Some(row))? {
            return Ok(None);
        }
        let waiting = waiting_path(&self.path);
        let notice = (!waiting.exists()).then(|| {
            format!(
                "another program has {} open, so new rows wait in {}",
                self.path.display(),
                waiting.display()
            )
        });
        if append_to(&waiting, Some(row))? { Ok(notice) } else { Err(held(&waiting)) }
    }

    /// Moves any rows that wait into the file. Returns whether it now has them all.
    pub fn catch_up(&self) -> Result<bool, Error> {
        Ok(!waiting_path(&self.path).exists() || append_to(&self.path, None)?)
    }
}

/// Appends the rows that wait for the file, and then `row`. Returns false if another program holds the file. It is
/// opened anew each time, because a run of another version may have rewritten it with other columns.
fn append_to(path: &Path, row: Option<&Row>) -> Result<bool, Error> {
    let unwritable = |error| unwritable(path, &error);
    loop {
        let file = match LockedFile::open(path) {
            Err(error) if is_held(&error) => return Ok(false),
            opened => opened.map_err(unwritable)?,
        };
        let Some(columns) =
            file.plain_header().map_err(unwritable)?.filter(|columns| has_every_column(columns))
        else {
            prepare(&file)?;
            continue;
        };
        take_waiting_rows(&file, &columns)?;
        return row
            .map_or(Ok(()), |row| file.write_whole(&csv_record_under(&columns, row)))
            .map(|()| true)
            .map_err(unwritable);
    }
}

fn take_waiting_rows(file: &LockedFile, columns: &[String]) -> Result<(), Error> {
    let path = waiting_path(file.path);
    if !path.is_file() {
        return Ok(());
    }
    let waiting = LockedFile::open(&path).map_err(|error| unwritable(&path, &error))?;
    let (mut records, source) = (Vec::new(), waiting.rewound().map_err(|error| unwritable(&path, &error))?);
    let form = read_open(
        &path,
        source,
        &mut |row| records.extend(csv_record_under(columns, &row)),
        &mut Vec::new(),
    )?;
    // A file of that name that holds no results is someone else's.
    if form.is_some() {
        file.write_whole(&records).map_err(|error| unwritable(file.path, &error))?;
        std::fs::remove_file(&path)
            .or_else(|_| waiting.truncate(0))
            .map_err(|error| unwritable(&path, &error))?;
    }
    Ok(())
}

fn held(path: &Path) -> Error {
    Error::environment(
        format_args!("cannot write {}, as another program has it open", path.display()),
        "close it there, or give --out another file",
    )
}

fn has_every_column(columns: &[String]) -> bool {
    fields(&Row::default()).keys().all(|name| columns.contains(name))
}

/// Makes the file have a single header with all of our columns, and end in a whole line. Returns notices of
/// what it changed.
fn prepare(file: &LockedFile) -> Result<Vec<String>, Error> {
    let (path, mut notices) = (file.path, Vec::new());
    let unwritable = |error| unwritable(path, &error);
    let known = fields(&Row::default());
    if file.ends_within_header(known.keys()).map_err(unwritable)? {
        file.truncate(0).and_then(|()| file.write_whole(&csv_header(&Row::default()))).map_err(unwritable)?;
        return Ok(notices);
    }
    let form = read_open(path, file.rewound().map_err(unwritable)?, &mut drop, &mut Vec::new())?;
    let form = form.ok_or_else(|| {
        let cause = format!("{} exists, and holds no results", path.display());
        Error::input(cause, "nothing was changed; give --out a new file")
    })?;
    let plain_header = file.plain_header().map_err(unwritable)?;
    // A short last line that ends in a newline is someone's note, and not a row that was cut off.
    let has_note = form.has_short_last_line && file.unended_line().map_err(unwritable)?.is_empty();
    let plain_header =
        plain_header.filter(|_| form.headers.len() == 1 && form.has_decimal_points && !has_note);

    let takes_our_rows = plain_header.as_deref().is_some_and(has_every_column);
    let unknown = form.headers.iter().flatten().find(|name| !name.is_empty() && !known.contains_key(*name));
    if let Some(name) = unknown.filter(|_| !takes_our_rows) {
        return Err(Error::input(
            format_args!(
                "{} must be written again to take more rows, and would lose its column {name:?}",
                path.display()
            ),
            "nothing was changed; use a copy without that column, or a new file",
        ));
    }
    if let Some(columns) = &plain_header
        && let Some(part) = file.end_whole_row(columns.len()).map_err(unwritable)?
    {
        // It may be someone's note as well as a row that a power cut left.
        let copy = rewrite::keep_copy(file).map_err(unwritable)?;
        file.drop_last_bytes(part.len()).map_err(unwritable)?;
        notices.push(format!(
            "{} ended in a line that is no whole row, which was removed; the original is {}",
            path.display(),
            copy.display()
        ));
    }
    if !takes_our_rows {
        // Every cell of a file from an earlier version carries over. A spreadsheet's titles and formats do
        // not, so such a file's original is kept.
        let copy = rewrite::in_current_form(file, plain_header.is_none())?;
        notices.push(match copy {
            None => format!("{} is from an earlier version, so it was given the new columns", path.display()),
            Some(copy) => format!(
                "{} was saved by another program, so its rows were written again; the original is {}",
                path.display(),
                copy.display()
            ),
        });
    }
    Ok(notices)
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    if is_held(error) {
        return held(path);
    }
    let fix = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
            "the rows so far are intact; free some space, or give --out a file on another disk"
        }
        io::ErrorKind::NotFound => "create its folder first, or give --out a file in a folder that exists",
        _ => "give --out the name of a file that you may write, in a folder that you may write",
    };
    Error::environment(format_args!("cannot write {}: {error}", path.display()), fix)
}
