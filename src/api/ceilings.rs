//! The library's interface for reading result files.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::Error;
use crate::results::cells::fields;
use crate::results::{Bound, Capacity, Card};

/// The ceilings in result files, as `vramceil table` gives them.
///
/// ```
/// let results = vramceil::Results::read(["results/published"])?;
/// for ceiling in results.ceilings().iter().filter(|ceiling| ceiling.workload() == "memory") {
///     println!("{} holds {:?} bytes", ceiling.adapter(), ceiling.size());
///     assert_eq!(ceiling.column("axis").as_deref(), Some("bytes"));
/// }
/// # assert!(!results.ceilings().is_empty());
/// # Ok::<(), vramceil::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Results {
    ceilings: Vec<Ceiling>,
    warnings: Vec<String>,
}

/// The largest size of one workload on one card.
#[derive(Clone, Debug)]
pub struct Ceiling(Capacity);

impl Results {
    /// Reads files, and the CSV files directly inside folders.
    pub fn read(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, Error> {
        let paths: Vec<PathBuf> = paths.into_iter().map(|path| path.as_ref().into()).collect();
        let (cards, warnings) = Card::read(&paths, &[])?;
        let ceilings =
            cards.iter().flat_map(Card::grown).map(|cell| Ceiling(cell.capacity.clone())).collect();
        Ok(Self { ceilings, warnings })
    }

    /// The ceilings, one for each card and workload.
    pub fn ceilings(&self) -> &[Ceiling] {
        &self.ceilings
    }

    /// Warnings about input that was left out, such as a row that was cut off.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Ceiling {
    /// The adapter's name, as its driver gives it.
    pub fn adapter(&self) -> &str {
        &self.0.device.adapter
    }

    /// The name of the block or the model. [`Ceiling::column`] gives its settings.
    pub fn workload(&self) -> &str {
        &self.0.shape.workload
    }

    /// The largest size that ran at full speed. `None` if the adapter computes wrongly at every size.
    pub fn size(&self) -> Option<u64> {
        self.0.full_speed_ceiling
    }

    /// Whether the adapter's own limit set [`Ceiling::size`]. If not, the adapter may hold more.
    pub fn is_exact(&self) -> bool {
        self.0.bound == Some(Bound::Exact)
    }

    /// Any column of the capacity row, such as `seq` or `gflops`. `None` if it is empty or unknown.
    pub fn column(&self, name: &str) -> Option<String> {
        match fields(&self.0).remove(name)? {
            Value::Null => None,
            Value::String(text) => Some(text),
            other => Some(other.to_string()),
        }
    }
}
