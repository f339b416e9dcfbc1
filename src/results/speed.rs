//! The speed of one test on one card, from the rounds of one run.

use super::{Caveat, Caveats, Ceiling, Evidence, Finding, Peaks, Round, Search, Sensed, Shape, SpeedUnit};
use crate::base::stats::{Estimate, Quartiles, six_digits};
use crate::base::status::{Stage, Status};
use crate::device::exec::TimingStop;
use crate::probe::reference_among;
use crate::workload::{Axis, Pass};

/// A round with fewer samples than this cannot show that a speed is changing.
const TREND_SAMPLES: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub struct Speed {
    pub rate: Estimate,
    pub unit: SpeedUnit,
    /// The reference size. A bench has none, as its whole shape is fixed.
    pub at: Option<u64>,
    pub rounds: u32,
    /// What the round of the median speed found.
    pub typical: Finding,
    /// The adapter's own limits, over the same rounds.
    pub peaks: Peaks,
    /// The speed as a share of the limit that applies to it.
    pub peak_share: Option<f64>,
    pub sensed: Sensed,
    pub caveats: Caveats,
}

/// Why a test has no speed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoSpeed {
    /// `needs` is the bytes of the size that is timed, if they are known.
    CannotHold {
        needs: Option<u64>,
    },
    /// One of our own limits or an interruption came first. `needs` is set if that was a limit on memory.
    Untimed {
        needs: Option<u64>,
    },
    Unsupported,
    Wrong,
    /// The size failed in a way that says nothing about memory.
    Failed(Status),
}

impl Speed {
    /// `ceiling` is that of the search, unless it is a bench. `usable_bytes` is the card's measured memory.
    pub fn of(search: &Search, ceiling: Option<Ceiling>, usable_bytes: Option<u64>) -> Result<Self, NoSpeed> {
        let earlier = ceiling.and_then(|ceiling| stand_in(search, ceiling.size()?));
        let at = search.rounds.iter().filter_map(|round| round.size).max();
        let mut rounds: Vec<_> =
            search.rounds.iter().filter(|round| round.size == at).chain(&earlier).collect();
        // A copy of a row counts once, and a round that ran when it was tried again replaces its failure.
        rounds.sort_by_key(|round| (round.timed.round, round.finding.status));
        rounds.dedup_by_key(|round| round.timed.round);
        if rounds.iter().any(|round| round.finding.status == Status::WrongResult) {
            return Err(NoSpeed::Wrong);
        }
        let last = rounds.last().map(|round| &round.finding);
        rounds.retain(|round| round.finding.status == Status::Ok && !round.finding.has_spilled());
        Self::of_rounds(&search.first.shape, rounds).ok_or_else(|| match last {
            Some(finding) => NoSpeed::after(finding, usable_bytes),
            None => NoSpeed::before(ceiling, search.first.timed.speed_at),
        })
    }

    fn of_rounds(shape: &Shape, mut rounds: Vec<&Round>) -> Option<Self> {
        let rate_of = |round: &Round| round.finding.speed(shape).map(|(rate, _)| rate);
        rounds.retain(|round| rate_of(round).is_some());
        rounds.sort_by_key(|round| rate_of(round).map(f64::to_bits));
        let typical = *rounds.get(rounds.len() / 2)?;
        let (typical_rate, unit) = typical.finding.speed(shape)?;
        let timed = &typical.timed;
        let (rate, count, peaks) = match Estimate::stored(timed.speed, timed.speed_low, timed.speed_high) {
            Some(summed) if rounds.len() == 1 => {
                (summed.times(typical_rate / summed.median), timed.rounds.unwrap_or(1), typical.peaks)
            }
            _ => (
                Estimate::of(rounds.iter().filter_map(|round| rate_of(round)))?,
                rounds.len() as u32,
                Peaks::of(&rounds.iter().map(|round| round.peaks.medians).collect::<Vec<_>>()),
            ),
        };
        let is_unsettled = |found: &Finding| {
            let samples = found.samples.unwrap_or(0) / timed.rounds.unwrap_or(1).max(1) as usize;
            timed.speed.is_some()
                && found.timing_stop == Some(TimingStop::TimeCap)
                && samples >= TREND_SAMPLES
        };
        let found = || rounds.iter().map(|round| &round.finding);
        let shares: Vec<_> = found().filter_map(|found| found.roofline_share).collect();
        let sensed = Sensed::of_rounds(rounds.iter().map(|round| &round.sensed), Some(rate.median));
        Some(Self {
            rate,
            unit,
            at: typical.size,
            rounds: count,
            typical: typical.finding.clone(),
            peaks,
            peak_share: (!shares.is_empty()).then(|| six_digits(Quartiles::of(&shares).median)),
            caveats: Caveat::among([
                (Caveat::Sampled, found().any(|found| found.evidence == Some(Evidence::Sampled))),
                (Caveat::NoInterval, rate.interval.is_none()),
                (Caveat::Unsteady, found().all(is_unsettled)),
                (Caveat::NoMatrixUnits, typical.finding.lacks_matrix_units(shape)),
                (Caveat::Throttled, sensed.throttle_reasons.is_some()),
            ]),
            sensed,
        })
    }

