//! A result file that only ever grows, by whole rows.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::Row;
use super::cells::{csv_header, csv_record, fields};
use crate::Error;

/// No row is nearly this long.
const TAIL_BYTES: u64 = 16 * 1024;

pub struct ResultFile {
    file: File,
    pub path: PathBuf,
    /// The row that a power cut or a crash left half written, which opening removed.
    pub cut_off_row: Option<String>,
}

impl ResultFile {
    /// Creates the file, or adds to one that holds results already. Any other file is left untouched.
    pub fn open(path: &Path) -> Result<Self, Error> {
        if path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            return Err(Error::environment(
                format_args!("{} cannot keep results, as it is not a regular file", path.display()),
                "give --out a file's name, or print CSV with --format csv",
            ));
        }
        let file = OpenOptions::new().read(true).append(true).create(true).open(path);
        let file = file.map_err(|error| unwritable(path, &error))?;
        let mut results = Self { file, path: path.into(), cut_off_row: None };
        if !results.locked(Self::has_our_header)? {
            return Err(Error::input(
                format_args!(
                    "{} exists, and its columns are not those that this version writes",
                    path.display()
                ),
                "nothing was changed; give --out a new file",
            ));
        }
        results.cut_off_row = results.locked(Self::prepare)?;
        Ok(results)
    }

    /// Creates a file in `folder`, and the folder too, named after the run.
    pub fn create_in(folder: &Path, run_id: &str) -> Result<Self, Error> {
        std::fs::create_dir_all(folder).map_err(|error| unwritable(folder, &error))?;
        Self::open(&folder.join(format!("{run_id}.csv")))
    }

    /// The row is on the disk when this returns. If it does not fit there, none of it is.
    pub fn append(&self, row: &Row) -> Result<(), Error> {
        self.locked(|results| results.write_whole(&csv_record(row)))
    }

    /// Keeps other runs out meanwhile. On a file system without locks, appending alone keeps rows apart.
    fn locked<T>(&self, work: impl FnOnce(&Self) -> io::Result<T>) -> Result<T, Error> {
        let _ = self.file.lock();
        let result = work(self);
        let _ = self.file.unlock();
        result.map_err(|error| unwritable(&self.path, &error))
    }

    /// An empty file counts, and so does one that ends within the header.
    fn has_our_header(&self) -> io::Result<bool> {
        let mut line = Vec::new();
        BufReader::new((&self.file).take(TAIL_BYTES)).read_until(b'\n', &mut line)?;
        let header = csv_header(&Row::default());
        Ok(header.starts_with(&line) || header.trim_ascii_end() == line.trim_ascii_end())
    }

    /// Leaves the file with a header and ending in a whole line. Gives any part of a row that it removed.
    fn prepare(&self) -> io::Result<Option<String>> {
        let (length, header) = (self.file.metadata()?.len(), csv_header(&Row::default()));
        if length < header.len() as u64 {
            return self.write_whole(&header[length as usize..]).map(|()| None);
        }
        let mut tail = Vec::new();
        (&self.file).seek(SeekFrom::Start(length.saturating_sub(TAIL_BYTES)))?;
        (&self.file).read_to_end(&mut tail)?;
        let unended = tail.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        if unended.is_empty() {
            return Ok(None);
        }
        let record =
            csv::ReaderBuilder::new().has_headers(false).from_reader(unended).into_byte_records().next();
        let whole =
            record.and_then(Result::ok).is_some_and(|cells| cells.len() == fields(&Row::default()).len());
        // An odd number of quotes would swallow the rows that follow.
        if whole && unended.iter().filter(|&&byte| byte == b'"').count() % 2 == 0 {
            return self.write_whole(b"\n").map(|()| None);
        }
        self.truncate(length - unended.len() as u64)?;
        Ok(Some(String::from_utf8_lossy(unended).into_owned()))
    }

    fn write_whole(&self, bytes: &[u8]) -> io::Result<()> {
        let length = self.file.metadata()?.len();
        (&self.file).write_all(bytes).and_then(|()| self.file.sync_data()).inspect_err(|_| {
            let _ = self.truncate(length);
        })
    }

    /// Through another handle, as Windows does not let one that appends shorten a file.
    fn truncate(&self, length: u64) -> io::Result<()> {
        self.file.set_len(length).or_else(|_| {
            self.file.unlock()?;
            OpenOptions::new().write(true).open(&self.path)?.set_len(length)
        })
    }
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    let fix = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
            "the rows so far are intact; free some space, or give --out a file on another disk"
        }
        io::ErrorKind::NotFound => "create its folder first, or give --out a file in a folder that exists",
        _ => "give --out the name of a file that you may write",
    };
    Error::environment(format_args!("cannot write {}: {error}", path.display()), fix)
}
