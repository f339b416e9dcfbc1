//! Rows, gathered by the search that they belong to.

use indexmap::IndexMap;

use super::identity::Identity;
use super::{Finding, Peaks, Row, Sensed, Shape, Timed};
use crate::base::text::tidied;
use crate::compute::graph::Footprint;

/// One size of a search, and what was found there.
#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    pub size: u64,
    pub finding: Finding,
    pub footprint: Footprint,
    pub is_past_working_set: bool,
}

/// One round of a speed, or the row in which `bench` sums up all of its rounds.
#[derive(Clone, Debug, PartialEq)]
pub struct Round {
    /// `None` for a bench.
    pub size: Option<u64>,
    pub finding: Finding,
    pub timed: Timed,
    pub peaks: Peaks,
    pub sensed: Sensed,
}

/// What one run found for one test on one device. A bench is a search with no axis and no probes.
#[derive(Clone, Debug)]
pub struct Search {
    /// The row of the smallest size, with the conditions that held at any time in the search. Its shape has only the
    /// settings that were held fixed.
    pub first: Row,
    /// Where `first` stands among the rows, whatever their order in a file.
    place: Place,
    pub probes: Vec<Probe>,
    pub rounds: Vec<Round>,
    /// The number of the first file that has this search.
    pub file: usize,
}

/// A row's round, size and attempt.
type Place = (Option<u32>, Option<u64>, Option<u32>);

impl Search {
    /// Adds a row, from whose shape `size` was taken.
    fn add(&mut self, mut row: Row, size: Option<u64>) {
        let (place, is_past_working_set) =
            ((row.timed.round, size, row.finding.attempt), row.is_past_working_set());
        let finding = std::mem::take(&mut row.finding);
        match size.filter(|_| !row.is_round()) {
            Some(size) => {
                self.probes.push(Probe { size, finding, footprint: row.footprint, is_past_working_set })
            }
            None => self.rounds.push(Round {
                size,
                finding,
                timed: row.timed.clone(),
                peaks: row.peaks,
                sensed: row.sensed.clone(),
            }),
        }
        if place <= self.place {
            std::mem::swap(&mut self.first, &mut row);
            self.place = place;
        }
        // A search that was resumed under a higher cap records the higher cap.
        let (Row { conditions: kept, memory, timed, .. }, other) = (&mut self.first, row.conditions);
        kept.max_memory_bytes = kept.max_memory_bytes.zip(other.max_memory_bytes).map(|(a, b)| a.max(b));
        kept.shared_adapter |= other.shared_adapter;
        kept.tuned &= other.tuned;
        kept.planned_rounds = kept.planned_rounds.max(other.planned_rounds);
        kept.method_version = kept.method_version.max(other.method_version);
        memory.in_use_bytes = memory.in_use_bytes.max(row.memory.in_use_bytes);
        timed.speed_at = timed.speed_at.max(row.timed.speed_at);
        timed.test_name = timed.test_name.take().max(row.timed.test_name);
    }
}

/// Searches, in the order that they began.
#[derive(Default)]
pub struct Searches(IndexMap<(String, usize, Identity, Shape), Search>);

impl Searches {
    /// Rows of two cards never form one search, even if a run went from one to the other.
    pub fn add(&mut self, file: usize, mut row: Row) {
        let size = row.shape.take_size().or(row.shape.axis.map(|_| 1));
        for name in [&mut row.label, &mut row.timed.test_name] {
            *name = name.as_deref().map(tidied).filter(|name| !name.is_empty());
        }
        let is_its_own = |first: &Row| {
            (&first.stamp.run_id, &first.device, &first.label, &first.shape, Identity::sizes(first))
                == (&row.stamp.run_id, &row.device, &row.label, &row.shape, Identity::sizes(&row))
        };
        // Most rows belong to the same search as the row before them, so the last search is tried first.
        if let Some((_, search)) = self.0.last_mut().filter(|(_, search)| is_its_own(&search.first)) {
            return search.add(row, size);
        }
        self.0.last_mut().into_iter().for_each(|(_, search)| search.probes.shrink_to_fit());
        let key = (row.stamp.run_id.clone(), row.device.adapter_index, Identity::of(&row), row.shape.clone());
        let place = (row.timed.round, size, row.finding.attempt);
        let new = || Search { first: row.clone(), place, probes: Vec::new(), rounds: Vec::new(), file };
        self.0.entry(key).or_insert_with(new).add(row, size);
    }

    pub fn into_values(self) -> impl Iterator<Item = Search> {
        self.0.into_values()
    }
}

impl<'a> FromIterator<&'a Row> for Searches {
    fn from_iter<I: IntoIterator<Item = &'a Row>>(rows: I) -> Self {
        let mut searches = Self::default();
        rows.into_iter().for_each(|row| searches.add(0, row.clone()));
        searches
    }
}
