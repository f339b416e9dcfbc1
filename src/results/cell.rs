//! Decides the result of one test on one card. Every output prints what is decided here.

use std::cmp::Reverse;

use super::{
    Bound, Capacity, Caveat, Caveats, Ceiling, Finding, NoSpeed, Row, Search, Shape, Speed, Sustained,
};
use crate::base::status::Status;

#[derive(Debug)]
pub struct Cell {
    /// What tables call the test. It differs from the names of the tests that it was pooled with.
    pub test: String,
    /// The same as a name in a sentence, for the page and its charts.
    pub title: String,
    /// `None` for a bench.
    pub ceiling: Option<Ceiling>,
    pub speed: Result<Speed, NoSpeed>,
    /// From the newest run that kept the step running. It is empty if none did.
    pub sustained: Sustained,
    pub caveats: Caveats,
    /// The search that gave the ceiling. `capacity` is its summary.
    pub search: Search,
    pub capacity: Capacity,
    /// The first row of the search that gave the speed, if that is another one.
    other_source: Option<Box<Row>>,
    /// The largest size that any run held at full speed.
    pub most: u64,
    /// The smallest size at which any run hung or was reset.
    pub reset_at: Option<u64>,
}

impl Cell {
    /// Decides among the searches of one test, of which there must be at least one. Their order has no effect.
    /// `usable_bytes` is the memory that the card was found to have.
    pub fn decide(searches: Vec<Search>, usable_bytes: Option<u64>) -> Self {
        let mut runs: Vec<_> =
            searches.into_iter().map(|search| Self::of_run(search, usable_bytes)).collect();
        let most = runs.iter().map(|run| run.most).max().unwrap_or(0);
        let reset_at = runs.iter().filter_map(|run| run.reset_at).min();
        let name = runs.iter().filter_map(|run| run.search.first.timed.test_name.clone()).min();
        let firsts = runs
            .iter()
            .map(|run| &run.search.first)
            .filter(|first| first.sustained.sustained_share.is_some());
        let newest = firsts.max_by_key(|first| (&first.stamp.run_id, first.device.adapter_index));
        let sustained = newest.map(|first| first.sustained.clone()).unwrap_or_default();
        let place = (0..runs.len()).min_by_key(|&at| runs[at].precedence()).expect("there is a search");
        let mut cell = Self { most, reset_at, sustained, ..runs.swap_remove(place) };
        cell.search.first.timed.test_name = name;

        // A run with a slightly lower ceiling must not hide a speed that was measured with more care.
        let held = cell.ceiling.and_then(Ceiling::size);
        runs.retain(|run| run.speed.as_ref().is_ok_and(|speed| held.is_some() && speed.at <= held));
        let better = runs.into_iter().min_by(|a, b| a.speed_precedence().cmp(&b.speed_precedence()));
        if let Some(run) = better.filter(|run| run.flaws_of_speed() < cell.flaws_of_speed()) {
            (cell.speed, cell.other_source) = (run.speed, Some(Box::new(run.search.first)));
        }
        cell.caveats = cell.caveats();
        cell
    }

    fn of_run(search: Search, usable_bytes: Option<u64>) -> Self {
        let capacity = if search.probes.is_empty() { Capacity::default() } else { Capacity::of(&search) };
        // A file may have been cut down to its rounds.
        let of_rounds = || {
            Ceiling::AtLeast(
                search
                    .rounds
                    .iter()
                    .filter_map(|round| round.size.filter(|_| round.finding.is_verified()))
                    .max()
                    .unwrap_or(0),
            )
        };
        let ceiling = search.first.shape.axis.map(|_| match search.probes.is_empty() {
            true => of_rounds(),
            false => Ceiling::of(&capacity, usable_bytes),
        });
        Self {
            test: String::new(),
            title: String::new(),
            sustained: Sustained::default(),
            speed: Speed::of(&search, ceiling, usable_bytes),
            caveats: Caveats::new(),
            other_source: None,
            most: capacity.full_speed_ceiling.unwrap_or(0),
            reset_at: capacity.first_failed.filter(|_| capacity.ends_in_reset()),
            ceiling,
            capacity,
            search,
        }
    }

