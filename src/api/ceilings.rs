//! The library's interface for reading result files.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::Error;
use crate::results::columns::fields;
use crate::results::{Bound, CapacityRow, Card, Caveats, Cell};

/// The ceilings and the speeds in result files, as `vramceil table` gives them.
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
    benches: Vec<Ceiling>,
    warnings: Vec<String>,
}

/// The result of one test on one card: the largest size of a search, and the speed.
#[derive(Clone, Debug)]
pub struct Ceiling {
    row: CapacityRow,
    size: Option<u64>,
    caveats: Caveats,
}

/// A speed, from rounds that each had a new process.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Speed {
    /// The median of the rounds.
    pub value: f64,
    /// `tokens/s`, `GFLOP/s` or `GB/s`.
    pub unit: String,
    /// The size along the axis of a search at which it was measured. Speeds at different sizes do not compare.
    pub at: Option<u64>,
    /// The 90% confidence interval, which one round cannot give.
    pub interval: Option<(f64, f64)>,
}

impl Results {
    /// Reads files, and the CSV files directly inside folders.
    pub fn read(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, Error> {
        let paths: Vec<PathBuf> = paths.into_iter().map(|path| path.as_ref().into()).collect();
        let (cards, warnings) = Card::read(&paths, &[])?;
        let all = cards.iter().flat_map(|card| card.cells.values().map(move |cell| Ceiling::new(card, cell)));
        let (ceilings, benches) = all.partition(|result| result.row.shape.axis.is_some());
        Ok(Self { ceilings, benches, warnings })
    }

    /// The ceilings, one for each card and search.
    pub fn ceilings(&self) -> &[Ceiling] {
        &self.ceilings
    }

    /// The results of fixed shapes, which have a speed and no size.
    pub fn benches(&self) -> &[Ceiling] {
        &self.benches
    }

    /// Warnings about input that was left out, such as a row that was cut off.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Ceiling {
    pub(super) fn new(card: &Card, cell: &Cell) -> Self {
        let size = cell.ceiling.and_then(|ceiling| ceiling.size());
        Self { row: CapacityRow::new(card, cell), size, caveats: cell.caveats.clone() }
    }

    /// What tables call the card.
    pub fn card(&self) -> &str {
        &self.row.card
    }

    /// What tables call the test.
    pub fn test(&self) -> &str {
        &self.row.test
    }

    /// The adapter's name, as its driver gives it.
    pub fn adapter(&self) -> &str {
        &self.row.device.adapter
    }

    /// The name of the block or the model. [`Ceiling::column`] gives its settings.
    pub fn workload(&self) -> &str {
        &self.row.shape.workload
    }

    /// The largest size that ran at full speed. `None` for a bench, and if the adapter computes wrongly at
    /// every size.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    /// Whether the adapter's own limit set [`Ceiling::size`]. If not, the adapter may hold more.
    pub fn is_exact(&self) -> bool {
        self.row.bound == Some(Bound::Exact)
    }

    /// The speed. If there is none, [`Ceiling::caveats`] says why.
    pub fn speed(&self) -> Option<Speed> {
        let row = &self.row;
        let interval = row.speed_low.zip(row.speed_high);
        Some(Speed { value: row.speed?, unit: row.speed_unit?.to_string(), at: row.speed_at, interval })
    }

    /// The words of the column `caveats`, such as `untuned` or `shared`.
    pub fn caveats(&self) -> Vec<String> {
        self.caveats.iter().map(ToString::to_string).collect()
    }

    /// Any column of the capacity row, such as `seq` or `gflops`. `None` if it is empty or unknown.
    pub fn column(&self, name: &str) -> Option<String> {
        match fields(&self.row).remove(name)? {
            Value::Null => None,
            Value::String(text) => Some(text),
            other => Some(other.to_string()),
        }
    }
}
