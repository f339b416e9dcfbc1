//! Rows, gathered by the search that they belong to.

use indexmap::IndexMap;

use super::{Conditions, DeviceInfo, Finding, Row, Shape};
use crate::graph::Footprint;

/// One size of a search, and what was found there.
#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    pub size: u64,
    pub finding: Finding,
    pub footprint: Footprint,
    pub is_past_working_set: bool,
}

/// What one run found for one workload on one device. A `bench` is a search with no axis and one size.
#[derive(Clone, Debug)]
pub struct Search {
    /// The search's first row. Its shape has only the settings that were held fixed.
    pub first: Row,
    pub probes: Vec<Probe>,
    /// The number of the first file that has this search.
    pub file: usize,
}

impl Search {
    /// Adds a probe. A search that was resumed under a higher cap records the higher cap. A search counts as
    /// shared if any of its probes shared the adapter.
    fn add(&mut self, probe: Probe, conditions: &Conditions) {
        let Conditions { max_memory_bytes: cap, shared_adapter, .. } = &mut self.first.conditions;
        *cap = cap.zip(conditions.max_memory_bytes).map(|(earlier, later)| earlier.max(later));
        *shared_adapter |= conditions.shared_adapter;
        self.probes.push(probe);
    }
}

/// Searches, in the order that they began.
#[derive(Default)]
pub struct Searches(IndexMap<(String, DeviceInfo, Option<String>, Shape), Search>);

impl Searches {
    pub fn add(&mut self, file: usize, mut row: Row) {
        let size = row.shape.take_size().unwrap_or(1);
        let is_past_working_set = row.is_past_working_set();
        let finding = std::mem::take(&mut row.finding);
        let probe = Probe { size, finding, footprint: row.footprint, is_past_working_set };
        let is_its_own = |first: &Row| {
            (&first.stamp.run_id, &first.device, &first.label, &first.shape)
                == (&row.stamp.run_id, &row.device, &row.label, &row.shape)
        };
        // Most rows belong to the same search as the row before them, so the last search is tried first.
        if let Some((_, search)) = self.0.last_mut().filter(|(_, search)| is_its_own(&search.first)) {
            return search.add(probe, &row.conditions);
        }
        self.0.last_mut().into_iter().for_each(|(_, search)| search.probes.shrink_to_fit());
        let key = (row.stamp.run_id.clone(), row.device.clone(), row.label.clone(), row.shape.clone());
        let new = || Search { first: row.clone(), probes: Vec::new(), file };
        self.0.entry(key).or_insert_with(new).add(probe, &row.conditions);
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
