//! Measures a test's speed, in rounds that each have a new worker.

use std::time::Duration;

use super::{Activity, Visit};
use crate::Error;
use crate::base::stats::Estimate;
use crate::base::status::{Fault, Status};
use crate::compute::plan::Layout;
use crate::device::measure::{Measurement, OpTime, Purpose};
use crate::probe::{Outcome, Reply};
use crate::results::{Capacity, Peaks, Row, Sensed, Timed};

impl Visit<'_> {
    /// Measures this visit's round and records it, unless the journal has it already or shows that it cannot run.
    pub(super) fn take_round(mut self) -> Result<(), Error> {
        let (fixed, size) = self.test.split();
        let (rounds, probes): (Vec<_>, Vec<_>) =
            self.journal.rows_of(&self.device, fixed).partition(|row| row.is_round());
        if size > Capacity::of_rows(probes).full_speed_ceiling {
            return Ok(());
        }
        if size.is_none() {
            // Past the card's memory, a bench would only provoke a spill or a reset.
            self.guard = self.guard.within(self.journal.usable_bytes(&self.device));
        }
        let planned_bytes = self.planned_bytes();
        let is_refused = planned_bytes.clone().and_then(|bytes| self.guard.admit(bytes)).is_err();
        let has_run =
            |round| rounds.iter().any(|row| row.timed.round == round && row.finding.status == Status::Ok);
        let rules_it_out = |row: &&Row| match row.finding.status {
            Status::Ok => row.timed.round == Some(self.round),
            _ if has_run(row.timed.round) => false,
            Status::Hung => row.may_be_reset(self.settings.probe_timeout),
            status if status.is_guard() => is_refused,
            _ => true,
        };
        if rounds.iter().filter(|row| row.shape.split().1 == size).any(rules_it_out) {
            return Ok(());
        }
        let (result, sensed) = match self.measure_round(&planned_bytes, false)? {
            Ok((measurement, sensed)) => (Ok(measurement), Some(sensed)),
            Err(fault) => (Err(fault), None),
        };
        let mut row = self.row_of_rounds(
            planned_bytes.ok(),
            result,
            None,
            sensed.as_slice(),
            self.peaks_of([self.round]),
        );
        row.timed.round = Some(self.round);
        self.keep(row)
    }

    /// Measures every round, and records them as one row. If any round fails, so does the row. If the user
    /// interrupts, the row has the rounds so far.
    pub(super) fn take_all_rounds(
        mut self,
        per_op: bool,
        sustain: Option<Duration>,
    ) -> Result<Vec<OpTime>, Error> {
        let (planned_bytes, mut rounds, mut ending) = (self.planned_bytes(), Vec::new(), Ok(()));
        for round in 1..=self.settings.rounds {
            self.round = round;
            match self.measure_round(&planned_bytes, per_op && round == self.settings.rounds) {
                Ok(Ok(round)) => rounds.push(round),
                Ok(Err(fault)) => {
                    let row = self.row_of_rounds(
                        planned_bytes.ok(),
                        Err(fault),
                        None,
                        &[],
                        self.peaks_of(1..=round),
                    );
                    return self.keep(row).map(|()| Vec::new());
                }
                Err(interrupted) => {
                    ending = Err(interrupted);
                    break;
                }
            }
        }
        let (count, mut ops) = (rounds.len() as u32, Vec::new());
        let (rounds, sensed): (_, Vec<_>) = rounds.into_iter().unzip();
        if let Some((mut measurement, rate)) = Measurement::of_rounds(rounds) {
            ops = std::mem::take(&mut measurement.ops);
            let mut row = self.row_of_rounds(
                planned_bytes.ok(),
                Ok(measurement),
                Some(rate),
                &sensed,
                self.peaks_of(1..=count),
            );
            row.timed.rounds = Some(count);
            if row.finding.has_spilled() {
                self.observer
                    .warn("part of the memory reads far more slowly than the rest, as it does after a spill");
            }
            if let (Some(length), Ok(())) = (sustain, ending) {
                ending = self.sustain(&mut row, length);
            }
            self.keep(row)?;
        }
        Ok(ending.map(|()| ops)?)
    }

    fn planned_bytes(&self) -> Result<u64, Fault> {
        let layout = Layout::new(&self.test.workload.graph(), self.limits());
        layout.map(|layout| layout.planned_bytes()).map_err(Fault::unsupported)
    }

    fn measure_round(
        &mut self,
        planned_bytes: &Result<u64, Fault>,
        per_op: bool,
    ) -> Reply<(Measurement, Sensed)> {
        let workload = &self.test.workload;
        if let Err(limit) = planned_bytes.clone().and_then(|bytes| self.guard.admit(bytes)) {
            return Ok(Err(limit));
        }
        self.once_prepared(workload, |visit| {
            visit.observer.begin(Activity::Round(&visit.shape(workload), visit.round, visit.settings.rounds));
            let job = visit.job(workload, Purpose::Round { per_op, least_load: Duration::ZERO });
            let (reply, recording) = visit.prober.record(job, |_| ());
            Ok(reply?.map(|measurement| (measurement, Sensed::new(&recording.sensors(0.0..1.0)))))
        })
    }

    /// `rate` is the estimate from several rounds, as a multiple of the measurement's own rate.
    pub(super) fn row_of_rounds(
        &self,
        planned_bytes: Option<u64>,
        result: Result<Measurement, Fault>,
        rate: Option<Estimate>,
        sensed: &[Sensed],
        peaks: Peaks,
    ) -> Row {
        let row = self.row(
            &Outcome { workload: self.test.workload.clone(), planned_bytes, result, number: None },
            peaks,
        );
        let (speed, speed_unit) = row.finding.speed(&row.shape).unzip();
        let rate = rate.zip(speed).map(|(rate, speed)| rate.times(speed / rate.median));
        let (speed_low, speed_high) = (rate.and_then(Estimate::low), rate.and_then(Estimate::high));
        let timed = Timed { speed, speed_unit, speed_low, speed_high, ..row.timed };
        Row { timed, sensed: Sensed::of_rounds(sensed.iter(), speed), ..row }
    }
}
