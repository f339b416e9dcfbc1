//! Decides which of a search's failures and spills are evidence about the card. Either one is called a stop.
//!
//! A stray signal, another program or a busy moment can stop any one probe, so a stop counts only when it
//! repeats. Reordering or duplicating the attempts changes nothing, because result files get sorted and
//! joined.

use crate::base::status::{Stage, Status};

/// The bytes granted before a refusal may differ from the bytes that really fit by one part in this many.
const GRANTED_PRECISION: u64 = 200;

/// What a search needs to know of a probe.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Attempt {
    pub steps: u64,
    /// Which try of this size the probe is, counted from 1. Rows of method version 1 have no number.
    pub number: Option<u32>,
    pub status: Status,
    pub stage: Option<Stage>,
    pub may_be_reset: bool,
    pub planned_bytes: Option<u64>,
    pub granted_bytes: Option<u64>,
    pub read_gbps: Option<f64>,
}

impl Attempt {
    /// Whether the outcome depends on the size. It does not if the probe failed in a stage that is the same
    /// at every size.
    pub fn is_about_size(&self) -> bool {
        !self.stage.is_some_and(Stage::is_preparation)
    }
}

/// A size that failed or spilled, and has not run since.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stop {
    /// The index in the history of the attempt that represents this size.
    pub index: usize,
    /// Whether the stop has repeated, or cannot safely be repeated.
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
    // A refusal counts as repeated if another refusal also showed that the driver does not grant this many
    // bytes.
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
                // The probe timeout has been raised since this hang, or the arm above would have taken it for
                // a possible reset.
                (Status::Hung, _) => false,
                // Method version 1 never repeated a failure. A real limit fails more than one size, so a
                // second failure confirms this one.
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

/// Takes the tries of one size, in order, and returns those that stopped and were not followed by a
/// successful try. Any later try supersedes a hang, because a hang is tried again only under a longer
/// timeout.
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
