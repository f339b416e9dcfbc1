//! Pools the searches of any number of runs into one result for each card and workload.

use std::cmp::Reverse;
use std::path::PathBuf;

use indexmap::IndexMap;

use super::names::name_cards;
use super::{Bound, Capacity, Row, Search, Searches, Shape, read_all};
use crate::Error;
use crate::adapter::{AdapterKind, Backend};
use crate::workload::Axis;

/// One workload on one card.
pub struct Cell {
    /// The search that is reported for this cell. `capacity` is its summary.
    pub search: Search,
    pub capacity: Capacity,
    /// The largest size that any run held at full speed.
    pub most: u64,
    /// The smallest size at which any run hung or was reset.
    pub reset_at: Option<u64>,
}

/// All adapters with the same name, backend, driver, memory size, process limit and label. The identical
/// adapters of a fleet are therefore one card.
pub struct Card {
    /// What tables and charts call the card. It differs from the names of the cards that it was pooled with.
    pub name: String,
    /// The number of the first file that has the card.
    file: usize,
    /// One of the card's rows, kept for the columns that describe the card.
    pub row: Row,
    pub cells: IndexMap<Shape, Cell>,
}

impl Cell {
    fn new(search: Search) -> Self {
        let capacity = Capacity::of(&search);
        let reset_at = capacity.first_failed.filter(|_| capacity.ends_in_reset());
        Self { most: capacity.full_speed_ceiling.unwrap_or(0), reset_at, capacity, search }
    }

    /// Orders searches so that the one to report sorts first. A search that had the adapter to itself is
    /// preferred. Next comes the lowest confirmed ceiling or, if none is confirmed, the largest size reached.
    /// A reset is never repeated, so it does not confirm a ceiling.
    fn precedence(&self) -> impl Ord + use<'_> {
        let size = i128::from(self.capacity.full_speed_ceiling.unwrap_or(0));
        let is_open = self.capacity.bound == Some(Bound::AtLeast) || self.capacity.ends_in_reset();
        let first = &self.search.first;
        let newest = Reverse((&first.stamp.run_id, first.device.adapter_index));
        (first.conditions.shared_adapter, is_open, if is_open { -size } else { size }, newest)
    }

    fn merge(&mut self, other: Self) {
        let most = self.most.max(other.most);
        let reset_at = self.reset_at.into_iter().chain(other.reset_at).min();
        if other.precedence() < self.precedence() {
            *self = other;
        }
        (self.most, self.reset_at) = (most, reset_at);
    }
}

impl Card {
    /// Reads result files and folders. Returns the cards, and warnings for the user. Each of `labels`
    /// replaces the labels in the path that has the same index.
    pub fn read(paths: &[PathBuf], labels: &[String]) -> Result<(Vec<Self>, Vec<String>), Error> {
        let mut searches = Searches::default();
        let warnings = read_all(paths, |source, row| {
            searches.add(source.file, Row { label: labels.get(source.path).cloned().or(row.label), ..row })
        })?;
        Ok((Self::pool(searches), warnings))
    }

    /// Groups searches by card. GPUs come before software adapters, and each kind is in the order of its
    /// files. The order of the rows within a file has no effect.
    pub fn pool(searches: Searches) -> Vec<Self> {
        let mut cards = IndexMap::new();
        for search in searches.into_values() {
            let new = || Self {
                name: String::new(),
                file: search.file,
                row: search.first.clone(),
                cells: IndexMap::new(),
            };
            let card = cards.entry(Identity::of(&search.first)).or_insert_with(new);
            match card.cells.get_mut(&search.first.shape) {
                Some(cell) => cell.merge(Cell::new(search)),
                None => drop(card.cells.insert(search.first.shape.clone(), Cell::new(search))),
            }
        }
        cards.sort_by_cached_key(|identity, card| (card.is_software(), card.file, identity.clone()));
        let mut cards: Vec<_> = cards.into_values().collect();
        for card in &mut cards {
            card.cells.sort_by_cached_key(|shape, _| shape.order());
            card.row = card.cells[0].search.first.clone();
        }
        name_cards(&mut cards);
        cards
    }

    pub fn is_software(&self) -> bool {
        self.row.device.adapter_kind == AdapterKind::Software
    }

    pub fn identity(&self) -> Identity {
        Identity::of(&self.row)
    }

    /// The size of the heap. Metal reports no heap, so there it is the recommended working set.
    pub fn memory_bytes(&self) -> Option<u64> {
        self.identity().sizes.0.0
    }

    /// Returns the usable bytes, and whether that figure is exact. It is the ceiling of the `memory`
    /// workload, or else the most bytes that any search held at full speed.
    pub fn usable(&self) -> Option<(u64, Bound)> {
        let held = |cell: &Cell| {
            let bytes = cell.capacity.at_full_speed.as_ref()?.finding.planned_bytes?;
            let is_memory = cell.capacity.shape.axis == Some(Axis::Bytes);
            Some((is_memory, bytes, cell.capacity.bound.filter(|_| is_memory).unwrap_or(Bound::AtLeast)))
        };
        let most = self.grown().filter_map(held).max_by_key(|&(is_memory, bytes, _)| (is_memory, bytes));
        most.map(|(_, bytes, bound)| (bytes, bound))
    }

    pub fn exact_usable_bytes(&self) -> Option<u64> {
        self.usable().filter(|&(_, bound)| bound == Bound::Exact).map(|(bytes, _)| bytes)
    }

    /// Returns the cells that come from a search along an axis, which leaves out those of `bench`.
    pub fn grown(&self) -> impl Iterator<Item = &Cell> + Clone {
        self.cells.values().filter(|cell| cell.capacity.shape.axis.is_some())
    }
}

/// The fields that tell one card from another. The cards of one file are in the order of this key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity {
    kind: AdapterKind,
    backend: Backend,
    name: String,
    driver: String,
    /// The card's memory and the process limit.
    sizes: Reverse<(Option<u64>, Option<u64>)>,
    label: Option<String>,
}

impl Identity {
    fn of(Row { device, label, memory, conditions, .. }: &Row) -> Self {
        let working_set = memory.budget_bytes.filter(|_| device.backend == Backend::Metal);
        Self {
            kind: device.adapter_kind,
            backend: device.backend,
            name: device.adapter.clone(),
            driver: device.driver.clone(),
            sizes: Reverse((memory.heap_bytes.or(working_set), conditions.process_limit_bytes)),
            label: label.clone(),
        }
    }

    pub fn under_any_driver(self) -> Self {
        Self { driver: String::new(), ..self }
    }

    pub fn under_any_label(self) -> Self {
        Self { label: None, ..self }
    }

    pub fn of_any_size(self) -> Self {
        Self { kind: AdapterKind::default(), sizes: Reverse((None, None)), ..self }
    }
}

/// For each workload that all `cards` have searched, returns the capacity of the card that holds the least.
pub fn safe_on_all<'a>(cards: &[&'a Card]) -> Vec<&'a Capacity> {
    let least = |cell: &Cell| {
        let on_each =
            cards.iter().map(|card| card.cells.get(&cell.capacity.shape).map(|cell| &cell.capacity));
        let on_each: Vec<&Capacity> = on_each.collect::<Option<_>>()?;
        on_each.into_iter().min_by_key(|found| {
            (found.full_speed_ceiling, found.is_untried(), found.bound == Some(Bound::AtLeast))
        })
    };
    cards.first().into_iter().flat_map(|card| card.grown()).filter_map(least).collect()
}
