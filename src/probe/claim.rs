//! Noticing another run on the same adapter. Each would take memory and time from the other.

use std::fs::File;

use crate::adapter::Adapter;
use crate::text::fingerprint;

/// A shared lock on an empty file, which the system drops however the process ends. The file is in the
/// temporary folder so that other users' runs see it too.
pub struct Claim {
    pub adapter: Adapter,
    file: Option<File>,
}

impl Claim {
    pub fn new(adapter: &Adapter) -> Self {
        let id = fingerprint([format!("{} {}", adapter.label(), adapter.ordinal)]);
        let path = std::env::temp_dir().join(format!("vramceil-{id:016x}.lock"));
        Self { adapter: adapter.clone(), file: File::create_new(&path).or_else(|_| File::open(&path)).ok() }
    }

    /// Takes or renews the claim, and says whether another run has one too.
    pub fn is_shared(&self) -> bool {
        let Some(file) = &self.file else { return false };
        let _ = file.unlock();
        let shared = matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock));
        let _ = file.unlock();
        let _ = file.try_lock_shared();
        shared
    }
}
