//! Treats Ctrl-C as a request to stop cleanly, so that the results so far are saved and shown.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::{Error, ErrorKind};

/// The exit code that a shell reports for a command that Ctrl-C ended.
pub const EXIT_CODE: u8 = 130;

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// The user asked to stop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interrupted;

impl From<Interrupted> for Error {
    fn from(_: Interrupted) -> Self {
        Self::new(ErrorKind::Interrupted, "the work was interrupted", "start it again")
    }
}

/// Installs the signal handlers. If one cannot be set, its signal just ends the process, which does not lose
/// any row either.
pub fn install() {
    for signal in [SIGINT, SIGTERM] {
        let _ = flag::register(signal, REQUESTED.clone());
    }
    // A write past `ulimit -f` should fail like one to a full disk, not end the process halfway.
    #[cfg(unix)]
    let _ = flag::register(signal_hook::consts::SIGXFSZ, Arc::default());
}

pub fn check() -> Result<(), Interrupted> {
    if REQUESTED.load(Ordering::Relaxed) { Err(Interrupted) } else { Ok(()) }
}
