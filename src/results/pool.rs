//! Pools the searches of any number of runs into one result for each card and test.

use std::path::PathBuf;

use indexmap::IndexMap;

use super::identity::Identity;
use super::names::{name_cards, name_tests, title_tests};
use super::{Bound, Ceiling, Cell, Peaks, Row, Search, Searches, Shape, read_all};
use crate::Error;
use crate::base::groups::grouped;
use crate::compute::adapter::AdapterKind;
use crate::workload::Axis;

/// All adapters with the same name, backend, driver, memory size, process limit and label. The identical
/// adapters of a fleet are therefore one card.
#[derive(Debug)]
pub struct Card {
    /// What tables and charts call the card. It differs from the names of the cards that it was pooled with.
    pub name: String,
    /// One of the card's rows, kept for the columns that describe the card.
    pub row: Row,
    pub cells: IndexMap<Shape, Cell>,
    /// Whether the user chose it as the card that ratios are taken to.
    pub is_baseline: bool,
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
        let mut searches = Vec::from_iter(searches.into_values());
        part_models(&mut searches);
        let mut groups = grouped(searches.into_iter().map(|search| (Identity::of(&search.first), search)));
        groups.sort_by_cached_key(|identity, searches| {
            let is_software = searches[0].first.device.adapter_kind == AdapterKind::Software;
            (is_software, searches.iter().map(|search| search.file).min(), identity.clone())
        });
        named(groups.into_values().map(Self::decide).collect())
    }

    /// Gives each adapter of one run a card of its own, with only `tests`, in their order.
    pub fn of_run(rows: &[Row], tests: &[Shape]) -> Vec<Self> {
        let searches = Searches::from_iter(rows).into_values();
        let groups = grouped(searches.map(|search| (search.first.device.adapter_index, search)));
        let mut cards = named(groups.into_values().map(Self::decide).collect());
        for card in &mut cards {
            card.cells = tests.iter().filter_map(|shape| card.cells.swap_remove_entry(shape)).collect();
        }
        cards.retain(|card| !card.cells.is_empty());
        cards
    }

    /// Decides `memory` first, because the other tests are judged by the memory that it found.
    fn decide(searches: Vec<Search>) -> Self {
        let mut tests = grouped(searches.into_iter().map(|search| (search.first.shape.clone(), search)));
        tests.sort_by_cached_key(|shape, _| (shape.axis != Some(Axis::Bytes), shape.order()));
        let (mut cells, mut usable_bytes) = (IndexMap::new(), None);
        for (shape, searches) in tests {
            let is_memory = shape.axis == Some(Axis::Bytes);
            let cell = Cell::decide(searches, usable_bytes.filter(|_| !is_memory));
            usable_bytes = usable_bytes.max(cell.capacity.exact_size().filter(|_| is_memory));
            cells.insert(shape, cell);
        }
        cells.sort_by_cached_key(|shape, _| shape.order());
        Self { name: String::new(), row: cells[0].search.first.clone(), cells, is_baseline: false }
    }

    pub fn is_software(&self) -> bool {
        self.row.device.adapter_kind == AdapterKind::Software
    }

    pub fn identity(&self) -> Identity {
        Identity::of(&self.row)
    }

    /// The size of the heap. Metal reports no heap, so there it is the recommended working set.
    pub fn memory_bytes(&self) -> Option<u64> {
        self.row.memory.card_bytes(self.row.device.backend)
    }

    /// Returns the usable bytes, and whether that figure is exact. It is the ceiling of the `memory`
    /// workload, or else the most bytes that any search held at full speed.
    pub fn usable(&self) -> Option<(u64, Bound)> {
        let held = |cell: &Cell| {
            let bytes = cell.capacity.at_full_speed.as_ref()?.finding.planned_bytes?;
            let is_memory = cell.shape().axis == Some(Axis::Bytes);
            Some((is_memory, bytes, cell.ceiling?.bound().filter(|_| is_memory).unwrap_or(Bound::AtLeast)))
        };
        let most = self.grown().filter_map(held).max_by_key(|&(is_memory, bytes, _)| (is_memory, bytes));
        most.map(|(_, bytes, bound)| (bytes, bound))
    }

    /// The adapter's own limits.
    pub fn peaks(&self) -> Option<Peaks> {
        Some(self.source_of_peaks()?.speed.as_ref().ok()?.peaks)
    }

    /// A test from the newest of the runs that measured the adapter's own limits in the most rounds.
    pub fn source_of_peaks(&self) -> Option<&Cell> {
        let timed = self.cells.values().filter_map(|cell| Some((cell, cell.speed.as_ref().ok()?.rounds)));
        timed.max_by_key(|&(cell, rounds)| (rounds, &cell.source().stamp.run_id)).map(|(cell, _)| cell)
    }

    /// Returns the cells that come from a search along an axis, which leaves out the benches.
    pub fn grown(&self) -> impl Iterator<Item = &Cell> + Clone {
        self.cells.values().filter(|cell| cell.ceiling.is_some())
    }
}

