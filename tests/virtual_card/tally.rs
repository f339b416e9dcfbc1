//! If `VIRTUAL_CARD_TALLY` names a file, each submit adds a line to it. The line has the process, the submit's dispatches,
//! the workgroups of its largest one, and the nanoseconds of CPU time that its thread has used so far.

use std::fs::File;
use std::io::Write;
use std::sync::LazyLock;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::pace::Work;

static FILE: LazyLock<Option<File>> = LazyLock::new(|| {
    let path = std::env::var_os("VIRTUAL_CARD_TALLY")?;
    Some(File::options().append(true).create(true).open(path).unwrap())
});

pub fn is_kept() -> bool {
    FILE.is_some()
}

pub fn add(work: &[Work]) {
    let Some(mut file) = FILE.as_ref() else { return };
    let dispatches: u64 = work.iter().map(|work| work.dispatches).sum();
    let largest = work.iter().map(|work| work.largest_grid).max().unwrap_or(0);
    let used = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap().as_nanos();
    file.write_all(format!("{} {dispatches} {largest} {used}\n", std::process::id()).as_bytes()).unwrap();
}
