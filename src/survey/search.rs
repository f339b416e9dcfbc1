//! Runs a test's search, with a row for each probe.

use super::{Activity, Visit};
use crate::Error;
use crate::base::status::{Fault, Status};
use crate::device::measure::{Measurement, Purpose};
use crate::probe::{self, Attempt, Outcome, ProbeTarget, SearchSizes};
use crate::results::Row;
use crate::workload::{Axis, Growth, Request};

impl Visit<'_> {
    /// Finds a ceiling, resuming from any probes that the journal has for this search.
    pub(super) fn search(mut self, growth: &Growth) -> Result<(), Error> {
        let mut sizes = SearchSizes::new(growth.clone(), self.adapter, self.settings.shard_bytes, self.guard);
        sizes.unspilled_bytes =
            self.journal.usable_bytes(&self.device).filter(|_| growth.axis != Axis::Bytes);
        let probes = self.journal.rows_of(&self.device, self.test.shape()).filter(|row| !row.is_round());
        let history = probes.filter_map(|row| self.earlier_attempt(row, &sizes)).collect();
        self.prober.limit_time(self.settings.time_limit);
        probe::find_ceiling(&sizes, history, &mut self)
    }

    /// Converts an earlier row to an attempt for a resumed search. A row that was stopped by a limit that has
    /// since been raised gives `None`, so that it does not stop the search again.
    fn earlier_attempt(&self, row: &Row, sizes: &SearchSizes) -> Option<Attempt> {
        let attempt = row.attempt()?;
        let still_holds = match attempt.status {
            Status::TimeLimit => row.conditions.time_limit_s >= Some(self.settings.time_limit.as_secs_f64()),
            Status::Unsupported => self.adapter.admit(sizes.growth.at(1).dtype()).is_err(),
            status if status.is_our_limit() => {
                sizes.admit(attempt.steps).is_err_and(|limit| limit.status == status)
            }
            _ => (1..=sizes.growth.max_steps()).contains(&attempt.steps),
        };
        still_holds
            .then(|| Attempt { may_be_reset: row.may_be_reset(self.settings.probe_timeout), ..attempt })
    }
}

impl ProbeTarget for Visit<'_> {
    type Abort = Error;

    fn probe(
        &mut self,
        workload: &Request,
        safe_gbps: Option<f64>,
        near_ceiling: bool,
    ) -> Result<Result<Measurement, Fault>, Error> {
        Ok(self.once_prepared(workload, |visit| {
            if near_ceiling {
                visit.prober.retire_worker();
            }
            visit.observer.begin(Activity::Probe(&visit.shape(workload)));
            let job = visit.job(workload, Purpose::Probe { safe_gbps });
            visit.prober.measure(job)
        })?)
    }

    fn record(&mut self, outcome: &Outcome) -> Result<(), Error> {
        let row = self.row(outcome, self.peaks_of([self.round]));
        self.keep(row)
    }
}
