//! The tuner's winners on disk, in one file for each adapter, driver and set of shaders.

use std::io::Write;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Class;
use super::race::Ranking;
use crate::adapter::Adapter;
use crate::ops::shader_hash;
use crate::text::fingerprint;

#[derive(Serialize, Deserialize)]
struct Entry {
    key: String,
    group: String,
    ranking: Ranking,
}

pub struct Cache<'a> {
    adapter: &'a Adapter,
    entries: Vec<Entry>,
}

impl<'a> Cache<'a> {
    /// A file that is missing or damaged is an empty cache.
    pub fn load(adapter: &'a Adapter) -> Self {
        let bytes = path(adapter).and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
        Self { adapter, entries: serde_json::from_slice(&bytes).unwrap_or_default() }
    }

    pub fn ranking(&self, class: &Class) -> Option<&Ranking> {
        self.find(class, |entry| entry.key == class.key())
    }

    /// The ranking of any class in the same group.
    pub fn ranking_in_group(&self, class: &Class) -> Option<&Ranking> {
        self.find(class, |entry| entry.group == class.group())
    }

    /// An entry that makes no sense, or that names a variant which the adapter cannot run, is passed over.
    fn find(&self, class: &Class, matches: impl Fn(&Entry) -> bool) -> Option<&Ranking> {
        let trial = class.trial(1);
        let is_usable = |name: &String| trial.nodes[0].variants_on(self.adapter).any(|v| v.name == *name);
        self.entries.iter().filter(|entry| matches(entry)).map(|entry| &entry.ranking).find(|ranking| {
            (1e3..1e18).contains(&ranking.winner.work_per_second)
                && ranking.contenders.contains(&ranking.winner.variant)
                && ranking.contenders.iter().all(is_usable)
        })
    }

    /// Adds to the file as it is now, since another run may have added to it too. If the file cannot be
    /// written, the only cost is the time to tune again.
    pub fn store(&mut self, class: &Class, ranking: &Ranking) {
        let entry = || Entry { key: class.key(), group: class.group(), ranking: ranking.clone() };
        let mut on_disk = Self::load(self.adapter).entries;
        on_disk.retain(|old| old.key != class.key());
        on_disk.push(entry());
        let _ = replace(self.adapter, &on_disk);
        self.entries.push(entry());
    }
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
    let id = fingerprint([format!("{} {} {}", adapter.label(), adapter.driver, shader_hash())]);
    Some(folder.join(format!("tuning-{id:016x}.json")))
}