    /// Speed depends on size, so two speeds have a ratio only if they were measured at the same one.
    pub fn ratio_to(&self, base: &Self) -> Option<f64> {
        ((self.at, self.unit) == (base.at, base.unit))
            .then(|| six_digits(self.rate.median / base.rate.median))
    }

    /// Whether the rounds show this speed to be the higher of the two.
    pub fn is_ahead_of(&self, other: &Self) -> bool {
        self.ratio_to(other).is_some() && self.rate.is_above(other.rate)
    }

    /// If a step reads a model's whole prompt, its time is the time to the first token.
    pub fn first_token_ms(&self, shape: &Shape) -> Option<f64> {
        let seq = shape.seq.or(self.at).filter(|&seq| Some(seq) <= shape.chunk)?;
        (shape.pass == Pass::Prefill && self.unit == SpeedUnit::Tokens)
            .then(|| six_digits(1e3 * seq as f64 / self.rate.median))
    }
}

/// A search of method version 1 or 2 has no rounds. The probe that is nearest to the default reference size, of those
/// up to `held`, stands in for one.
fn stand_in(search: &Search, held: u64) -> Option<Round> {
    let (first, shape) = (&search.first, &search.first.shape);
    if first.timed.speed_at.is_some() {
        return None;
    }
    let mut ran: Vec<_> = search
        .probes
        .iter()
        .filter(|probe| probe.finding.status == Status::Ok && probe.size <= held)
        .collect();
    ran.sort_by_key(|probe| (probe.size, probe.finding.attempt, probe.finding.rate().map(f64::to_bits)));
    let sizes = ran.iter().map(|probe| (probe.size / shape.step(), probe.finding.planned_bytes.unwrap_or(0)));
    let is_models_context =
        shape.axis == Some(Axis::Seq) && shape.family.is_some() && shape.kv_dtype.is_some();
    let steps = reference_among(sizes, is_models_context)?;
    let probe = ran.iter().rfind(|probe| probe.size / shape.step() == steps)?;
    Some(Round {
        size: Some(probe.size),
        // The search has judged already that this size did not spill.
        finding: Finding { slowest_read_gbps: None, ..probe.finding.clone() },
        timed: Default::default(),
        peaks: Peaks { medians: first.peaks.medians, ..Peaks::default() },
        sensed: Sensed::default(),
    })
}

impl NoSpeed {
    /// The reason, given the last of the rounds, none of which has a speed.
    fn after(last: &Finding, usable_bytes: Option<u64>) -> Self {
        let needs = last.planned_bytes;
        match last.status {
            Status::Unsupported => Self::Unsupported,
            status if status.is_guard() => match Ceiling::untried(needs, usable_bytes) {
                Ceiling::DoesNotFit { .. } => Self::CannotHold { needs },
                _ => Self::Untimed { needs },
            },
            status if last.stage.is_some_and(Stage::is_preparation) => Self::Failed(status),
            Status::DriverOom | Status::Spill => Self::CannotHold { needs },
            _ if last.has_spilled() || last.out_of_memory == Some(true) => Self::CannotHold { needs },
            status if status.is_failure() => Self::Failed(status),
            _ => Self::Untimed { needs: None },
        }
    }

    /// The reason that a search has no rounds.
    fn before(ceiling: Option<Ceiling>, speed_at: Option<u64>) -> Self {
        match ceiling {
            Some(Ceiling::Unsupported) => Self::Unsupported,
            Some(Ceiling::Wrong) => Self::Wrong,
            Some(Ceiling::DoesNotFit { .. }) => Self::CannotHold { needs: None },
            Some(Ceiling::Exact(size)) if Some(size) < speed_at => Self::CannotHold { needs: None },
            _ => Self::Untimed { needs: None },
        }
    }

    /// Whether the card was shown to be unable to run the size.
    pub fn is_conclusive(self) -> bool {
        !matches!(self, Self::Untimed { .. })
    }

    pub fn needs(self) -> Option<u64> {
        if let Self::CannotHold { needs } | Self::Untimed { needs } = self { needs } else { None }
    }

    pub fn caveat(self) -> Caveat {
        match self {
            Self::CannotHold { .. } => Caveat::CannotHold,
            Self::Untimed { .. } | Self::Failed(_) => Caveat::Untimed,
            Self::Unsupported => Caveat::Unsupported,
            Self::Wrong => Caveat::Wrong,
        }
    }
}
