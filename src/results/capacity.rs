//! Summarises the probes of a search as its ceiling, the reason that it stopped, and its speed.

use serde::Serialize;

use super::bracket::{Bracket, by_size};
use super::{DeviceInfo, Evidence, Finding, Probe, Row, Search, Searches, Shape};
use crate::measure::Roofline;
use crate::status::Status;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    Exact,
    AtLeast,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Capacity {
    #[serde(flatten)]
    pub device: DeviceInfo,
    #[serde(flatten)]
    pub shape: Shape,
    /// This is `None` if the adapter computes wrongly at every size, which says nothing about its memory.
    pub ceiling: Option<u64>,
    pub first_failed: Option<u64>,
    pub full_speed_ceiling: Option<u64>,
    pub bound: Option<Bound>,
    /// This is `None` if the search was cut short.
    pub stopped_by: Option<Status>,
    pub planned_bytes: Option<u64>,
    pub evidence: Option<Evidence>,
    pub gflops: Option<f64>,
    pub gbps: Option<f64>,
    pub tokens_per_s: Option<f64>,
    pub roofline_share: Option<f64>,
    pub heap_bytes: Option<u64>,
    pub run_id: String,
    pub first_spilled: Option<u64>,
    pub budget_bytes: Option<u64>,
    pub label: Option<String>,
    #[serde(skip)]
    pub roofline: Roofline,
    /// The probe at `full_speed_ceiling`, which is the one that tables show.
    #[serde(skip)]
    pub at_full_speed: Option<Probe>,
    /// The smallest size that is known to be too large for the card.
    #[serde(skip)]
    pub first_beyond: Option<u64>,
    /// The probe that ended the search.
    #[serde(skip)]
    pub stop: Option<Finding>,
}

impl Capacity {
    /// Returns one capacity for each search in `rows`, in the order that the searches began.
    pub fn of_rows(rows: &[Row]) -> Vec<Self> {
        Searches::from_iter(rows).into_values().map(|search| Self::of(&search)).collect()
    }

    /// Summarises a search. Reordering or duplicating its probes changes nothing, because result files get
    /// sorted and copied.
    pub fn of(search: &Search) -> Self {
        let (Search { first, probes, .. }, bracket) = (search, Bracket::of(search));
        let is_below =
            |probe: &Probe, limit: Option<&Probe>| limit.is_none_or(|limit| probe.size < limit.size);
        let top =
            probes.iter().filter(|probe| probe.finding.is_verified() && is_below(probe, bracket.failure));
        let top = top.max_by_key(by_size);
        let (stop, bound) = bracket.ending();
        let is_wrong = |stop: &Probe| stop.finding.status == Status::WrongResult;
        let broken = top.is_none() && stop.is_some_and(is_wrong);
        let ceiling = |probe: Option<&Probe>| (!broken).then(|| probe.map_or(0, |probe| probe.size));
        let at_top = top.map(|probe| probe.finding.clone()).unwrap_or_default();
        Self {
            device: first.device.clone(),
            shape: first.shape.clone(),
            ceiling: ceiling(top),
            first_failed: bracket.failure.map(|probe| probe.size),
            full_speed_ceiling: ceiling(bracket.full_speed),
            bound: (!broken).then_some(bound),
            stopped_by: stop.map(|stop| stop.finding.status),
            // If no size fits, this is the bytes that the smallest size tried would need.
            planned_bytes: top
                .or(probes.iter().min_by_key(by_size))
                .and_then(|probe| probe.finding.planned_bytes),
            evidence: at_top.evidence,
            gflops: at_top.gflops,
            gbps: at_top.gbps,
            tokens_per_s: at_top.tokens_per_s,
            roofline_share: at_top.roofline_share,
            heap_bytes: first.memory.heap_bytes,
            run_id: first.stamp.run_id.clone(),
            first_spilled: bracket.spill().map(|probe| probe.size),
            budget_bytes: first.memory.budget_bytes,
            label: first.label.clone(),
            roofline: first.roofline,
            at_full_speed: bracket.full_speed.cloned(),
            first_beyond: bracket
                .beyond
                .or(stop.filter(|stop| stop.is_past_working_set))
                .map(|probe| probe.size),
            stop: stop.map(|stop| stop.finding.clone()),
        }
    }

    pub fn is_unsupported(&self) -> bool {
        self.stopped_by == Some(Status::Unsupported) && self.at_full_speed.is_none()
    }

    /// Whether the search ended without learning whether even the smallest size fits.
    pub fn is_untried(&self) -> bool {
        (self.full_speed_ceiling, self.bound) == (Some(0), Some(Bound::AtLeast)) && !self.is_unsupported()
    }

    /// If no size ran for want of memory, returns the bytes that the smallest size that was tried needs.
    pub fn needed_bytes(&self) -> Option<u64> {
        let is_guarded =
            matches!(self.stopped_by, Some(Status::MaxMemory | Status::Budget | Status::HostGuard));
        let lacks_memory = is_guarded || self.bound == Some(Bound::Exact);
        self.planned_bytes.filter(|_| self.full_speed_ceiling == Some(0) && lacks_memory)
    }

