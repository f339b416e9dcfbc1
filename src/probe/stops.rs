//! Which of a search's failures and spills are evidence about the card.
//!
//! A stray signal, another program or a busy moment can stop any one probe, so a stop counts only when it
//! repeats. The order of the attempts and copies of them do not matter, because files get sorted and joined.

use crate::status::{Stage, Status};

/// A refusal's figure for the bytes that fit may be off by one part in this many.
const GRANTED_PRECISION: u64 = 200;

/// What a search needs to know of a probe.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Attempt {
    pub steps: u64,
    /// Counts the probes of this size from 1. Rows of method version 1 have no number.
    pub number: Option<u32>,
    pub status: Status,
    pub stage: Option<Stage>,
    pub may_be_reset: bool,
    pub planned_bytes: Option<u64>,
    pub granted_bytes: Option<u64>,
    pub read_gbps: Option<f64>,
}

impl Attempt {
    /// False if it failed in a stage that is the same at every size.
    pub fn is_about_size(&self) -> bool {
        !self.stage.is_some_and(Stage::is_preparation)
    }
}

/// A size that failed or spilled, and has not run since.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stop {
    /// The place in the history of the attempt that stands for the size.
    pub index: usize,
    /// Whether it has repeated, or cannot safely be repeated.
    pub is_confirmed: bool,
}

/// The stops in `history`, smallest size first.
pub fn stops(history: &[Attempt]) -> Vec<Stop> {
    let key = |&index: &usize| (history[index].steps, history[index].number, history[index].status);
    let mut tried: Vec<_> = (0..history.len()).filter(|&i| !history[i].status.is_our_limit()).collect();
    tried.sort_by_key(key);
    tried.dedup_by_key(|index| key(index));

    let failures = tried.iter().filter(|&&i| history[i].status.is_failure()).count();
    let mut grants: Vec<_> = tried.iter().filter_map(|&i| Some((history[i].granted_bytes?, i))).collect();
    grants.sort_unstable();
    // A refusal has repeated if another one showed that the driver does not grant this much.
    let is_refused_elsewhere = |index: usize| {
        let least_granted = grants.iter().find(|&&(_, other)| other != index);
        (least_granted.zip(history[index].planned_bytes))
            .is_some_and(|(&(granted, _), planned)| granted < planned + planned / GRANTED_PRECISION)
    };

    let stop_of_size = |tries: &[usize]| {
        let standing = not_superseded(history, tries);
        let is_confirmed = |&index: &usize| {
            let Attempt { status, number, may_be_reset, .. } = history[index];
            let kind = |index: usize| (history[index].status, history[index].is_about_size());
            let repeats = || standing.iter().filter(|&&other| kind(other) == kind(index)).count();
            match (status, number) {
                _ if may_be_reset => true,
                // The timeout has been raised since, or this would be a possible reset.
                (Status::Hung, _) => false,
                // Method version 1 repeated no failure, but a real limit fails more than one size.
                (Status::Killed | Status::Crashed, None) => failures > 1,
                (_, None) => true,
                (Status::DriverOom, _) if is_refused_elsewhere(index) => true,
                _ => repeats() >= status.tries_to_confirm(),
            }
        };
        let confirmed = standing.iter().copied().rfind(is_confirmed);
        Some(Stop { index: confirmed.or(standing.last().copied())?, is_confirmed: confirmed.is_some() })
    };
    tried.chunk_by(|&a, &b| history[a].steps == history[b].steps).filter_map(stop_of_size).collect()
}

/// Of one size's tries in their order, those that stopped and were not followed by one that ran. Any later
/// try replaces a hang, since only a longer timeout allows one.
fn not_superseded(history: &[Attempt], tries: &[usize]) -> Vec<usize> {
    let last_number = history[tries[tries.len() - 1]].number;
    let last_ok = tries.iter().map(|&i| history[i]).rfind(|attempt| attempt.status == Status::Ok);
    let stands = |&index: &usize| match history[index] {
        Attempt { status: Status::Ok, .. } => false,
        Attempt { status: Status::Hung, number, .. } => number == last_number,
        Attempt { number, .. } => last_ok.is_none_or(|ok| number >= ok.number),
    };
    tries.iter().copied().filter(stands).collect()
}