/// Up to method 2, a config's hash left out which layers have a window. Two searches are of different models if one has the
/// larger cache at a size that is not larger. The later one's hash then gets a mark.
fn part_models(searches: &mut [Search]) {
    let caches = |search: &Search| {
        Vec::from_iter(
            search.probes.iter().filter_map(|probe| Some((probe.size, probe.footprint.kv_cache_bytes?))),
        )
    };
    let exceeds = |one: &[(u64, u64)], other: &[(u64, u64)]| {
        one.iter().any(|a| other.iter().any(|b| a.0 <= b.0 && a.1 > b.1))
    };
    let is_doubtful = |first: &Row| {
        first.conditions.method_version <= 2
            && first.shape.config_hash.is_some()
            && first.shape.kv_dtype.is_some()
    };
    let mut doubtful = Vec::from_iter(searches.iter_mut().filter(|search| is_doubtful(&search.first)));
    doubtful.sort_by(|a, b| a.first.stamp.run_id.cmp(&b.first.stamp.run_id));
    let mut models: IndexMap<Shape, Vec<_>> = IndexMap::new();
    for search in doubtful {
        let (own, known) = (caches(search), models.entry(search.first.shape.clone()).or_default());
        let same = known.iter().position(|other: &Vec<_>| !exceeds(&own, other) && !exceeds(other, &own));
        search
            .first
            .shape
            .config_hash
            .iter_mut()
            .for_each(|hash| *hash += &"+".repeat(same.unwrap_or(known.len())));
        known.extend(same.is_none().then_some(own));
    }
}

fn named(mut cards: Vec<Card>) -> Vec<Card> {
    name_cards(&mut cards);
    let names = name_tests(cards.iter().flat_map(|card| card.cells.values()).map(Cell::given_name));
    let titles = title_tests(cards.iter().flat_map(|card| card.cells.values()), &names);
    for (shape, cell) in cards.iter_mut().flat_map(|card| &mut card.cells) {
        (cell.test, cell.title) = (names[shape].clone(), titles[shape].clone());
    }
    cards
}

/// For each test that all `cards` have searched, returns the card that holds the least, and its cell.
pub fn safe_on_all(cards: &[Card]) -> Vec<(&Card, &Cell)> {
    let least = |cell: &Cell| {
        let on_each: Vec<_> =
            cards.iter().map(|card| Some((card, card.cells.get(cell.shape())?))).collect::<Option<_>>()?;
        let rank =
            |ceiling: Ceiling| (ceiling.size(), ceiling.is_open(), ceiling.bound() != Some(Bound::Exact));
        on_each.into_iter().min_by_key(|(_, cell)| cell.ceiling.map(rank))
    };
    cards.first().into_iter().flat_map(|card| card.grown()).filter_map(least).collect()
}
