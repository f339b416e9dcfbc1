//! Summarises the probes of a search as the largest size that ran, and the reason that it stopped.

use serde::Serialize;

use super::bracket::{Bracket, by_size};
use super::{Evidence, Finding, Probe, Row, Search, Searches};
use crate::base::status::Status;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    Exact,
    AtLeast,
}

/// What one search's own probes show. The [`Ceiling`](super::Ceiling) that outputs give also takes account of the
/// card's other searches.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Capacity {
    /// This is `None` if the adapter computes wrongly at every size, which says nothing about its memory.
    #[serde(skip)]
    pub ceiling: Option<u64>,
    pub first_failed: Option<u64>,
    pub full_speed_ceiling: Option<u64>,
    #[serde(skip)]
    pub bound: Option<Bound>,
    /// This is `None` if the search was cut short.
    pub stopped_by: Option<Status>,
    pub planned_bytes: Option<u64>,
    pub evidence: Option<Evidence>,
    pub gflops: Option<f64>,
    pub gbps: Option<f64>,
    pub tokens_per_s: Option<f64>,
    pub roofline_share: Option<f64>,
    pub first_spilled: Option<u64>,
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
    /// Summarises the search that `rows` belong to. With no rows, nothing is known.
    pub fn of_rows<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Self {
        Searches::from_iter(rows).into_values().next().map(|search| Self::of(&search)).unwrap_or_default()
    }

    /// Summarises a search. Reordering or duplicating its probes changes nothing, because result files get
    /// sorted and copied.
    pub fn of(search: &Search) -> Self {
        let (probes, bracket) = (&search.probes, Bracket::of(search));
        let is_below =
            |probe: &Probe, limit: Option<&Probe>| limit.is_none_or(|limit| probe.size < limit.size);
        // Only method version 1, which numbered no attempts, went on to verify the sizes past a spill.
        let is_held = |probe: &&Probe| match probe.finding.attempt {
            None => probe.finding.is_verified() && is_below(probe, bracket.failure),
            Some(_) => Some(*probe) == bracket.full_speed,
        };
        let top = probes.iter().filter(is_held).max_by_key(by_size);
        let (stop, bound) = bracket.ending();
        let is_wrong = |stop: &Probe| stop.finding.status == Status::WrongResult;
        let broken = top.is_none() && stop.is_some_and(is_wrong);
        let ceiling = |probe: Option<&Probe>| (!broken).then(|| probe.map_or(0, |probe| probe.size));
        let at_top = top.map(|probe| probe.finding.clone()).unwrap_or_default();
        Self {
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
            first_spilled: bracket.spill().map(|probe| probe.size),
            at_full_speed: bracket.full_speed.cloned(),
            first_beyond: bracket
                .beyond
                .or(stop.filter(|stop| stop.is_past_working_set))
                .map(|probe| probe.size),
            stop: stop.map(|stop| stop.finding.clone()),
        }
    }

    /// The largest size at full speed, if the card's own limit set it.
    pub fn exact_size(&self) -> Option<u64> {
        self.full_speed_ceiling.filter(|_| self.bound == Some(Bound::Exact))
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
    use crate::base::status::Status::*;
    use crate::results::{Ceiling, Shape};
    use crate::workload::{Axis, Block, Request};

    /// Returns the capacity of rows in the form of method version 1, which have no `attempt` and whose spills
    /// are verified.
    fn capacity(probes: &[(u64, Status)]) -> Capacity {
        let row = |&(batch, status)| Row {
            shape: Shape::new(&Request { batch, ..Request::new(Block::Ffn) }, Some(Axis::Batch)),
            finding: Finding {
                status,
                evidence: (status == Spill).then_some(Evidence::Full),
                planned_bytes: Some(100 * batch),
                ..Finding::default()
            },
            ..Row::default()
        };
        Capacity::of_rows(&probes.iter().map(row).collect::<Vec<_>>())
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
    }

    #[test]
    fn a_hang_gives_a_lower_bound_unless_it_came_at_the_very_next_size() {
        let found = capacity(&[(4, Ok), (8, Hung)]);
        assert_eq!((found.bound, found.stopped_by), (Some(Bound::AtLeast), Some(Hung)));
        assert_eq!(capacity(&[(1, Ok), (2, Hung)]).bound, Some(Bound::Exact));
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
        assert_eq!(Ceiling::of(&capacity(&[(16, Hung)]), None), Ceiling::Untried { needs: None });
    }

    #[test]
    fn nothing_fitting_is_zero_but_a_wrong_result_at_the_smallest_size_is_no_ceiling() {
        assert_eq!(capacity(&[(2, DriverOom), (1, DriverOom)]).ceiling, Some(0));
        assert_eq!(Ceiling::of(&capacity(&[(2, WrongResult), (1, WrongResult)]), None), Ceiling::Wrong);
    }
}
