//! Runs a search one probe at a time, and records each probe before starting the next.

use super::control::{control_size, trusted};
use super::search::{next_size, safe_gbps};
use super::{Attempt, SearchSizes, stops};
use crate::base::status::{Fault, Status};
use crate::device::measure::Measurement;
use crate::workload::Request;

/// The result of probing one size.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub workload: Request,
    pub planned_bytes: Option<u64>,
    pub result: Result<Measurement, Fault>,
    /// Which try of this size the probe is, counted from 1. It is set only in a search.
    pub number: Option<u32>,
}

impl Outcome {
    pub fn status(&self) -> Status {
        self.result.as_ref().map_or_else(|fault| fault.status, |_| Status::Ok)
    }

    fn attempt(&self, steps: u64) -> Attempt {
        let fault = self.result.as_ref().err();
        Attempt {
            steps,
            number: self.number,
            status: self.status(),
            stage: fault.and_then(|fault| fault.stage),
            may_be_reset: fault.is_some_and(Fault::may_be_reset),
            planned_bytes: self.planned_bytes,
            granted_bytes: fault.and_then(|fault| fault.granted_bytes),
            read_gbps: self.result.as_ref().ok().and_then(|found| Some(found.read_speed?.median_gbps)),
        }
    }
}

/// What a search runs on: it probes sizes on an adapter, and records the outcomes.
pub trait ProbeTarget {
    type Abort;

    /// Measures one size. The probe ends as a spill if some memory reads far more slowly than `safe_gbps`, or
    /// than the rest of the memory. `near_ceiling` asks for a fresh worker, which holds nothing from earlier
    /// probes.
    fn probe(
        &mut self,
        workload: &Request,
        safe_gbps: Option<f64>,
        near_ceiling: bool,
    ) -> Result<Result<Measurement, Fault>, Self::Abort>;

    fn record(&mut self, outcome: &Outcome) -> Result<(), Self::Abort>;
}

/// Continues the search from `history` until the ceiling is known.
pub fn find_ceiling<S: ProbeTarget>(
    sizes: &SearchSizes,
    mut history: Vec<Attempt>,
    target: &mut S,
) -> Result<(), S::Abort> {
    loop {
        let known = trusted(&history);
        let Some(steps) = next_size(sizes, &known).or_else(|| control_size(&history, sizes.unspilled_bytes))
        else {
            return Ok(());
        };
        let workload = sizes.growth.at(steps);
        let result = match sizes.admit(steps) {
            Ok(()) => target.probe(&workload, safe_gbps(&known, steps), !stops(&known).is_empty())?,
            Err(limit) => Err(limit),
        };
        let earlier = history.iter().filter(|attempt| attempt.steps == steps);
        let tries = earlier.map(|attempt| attempt.number.unwrap_or(1)).max().unwrap_or(0);
        let (planned_bytes, number) = (sizes.planned_bytes(steps).ok(), Some(tries.saturating_add(1)));
        let outcome = Outcome { workload, planned_bytes, result, number };
        history.push(outcome.attempt(steps));
        target.record(&outcome)?;
    }
}
