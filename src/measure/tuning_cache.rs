//! The tuner's winners on disk, in one file for each adapter, driver and set of shaders.

use std::io::Write;
use std::path::PathBuf;

use super::Class;
use super::race::Standing;
use crate::adapter::Adapter;
use crate::kernels::{Variant, shader_hash};
use crate::text::fingerprint;

/// A file that is missing or damaged is an empty cache, and an entry that makes no sense is left out.
pub fn load(adapter: &Adapter) -> Vec<(Class, Standing)> {
    let bytes = path(adapter).and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
    let mut standings: Vec<(Class, Standing)> = serde_json::from_slice(&bytes).unwrap_or_default();
    standings.retain(|(class, Standing { winner, contenders })| {
        let trial = class.trial(1);
        let usable: Vec<_> = Variant::all_for(&trial.nodes[0], adapter).collect();
        (1e3..1e18).contains(&winner.work_per_second)
            && contenders.contains(&winner.variant)
            && contenders.iter().all(|variant| usable.contains(variant))
    });
    standings
}

/// A cache that cannot be written costs only the time to tune again.
pub fn store(adapter: &Adapter, class: Class, standing: &Standing) {
    let mut standings = load(adapter);
    standings.push((class, standing.clone()));
    let _ = replace(adapter, &standings);
}

fn replace(adapter: &Adapter, standings: &[(Class, Standing)]) -> Option<()> {
    let path = path(adapter)?;
    let folder = path.parent()?;
    std::fs::create_dir_all(folder).ok()?;
    let mut file = tempfile::NamedTempFile::new_in(folder).ok()?;
    file.write_all(&serde_json::to_vec(standings).ok()?).ok()?;
    file.persist(&path).ok().map(drop)
}

fn path(adapter: &Adapter) -> Option<PathBuf> {
    let chosen = std::env::var_os("VRAMCEIL_CACHE_DIR").filter(|folder| !folder.is_empty());
    let folder = chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("vramceil")))?;
    let id = fingerprint([format!("{} {} {}", adapter.label(), adapter.driver, shader_hash())]);
    Some(folder.join(format!("tuning-{id:016x}.json")))
}