    /// Orders runs so that the one to report sorts first. A run that had the card to itself is preferred. Next comes
    /// the lowest confirmed ceiling or, if none is confirmed, the largest size reached. A reset is never repeated, so
    /// it confirms nothing. Likewise a bench that was shown to fail comes before one that ran.
    fn precedence(&self) -> impl Ord + use<'_> {
        let (size, is_open) = match (self.ceiling, &self.speed) {
            (Some(_), _) => (
                self.most,
                self.capacity.bound == Some(Bound::AtLeast)
                    || self.capacity.ends_in_reset()
                    || self.search.probes.is_empty(),
            ),
            (None, Ok(_)) => (1, true),
            (None, Err(reason)) => (0, !matches!(reason, NoSpeed::CannotHold { .. } | NoSpeed::Wrong)),
        };
        let is_disturbed = !Caveat::of_disturbance(&self.search.first).is_empty();
        (
            is_disturbed,
            is_open,
            if is_open { -i128::from(size) } else { size.into() },
            self.speed_precedence(),
        )
    }

    /// Orders runs so that the one whose speed is to be reported sorts first: of the soundest, the newest.
    fn speed_precedence(&self) -> impl Ord + use<'_> {
        let first = &self.search.first;
        (self.flaws_of_speed(), Reverse((&first.stamp.run_id, first.device.adapter_index)))
    }

    /// The worst flaw comes first.
    fn flaws_of_speed(&self) -> [bool; 5] {
        let first = &self.search.first;
        [
            self.speed.is_err(),
            !Caveat::of_disturbance(first).is_empty(),
            !first.conditions.tuned,
            self.speed.as_ref().is_ok_and(|speed| speed.rate.interval.is_none()),
            self.lacks_rounds(),
        ]
    }

    fn caveats(&self) -> Caveats {
        let (first, capacity) = (&self.search.first, &self.capacity);
        let past_ceiling = capacity.stopped_by.filter(|_| capacity.bound == Some(Bound::Exact));
        let own = Caveat::among([
            (
                Caveat::Capped,
                self.stop().is_some_and(|stop| stop.status == Status::MaxMemory) && !self.fits_no_size(),
            ),
            (Caveat::OutOfTime, capacity.stopped_by == Some(Status::TimeLimit)),
            (Caveat::Ulimit, first.conditions.process_limit_bytes.is_some()),
            (Caveat::Reset, self.stop().is_some_and(Finding::may_be_reset)),
            (Caveat::SpillsPast, past_ceiling == Some(Status::Spill)),
            (Caveat::WrongPast, past_ceiling == Some(Status::WrongResult)),
            (Caveat::CrashesPast, past_ceiling == Some(Status::Crashed)),
            (Caveat::Spilled, capacity.ceiling != capacity.full_speed_ceiling),
            (
                Caveat::Unfinished,
                (self.ceiling.is_some() && capacity.stopped_by.is_none()) || self.lacks_rounds(),
            ),
            (Caveat::Throttled, self.sustained.sustained_throttle_reasons.is_some()),
            (Caveat::Slowed, self.sustained.has_slowed()),
        ]);
        let of_speed =
            self.speed.as_ref().map_or_else(|reason| [reason.caveat()].into(), |speed| speed.caveats.clone());
        let source = self.source();
        [
            own,
            of_speed,
            Caveat::of_disturbance(first),
            Caveat::of_disturbance(source),
            Caveat::of_kernels(source),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    /// Whether the run ended before the test had all of its rounds.
    fn lacks_rounds(&self) -> bool {
        let source = self.source();
        let is_over = |status: Status| status != Status::Ok;
        match &self.speed {
            _ if self
                .search
                .rounds
                .iter()
                .any(|round| is_over(round.finding.status) || round.finding.has_spilled()) =>
            {
                false
            }
            Ok(speed) => Some(speed.rounds) < source.conditions.planned_rounds,
            Err(_) => source.timed.speed_at.is_some_and(|at| at <= self.most),
        }
    }

    /// The settings that the test holds fixed.
    pub fn shape(&self) -> &Shape {
        &self.search.first.shape
    }

    /// The test's settings, and the name that a suite gave it.
    pub fn given_name(&self) -> (&Shape, Option<&str>) {
        (self.shape(), self.search.first.timed.test_name.as_deref())
    }

    /// The first row of the run that gave the speed or, if there is no speed, the ceiling.
    pub fn source(&self) -> &Row {
        self.other_source.as_deref().unwrap_or(&self.search.first)
    }

    /// What ended the search, or what kept a bench from running.
    pub fn stop(&self) -> Option<&Finding> {
        let failures =
            self.search.rounds.iter().map(|round| &round.finding).filter(|found| found.status != Status::Ok);
        match self.ceiling {
            Some(_) => self.capacity.stop.as_ref(),
            None => failures.filter(|_| self.speed.is_err()).max_by_key(|found| found.status),
        }
    }

    /// The reference size of a search, whether or not the card holds it.
    pub fn reference_size(&self) -> Option<u64> {
        self.speed.as_ref().map_or(self.search.first.timed.speed_at, |speed| speed.at)
    }

    /// Whether the card is too small for the smallest size of a search, or for a bench.
    pub fn fits_no_size(&self) -> bool {
        matches!(
            (self.ceiling, &self.speed),
            (Some(Ceiling::DoesNotFit { .. }), _) | (None, Err(NoSpeed::CannotHold { .. }))
        )
    }

    /// Whether any size ran.
    pub fn has_run(&self) -> bool {
        self.speed.is_ok() || self.ceiling.and_then(Ceiling::size) > Some(0)
    }
}
