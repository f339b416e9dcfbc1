//! The tuner's winners on disk, in one file for each adapter, driver and set of shaders.
//!
//! A stale winner would slow every later run in silence. So one is reused only where the same variants would race, and
//! only full trials on an adapter that nothing else used are kept.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Class;
use super::race::Ranking;
use crate::base::text::fingerprint;
use crate::compute::adapter::Adapter;
use crate::compute::ops::shader_hash;

/// The result of one class's race.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    key: String,
    group: String,
    /// The variants that the adapter had for the class.
    candidates: Vec<String>,
    ranking: Ranking,
}

pub struct Cache<'a> {
    adapter: &'a Adapter,
    /// The ids of the kernels that are no candidates.
    barred: &'a BTreeSet<String>,
    entries: Vec<Entry>,
    /// How many of the entries came from the file.
    loaded: usize,
}

impl<'a> Cache<'a> {
    pub fn load(adapter: &'a Adapter, barred: &'a BTreeSet<String>) -> Self {
        let entries = read(adapter);
        Self { adapter, barred, loaded: entries.len(), entries }
    }

    pub fn ranking(&self, class: &Class) -> Option<&Ranking> {
        self.find(class, |entry| entry.key == class.key())
    }

    /// The ranking of any class in the same group.
    pub fn ranking_in_group(&self, class: &Class) -> Option<&Ranking> {
        self.find(class, |entry| entry.group == class.group())
    }

    /// An entry that makes no sense, or that had other candidates, is passed over.
    fn find(&self, class: &Class, matches: impl Fn(&Entry) -> bool) -> Option<&Ranking> {
        let candidates = class.candidates(self.adapter, self.barred);
        let entries = self.entries.iter().filter(|entry| matches(entry) && entry.candidates == candidates);
        entries.map(|entry| &entry.ranking).find(|ranking| {
            (1e3..1e18).contains(&ranking.winner.work_per_second)
                && ranking.contenders.contains(&ranking.winner.variant)
                && ranking.contenders.iter().all(|name| candidates.contains(name))
        })
    }

    /// Adds a ranking in memory alone.
    pub fn add(&mut self, class: &Class, ranking: Ranking) {
        let candidates = class.candidates(self.adapter, self.barred);
        self.entries.push(Entry { key: class.key(), group: class.group(), candidates, ranking });
    }

    pub fn into_added(mut self) -> Vec<Entry> {
        self.entries.split_off(self.loaded)
    }

    /// Adds to the file as it is now, since another run may have added to it too. If the file cannot be
    /// written, the only cost is the time to tune again.
    pub fn save(adapter: &Adapter, added: &[Entry]) {
        if !added.is_empty() {
            let mut entries = read(adapter);
            entries.retain(|old| {
                added.iter().all(|new| (&new.key, &new.candidates) != (&old.key, &old.candidates))
            });
            let _ = replace(adapter, &[&entries, added].concat());
        }
    }
}

/// A file that is missing or damaged is an empty cache.
fn read(adapter: &Adapter) -> Vec<Entry> {
    let bytes = path(adapter).and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
    serde_json::from_slice(&bytes).unwrap_or_default()
}

fn replace(adapter: &Adapter, entries: &[Entry]) -> Option<()> {
    let path = path(adapter)?;
    let folder = path.parent()?;
    std::fs::create_dir_all(folder).ok()?;
    let mut file = tempfile::NamedTempFile::new_in(folder).ok()?;
    file.write_all(&serde_json::to_vec(entries).ok()?).ok()?;
    file.persist(&path).ok().map(drop)
}

fn path(adapter: &Adapter) -> Option<PathBuf> {
    let chosen = std::env::var_os("VRAMCEIL_CACHE_DIR").filter(|folder| !folder.is_empty());
    let folder = chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("vramceil")))?;
    // The kind and the memory set the size of a trial, and how its work is cut.
    let Adapter { driver, kind, memory, .. } = adapter;
    let id = fingerprint([format!(
        "{} {driver} {kind:?} {:?} {}",
        adapter.label(),
        memory.heap_bytes,
        shader_hash()
    )]);
    Some(folder.join(format!("tuning-{id:016x}.json")))
}
