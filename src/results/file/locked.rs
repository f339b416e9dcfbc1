//! Reads and writes the bytes of a result file, under a lock that keeps other runs out.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;

use same_file::Handle;

/// No header or row is nearly this long.
const LINE_BYTES: u64 = 16 * 1024;
/// How every header that this program writes begins.
const HEADER_START: &[u8] = b"schema_version,";
/// The most times that a file is reopened because it seems to have been replaced. On a file system without
/// stable file identities, every file would seem replaced every time.
const MAX_REOPENINGS: usize = 8;

/// A result file under an exclusive lock. On a file system without locks, only append mode keeps the rows of
/// different runs apart.
pub struct LockedFile<'a> {
    pub path: &'a Path,
    file: File,
}

impl<'a> LockedFile<'a> {
    pub fn open(path: &'a Path) -> io::Result<Self> {
        let mut reopenings = 0;
        loop {
            let file = OpenOptions::new().read(true).append(true).create(true).open(path)?;
            let _ = file.lock();
            // The run that held the lock may have replaced this file with a rewritten one.
            if Handle::from_file(file.try_clone()?)? == Handle::from_path(path)?
                || reopenings == MAX_REOPENINGS
            {
                return Ok(Self { path, file });
            }
            reopenings += 1;
        }
    }

    /// Returns this handle, rewound for reading. Windows lets no other handle read a locked file.
    pub fn rewound(&self) -> io::Result<&File> {
        (&self.file).rewind().map(|()| &self.file)
    }

    fn first_line(&self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        BufReader::new(self.rewound()?.take(LINE_BYTES)).read_until(b'\n', &mut line).map(|_| line)
    }

    /// Whether the file is empty, or holds only the start of a header that some version wrote. Each version's columns
    /// are some of `columns`, in their order.
    pub fn ends_within_header<'c>(&self, mut columns: impl Iterator<Item = &'c String>) -> io::Result<bool> {
        let line = self.first_line()?;
        let text = String::from_utf8_lossy(&line);
        let (whole, cut) = text.rsplit_once(',').unwrap_or_default();
        let are_ours = whole.split(',').all(|name| columns.any(|column| column == name))
            && columns.any(|column| column.starts_with(cut));
        let is_whole_file = line.len() as u64 == self.file.metadata()?.len();
        Ok(is_whole_file && (HEADER_START.starts_with(&line) || (is_plain_header(&line) && are_ours)))
    }

    /// Returns the columns, if the first line is a header in the form that this program writes.
    pub fn plain_header(&self) -> io::Result<Option<Vec<String>>> {
        let line = self.first_line()?;
        let header =
            line.strip_suffix(b"\n").map(<[u8]>::trim_ascii_end).filter(|line| is_plain_header(line));
        let columns =
            header.map(|header| String::from_utf8_lossy(header).split(',').map(String::from).collect());
        Ok(columns.filter(|columns: &Vec<String>| !columns.iter().any(String::is_empty)))
    }

    /// Returns the bytes after the last newline.
    pub fn unended_line(&self) -> io::Result<Vec<u8>> {
        let mut tail = Vec::new();
        (&self.file).seek(SeekFrom::Start(self.file.metadata()?.len().saturating_sub(LINE_BYTES)))?;
        (&self.file).read_to_end(&mut tail)?;
        Ok(tail.rsplit(|&byte| byte == b'\n').next().unwrap_or_default().into())
    }

    /// Gives a last line that has no newline its newline, if it is a whole row of `cell_count` cells. Otherwise it
    /// returns that line.
    pub fn end_whole_row(&self, cell_count: usize) -> io::Result<Option<Vec<u8>>> {
        let unended = self.unended_line()?;
        if unended.is_empty() {
            return Ok(None);
        }
        let record =
            csv::ReaderBuilder::new().has_headers(false).from_reader(&unended[..]).into_byte_records().next();
        let is_whole = record.and_then(Result::ok).is_some_and(|cells| cells.len() == cell_count);
        // A line with an odd number of quotes is not whole, and its open quote would swallow the rows that
        // follow.
        if is_whole && unended.iter().filter(|&&byte| byte == b'"').count() % 2 == 0 {
            return self.write_whole(b"\n").map(|()| None);
        }
        Ok(Some(unended))
    }

    pub fn drop_last_bytes(&self, count: usize) -> io::Result<()> {
        self.truncate(self.file.metadata()?.len() - count as u64)
    }

    pub fn write_whole(&self, bytes: &[u8]) -> io::Result<()> {
        let length = self.file.metadata()?.len();
        (&self.file).write_all(bytes).and_then(|()| self.file.sync_data()).inspect_err(|_| {
            let _ = self.truncate(length);
        })
    }

    pub fn truncate(&self, length: u64) -> io::Result<()> {
        if self.file.metadata()?.len() == length {
            return Ok(());
        }
        // Windows does not let a handle that appends shorten a file.
        self.file.set_len(length).or_else(|_| {
            self.file.unlock()?;
            let shortened =
                OpenOptions::new().write(true).open(self.path).and_then(|file| file.set_len(length));
            let _ = self.file.lock();
            shortened
        })
    }
}

impl Drop for LockedFile<'_> {
    /// Unlocks explicitly. Closing the file would not release the lock while a worker that is being started
    /// has a copy of the handle.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

fn is_plain_header(line: &[u8]) -> bool {
    line.starts_with(HEADER_START)
        && line.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b','))
}
