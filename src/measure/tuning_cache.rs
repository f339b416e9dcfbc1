//! The tuner's winners on disk, in one file for each adapter, driver and set of shaders.

use std::hash::Hasher;
use std::io::Write;
use std::path::PathBuf;

use super::{Choices, Class};
use crate::adapter::Adapter;
use crate::kernels::{Variant, shader_hash};
use crate::plan::Choice;

/// A file that is missing or damaged is an empty cache, and an entry that makes no sense is left out.
pub fn load(adapter: &Adapter) -> Choices {
    let bytes = path(adapter).and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
    let mut choices: Choices = serde_json::from_slice(&bytes).unwrap_or_default();
    choices.0.retain(|(class, choice)| {
        if matches!(class, Class::Attention(0) | Class::AttentionBackward(0)) {
            return false;
        }
        let trial = class.trial(1);
        (1e3..1e18).contains(&choice.work_per_second)
            && Variant::all_for(&trial.nodes[0], adapter).any(|variant| variant == choice.variant)
    });
    choices
}

/// A cache that cannot be written costs only the time to tune again.
pub fn store(adapter: &Adapter, class: Class, choice: Choice) {
    let mut choices = load(adapter);
    choices.0.push((class, choice));
    let _ = replace(adapter, &choices);
}

fn replace(adapter: &Adapter, choices: &Choices) -> Option<()> {
    let path = path(adapter)?;
    let folder = path.parent()?;
    std::fs::create_dir_all(folder).ok()?;
    let mut file = tempfile::NamedTempFile::new_in(folder).ok()?;
    file.write_all(&serde_json::to_vec(choices).ok()?).ok()?;
    file.persist(&path).ok().map(drop)
}

fn path(adapter: &Adapter) -> Option<PathBuf> {
    let chosen = std::env::var_os("VRAMCEIL_CACHE_DIR").filter(|folder| !folder.is_empty());
    let folder = chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("vramceil")))?;
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(format!("{} {} {}", adapter.label(), adapter.driver, shader_hash()).as_bytes());
    Some(folder.join(format!("tuning-{:016x}.json", hasher.finish())))
}
