//! The sizes between which a search's ceiling lies, and what ended the search.

use std::cmp::Reverse;

use super::{Bound, Probe, Search};
use crate::base::status::Status;
use crate::probe::{is_narrow, stops};

/// Method version 1 narrowed a spill to one part in this many.
const METHOD_1_SPILL_PRECISION: u64 = 10;

/// A sort key that orders probes by size. Of two probes at one size, the slower one sorts last.
pub fn by_size(probe: &&Probe) -> impl Ord + use<> {
    (probe.size, Reverse(probe.finding.rate().map(f64::to_bits)))
}

pub struct Bracket<'a> {
    search: &'a Search,
    /// The largest size that ran at full speed, below any that failed or spilled.
    pub full_speed: Option<&'a Probe>,
    /// The smallest size that failed or spilled, even if only once.
    nearest: Option<&'a Probe>,
    /// The smallest size that failed, even if only once.
    pub failure: Option<&'a Probe>,
    /// The smallest size whose failure or spill is confirmed.
    pub beyond: Option<&'a Probe>,
    /// The largest size that one of our own limits refused, or that failed in a stage that does not depend on
    /// the size.
    turned_down: Option<&'a Probe>,
}

impl<'a> Bracket<'a> {
    pub fn of(search: &'a Search) -> Self {
        let probes = &search.probes;
        let history: Vec<_> = probes.iter().map(|probe| probe.finding.as_attempt(probe.size)).collect();
        let (of_size, of_preparation): (Vec<_>, Vec<_>) =
            stops(&history).into_iter().partition(|stop| history[stop.index].is_about_size());
        let stopped = || of_size.iter().map(|stop| &probes[stop.index]);
        let nearest = stopped().next();

        let ran = probes.iter().filter(|probe| probe.finding.status == Status::Ok);
        let full_speed =
            ran.filter(|probe| nearest.is_none_or(|stop| probe.size < stop.size)).max_by_key(by_size);
        let ours = probes.iter().filter(|probe| probe.finding.status.is_our_limit());
        // A resumed search may have gone past a limit that it met earlier, so limits below the size that ran
        // are ignored.
        let turned_down = (ours.chain(of_preparation.iter().map(|stop| &probes[stop.index])))
            .filter(|probe| full_speed.is_none_or(|held| probe.size >= held.size))
            .max_by_key(|probe| (probe.size, probe.finding.attempt));
        Self {
            search,
            full_speed,
            nearest,
            failure: stopped().find(|probe| probe.finding.status.is_failure()),
            beyond: of_size.iter().find(|stop| stop.is_confirmed).map(|stop| &probes[stop.index]),
            turned_down,
        }
    }

    pub fn spill(&self) -> Option<&'a Probe> {
        self.beyond.filter(|probe| probe.finding.status == Status::Spill)
    }

    /// Returns the probe that ended the search, or `None` if the search was interrupted, and whether the
    /// ceiling is exact or only a lower bound.
    pub fn ending(&self) -> (Option<&'a Probe>, Bound) {
        let Some(nearest) = self.nearest else {
            let is_exact = self.turned_down.is_some_and(|stop| stop.is_past_working_set);
            return (self.turned_down, if is_exact { Bound::Exact } else { Bound::AtLeast });
        };
        let is_confirmed = self.beyond.is_some_and(|beyond| beyond.size == nearest.size);
        if nearest.finding.may_be_reset() {
            // A reset is never narrowed, and before any size has run it is no evidence that the size caused it.
            let is_exact = self.full_speed.is_some() && self.is_narrow(nearest);
            return (Some(nearest), if is_exact { Bound::Exact } else { Bound::AtLeast });
        }
        match (self.is_narrow(nearest), is_confirmed) {
            (true, true) => (Some(nearest), Bound::Exact),
            (is_narrow, _) => {
                let unrepeated = Some(nearest).filter(|stop| is_narrow && stop.finding.status.is_failure());
                (self.spill().or(self.turned_down).or(unrepeated), Bound::AtLeast)
            }
        }
    }

    fn is_narrow(&self, stop: &Probe) -> bool {
        let (step, status) = (self.search.first.shape.step(), stop.finding.status);
        let (low, high) = (self.full_speed.map_or(0, |probe| probe.size) / step, stop.size / step);
        let is_first_method = self.search.probes.iter().all(|probe| probe.finding.attempt.is_none());
        is_narrow(low, high, status)
            || (is_first_method && status == Status::Spill && high - low <= low / METHOD_1_SPILL_PRECISION)
    }
}
