//! Detects another run on the same adapter. Two runs would take memory and time from each other.

use std::cell::Cell;
use std::fs::File;

use super::Listener;
use crate::base::host;
use crate::base::text::fingerprint;
use crate::compute::adapter::Adapter;
use crate::device::tune::Tuned;

/// A shared lock on an empty file, which the system drops however the process ends. The file is in the
/// temporary folder so that other users' runs see it too.
pub struct AdapterLock {
    pub adapter: Adapter,
    /// The host's free memory before this run put anything on the adapter.
    pub host_free_bytes: u64,
    file: Option<File>,
    has_warned: Cell<bool>,
}

impl AdapterLock {
    pub fn new(adapter: &Adapter) -> Self {
        let id = fingerprint([format!("{} {}", adapter.label(), adapter.ordinal)]);
        let path = std::env::temp_dir().join(format!("vramceil-{id:016x}.lock"));
        Self {
            adapter: adapter.clone(),
            host_free_bytes: host::free_bytes(),
            file: File::create_new(&path).or_else(|_| File::open(&path)).ok(),
            has_warned: Cell::new(false),
        }
    }

    /// Takes or renews the shared lock, and returns whether another run holds it too.
    pub fn renew(&self) -> bool {
        let Some(file) = &self.file else { return false };
        let _ = file.unlock();
        let shared = matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock));
        let _ = file.unlock();
        let _ = file.try_lock_shared();
        shared
    }

    /// Keeps the tuner's new winners for later runs, unless the adapter has another user or, by `began_shared`, had one
    /// when the tuning began.
    pub fn save_unless_disturbed(&self, tuned: &Tuned, began_shared: bool) {
        let is_crowded = self.adapter.memory.crowding(self.adapter.kind).is_some();
        if !(self.renew() || began_shared || is_crowded) {
            tuned.save(&self.adapter);
        }
    }

    /// Like [`AdapterLock::renew`], but it warns each time that another run appears.
    pub fn is_shared(&self, listener: &dyn Listener) -> bool {
        let shared = self.renew();
        if !self.has_warned.replace(shared) && shared {
            listener.warn(
                "another vramceil run is using this adapter, so both may find less memory and speed\n  \
                 wait for it to end; until then rows are marked in the column shared_adapter",
            );
        }
        shared
    }
}
