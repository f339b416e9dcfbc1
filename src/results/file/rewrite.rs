//! Rewrites a file's rows with this version's columns. A kill at any moment leaves a whole copy of them.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::{LockedFile, unwritable};
use crate::Error;
use crate::results::Row;
use crate::results::columns::{csv_header, csv_record};
use crate::results::read::read_open;

/// Rewrites the file. With `keeps_original`, it also saves a copy of the original and returns that copy's
/// path.
pub fn in_current_form(file: &LockedFile, keeps_original: bool) -> Result<Option<PathBuf>, Error> {
    let unwritable = |error| unwritable(file.path, &error);
    // A symbolic link is resolved, so that its target is replaced and the link stays a link.
    let path = file.path.canonicalize().map_err(unwritable)?;
    let draft = beside(&path, ".part").map_err(unwritable)?;
    let mut writer = BufWriter::new(draft.as_file());
    let mut written = writer.write_all(&csv_header(&Row::default()));
    let mut write = |row: Row| {
        if written.is_ok() {
            written = writer.write_all(&csv_record(&row));
        }
    };
    read_open(file.path, file.rewound().map_err(unwritable)?, &mut write, &mut Vec::new())?;
    written.and_then(|()| writer.into_inner()?.sync_all()).map_err(unwritable)?;

    let copy = keeps_original.then(|| keep_copy(file)).transpose().map_err(unwritable)?;
    // This uses `rename`, because on Windows `persist` cannot replace a file that is open.
    let mut draft = draft.into_temp_path();
    if std::fs::rename(&draft, &path).is_err() {
        return overwrite(file, &draft, copy);
    }
    draft.disable_cleanup(true);
    // The rename must reach the disk before the rows that follow it. Errors are ignored, because Windows
    // cannot open a folder.
    let _ = path.parent().map(|folder| File::open(folder).and_then(|folder| folder.sync_all()));
    Ok(copy)
}

/// Puts the contents of `draft` in the file itself, for exFAT and network shares, which cannot rename onto an open
/// file. A copy of the original exists until that is done, and longer if one was to be `kept`.
fn overwrite(file: &LockedFile, draft: &Path, kept: Option<PathBuf>) -> Result<Option<PathBuf>, Error> {
    let copy =
        kept.clone().map_or_else(|| keep_copy(file), Ok).map_err(|error| unwritable(file.path, &error))?;
    let written =
        std::fs::read(draft).and_then(|rows| file.truncate(0).and_then(|()| file.write_whole(&rows)));
    written.map_err(|error| {
        let cause = format!("cannot write {} again: {error}", file.path.display());
        Error::environment(cause, format_args!("its rows are intact in {}", copy.display()))
    })?;
    if kept.is_none() {
        let _ = std::fs::remove_file(copy);
    }
    Ok(kept)
}

/// Saves a copy of the file beside it, and returns the copy's path.
pub fn keep_copy(file: &LockedFile) -> io::Result<PathBuf> {
    let mut copy = beside(&file.path.canonicalize()?, ".orig")?;
    io::copy(&mut file.rewound()?, &mut copy)?;
    copy.as_file().sync_all()?;
    Ok(copy.keep()?.1)
}

/// Creates a temporary file in the folder of `path`, with the same permissions and, if allowed, the same
/// owner.
fn beside(path: &Path, suffix: &str) -> io::Result<NamedTempFile> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let prefix = format!("{}.", name.to_string_lossy());
    let file = tempfile::Builder::new().prefix(&prefix).suffix(suffix).tempfile_in(folder)?;
    let original = path.metadata()?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let _ = fchown(&file, None, Some(original.gid()));
        let _ = fchown(&file, Some(original.uid()), None);
    }
    // An error is ignored, because some file systems have no permissions.
    let _ = file.as_file().set_permissions(original.permissions());
    Ok(file)
}
