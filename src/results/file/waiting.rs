//! Keeps rows beside a result file while another program, such as Excel, lets nobody write to it.

use std::io;
use std::path::{Path, PathBuf};

/// The file in which the rows of `path` wait. It is a result file too, but no folder or wildcard lists it as one.
pub fn waiting_path(path: &Path) -> PathBuf {
    path.with_added_extension("waiting")
}

/// Whether another program has the file open, and does not share it. On Linux, a Windows share calls that busy.
pub fn is_held(error: &io::Error) -> bool {
    const SHARING_VIOLATION: i32 = 32;
    const LOCK_VIOLATION: i32 = 33;
    error.kind() == io::ErrorKind::ResourceBusy
        || (cfg!(windows) && matches!(error.raw_os_error(), Some(SHARING_VIOLATION | LOCK_VIOLATION)))
}