    /// Whether no size fits. A size that a guard kept from being tried cannot fit if it needs more than
    /// `usable_bytes`, the memory that the card was found to have.
    pub fn fits_no_size(&self, usable_bytes: Option<u64>) -> bool {
        let is_too_large =
            self.needed_bytes().zip(usable_bytes).is_some_and(|(needed, usable)| needed > usable);
        is_too_large || (self.full_speed_ceiling, self.bound) == (Some(0), Some(Bound::Exact))
    }

    /// Returns this capacity, with an exact ceiling of 0 if no size fits in `usable_bytes`.
    pub fn given_memory(&self, usable_bytes: Option<u64>) -> Self {
        let bound = self.fits_no_size(usable_bytes).then_some(Bound::Exact).or(self.bound);
        Self { bound, ..self.clone() }
    }

    pub fn is_broken(&self) -> bool {
        self.ceiling.is_none()
    }

    /// Whether a hang or a reset ended the search. After either, the search neither repeats the probe nor
    /// narrows the ceiling.
    pub fn ends_in_reset(&self) -> bool {
        self.stop.as_ref().is_some_and(Finding::may_be_reset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::status::Status::*;
    use crate::workload::{Axis, Block, Workload};

    /// Returns the capacity of rows in the form of method version 1, which have no `attempt` and whose spills
    /// are verified.
    fn capacity(probes: &[(u64, Status)]) -> Capacity {
        let row = |&(batch, status)| Row {
            shape: Shape::new(&Workload { batch, ..Workload::new(Block::Ffn) }, Some(Axis::Batch)),
            finding: Finding {
                status,
                evidence: (status == Spill).then_some(Evidence::Full),
                planned_bytes: Some(100 * batch),
                ..Finding::default()
            },
            ..Row::default()
        };
        let mut capacities = Capacity::of_rows(&probes.iter().map(row).collect::<Vec<_>>());
        assert_eq!(capacities.len(), 1);
        capacities.remove(0)
    }

    #[test]
    fn a_stop_by_the_adapter_is_exact() {
        let found = capacity(&[(4, Ok), (8, Killed), (6, Ok), (7, DriverOom)]);
        assert_eq!((found.ceiling, found.first_failed, found.planned_bytes), (Some(6), Some(7), Some(600)));
        assert_eq!((found.bound, found.stopped_by), (Some(Bound::Exact), Some(DriverOom)));
    }

    #[test]
    fn a_stop_of_ours_is_at_least_and_is_no_failure() {
        let found = capacity(&[(4, Ok), (5, HostGuard)]);
        assert_eq!((found.ceiling, found.first_failed, found.bound), (Some(4), None, Some(Bound::AtLeast)));
        let found = capacity(&[(4, Ok), (8, Killed), (6, TimeLimit)]);
        assert_eq!(
            (found.first_failed, found.bound, found.stopped_by),
            (Some(8), Some(Bound::AtLeast), Some(TimeLimit))
        );
    }

    #[test]
    fn a_limit_that_was_raised_no_longer_counts() {
        let found = capacity(&[(4, Ok), (8, DriverOom), (7, Ok), (5, MaxMemory)]);
        assert_eq!(
            (found.ceiling, found.bound, found.stopped_by),
            (Some(7), Some(Bound::Exact), Some(DriverOom))
        );
    }

    #[test]
    fn a_search_that_was_interrupted_before_it_narrowed_is_at_least() {
        let found = capacity(&[(4, Ok), (8, DriverOom)]);
        assert_eq!(
            (found.first_failed, found.bound, found.stopped_by),
            (Some(8), Some(Bound::AtLeast), None)
        );
        assert_eq!(capacity(&[(4, Ok), (8, Hung)]).bound, Some(Bound::Exact), "a hang is never narrowed");
    }

    #[test]
    fn a_spill_parts_the_two_ceilings() {
        let found = capacity(&[(10, Ok), (20, Spill), (15, Ok), (16, Spill)]);
        assert_eq!((found.full_speed_ceiling, found.ceiling, found.first_failed), (Some(15), Some(20), None));
        assert_eq!((found.bound, found.stopped_by), (Some(Bound::Exact), Some(Spill)));
    }

    #[test]
    fn a_spill_is_named_even_if_the_search_ended_before_it_was_narrowed() {
        for ending in [&[(150, TimeLimit)][..], &[(200, TimeLimit)], &[]] {
            let found = capacity(&[&[(100, Ok), (200, Spill), (200, Spill)], ending].concat());
            assert_eq!((found.full_speed_ceiling, found.first_spilled), (Some(100), Some(200)));
            assert_eq!((found.bound, found.stopped_by), (Some(Bound::AtLeast), Some(Spill)));
        }
    }

    #[test]
    fn a_lone_kill_and_a_hang_before_any_size_ran_are_not_exact() {
        let found = capacity(&[(16, Ok), (32, Killed), (24, Ok), (31, Ok)]);
        assert_eq!((found.bound, found.first_beyond), (Some(Bound::AtLeast), None));
        assert_eq!(capacity(&[(16, Ok), (32, Killed), (24, Killed), (23, Ok)]).bound, Some(Bound::Exact));
        assert!(capacity(&[(16, Hung)]).is_untried());
    }

    #[test]
    fn nothing_fitting_is_zero_but_a_wrong_result_at_the_smallest_size_is_no_ceiling() {
        assert_eq!(capacity(&[(2, DriverOom), (1, DriverOom)]).ceiling, Some(0));
        assert!(capacity(&[(2, WrongResult), (1, WrongResult)]).is_broken());
    }
}
