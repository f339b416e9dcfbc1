//! Running a search, and making sure of a spill before believing it.

use super::Ladder;
use super::search::{Attempt, largest_safe, next_size};
use crate::measure::Measurement;
use crate::status::{Fault, Status, may_be_reset};
use crate::workload::Workload;

/// What became of one size.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub workload: Workload,
    pub planned_bytes: Option<u64>,
    pub result: Result<Measurement, Fault>,
    pub spilled: bool,
}

impl Outcome {
    pub fn status(&self) -> Status {
        match &self.result {
            Ok(_) if self.spilled => Status::Spill,
            Ok(_) => Status::Ok,
            Err(fault) => fault.status,
        }
    }

    fn read_gbps(&self) -> Option<f64> {
        Some(self.result.as_ref().ok()?.read_speed?.median_gbps)
    }

    fn has_collapsed(&self, safe_gbps: Option<f64>) -> bool {
        let speed = self.result.as_ref().ok().and_then(|measurement| measurement.read_speed);
        speed.is_some_and(|speed| speed.has_collapsed(safe_gbps))
    }

    fn attempt(&self, steps: u64) -> Attempt {
        let fault = self.result.as_ref().err();
        Attempt {
            steps,
            status: self.status(),
            stage: fault.and_then(|fault| fault.stage),
            may_be_reset: fault.is_some_and(|fault| may_be_reset(fault.status, fault.stage, &fault.detail)),
            granted_bytes: fault.and_then(|fault| fault.granted_bytes),
            read_gbps: self.read_gbps(),
        }
    }
}

/// The adapter as a search sees it, and where its findings go.
pub trait Subject {
    type Stop;

    /// `near_ceiling` asks for a worker that no earlier probe has left anything in.
    fn probe(
        &mut self,
        workload: &Workload,
        safe_gbps: Option<f64>,
        near_ceiling: bool,
    ) -> Result<Result<Measurement, Fault>, Self::Stop>;

    fn record(&mut self, outcome: &Outcome) -> Result<(), Self::Stop>;
}

/// Goes on from `history` until the ceiling is known.
pub fn find_ceiling<S: Subject>(
    ladder: &Ladder,
    history: Vec<Attempt>,
    subject: &mut S,
) -> Result<(), S::Stop> {
    let mut search = Search { ladder, history, subject };
    while let Some(steps) = next_size(ladder, &search.history) {
        search.try_size(steps)?;
    }
    Ok(())
}

struct Search<'a, S> {
    ladder: &'a Ladder,
    history: Vec<Attempt>,
    subject: &'a mut S,
}

impl<S: Subject> Search<'_, S> {
    fn try_size(&mut self, steps: u64) -> Result<(), S::Stop> {
        let safe = largest_safe(&self.history).copied();
        let safe_gbps = safe.and_then(|safe| safe.read_gbps);
        let mut first = self.probe(steps, safe_gbps)?;
        let Some(safe) = safe.filter(|_| first.has_collapsed(safe_gbps)) else {
            return self.record(steps, &first);
        };

        // The machine may just have become busy, so both sides are measured again. The slower of the
        // safe size's two figures is the one to beat.
        let safe_again = self.probe(safe.steps, None)?;
        self.record(safe.steps, &safe_again)?;
        if safe_again.result.is_err() {
            return Ok(());
        }
        let safe_gbps = safe_gbps.into_iter().chain(safe_again.read_gbps()).reduce(f64::min);
        let mut second = self.probe(steps, safe_gbps)?;
        second.spilled = second.has_collapsed(safe_gbps) && first.has_collapsed(safe_gbps);
        // A second try that gave no figure cannot clear the first, which must not pass for full speed.
        first.spilled = second.spilled || (second.result.is_err() && first.has_collapsed(safe_gbps));
        self.record(steps, &first)?;
        self.record(steps, &second)
    }

    fn probe(&mut self, steps: u64, safe_gbps: Option<f64>) -> Result<Outcome, S::Stop> {
        let workload = self.ladder.growth.at(steps);
        let near_ceiling = self.history.iter().any(|attempt| attempt.status != Status::Ok);
        let result = match self.ladder.admit(steps) {
            Ok(()) => self.subject.probe(&workload, safe_gbps, near_ceiling)?,
            Err(limit) => Err(limit),
        };
        Ok(Outcome { workload, planned_bytes: self.ladder.planned_bytes(steps).ok(), result, spilled: false })
    }

    fn record(&mut self, steps: u64, outcome: &Outcome) -> Result<(), S::Stop> {
        self.history.push(outcome.attempt(steps));
        self.subject.record(outcome)
    }
}
