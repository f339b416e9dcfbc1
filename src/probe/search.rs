//! Which size to probe next. It depends on the attempts so far and nothing else, so a search that was
//! cut short can go on from its rows.

use super::Ladder;
use crate::status::{Stage, Status};

/// A search ends when the first failure is within one part in this many of the ceiling.
const FAILURE_PRECISION: u64 = 200;
/// The same for a spill, which has no sharp edge and is slow to probe.
const SPILL_PRECISION: u64 = 10;
/// After this many failures the driver's refusals are plainly no guide, and the search bisects.
const GUIDED_FAILURES: usize = 4;

/// What the search needs to know of a probe.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attempt {
    pub steps: u64,
    pub status: Status,
    pub stage: Option<Stage>,
    pub may_be_reset: bool,
    pub granted_bytes: Option<u64>,
    pub read_gbps: Option<f64>,
}

impl Attempt {
    /// Whether trying again nearby would be useless, or could reset the card once more.
    fn is_final(&self) -> bool {
        self.may_be_reset || self.status.is_our_limit() || self.stage.is_some_and(Stage::is_preparation)
    }
}

fn smallest_stop(history: &[Attempt]) -> Option<&Attempt> {
    history.iter().filter(|attempt| attempt.status != Status::Ok).min_by_key(|attempt| attempt.steps)
}

/// The largest size that ran at full speed every time, as last measured.
pub fn largest_safe(history: &[Attempt]) -> Option<&Attempt> {
    let limit = smallest_stop(history).map_or(u64::MAX, |stop| stop.steps);
    history.iter().filter(|attempt| attempt.steps < limit).max_by_key(|attempt| attempt.steps)
}

/// Whether a search ends with a size of `low` steps that ran, and one of `high` that stopped so.
pub fn is_narrow(low: u64, high: u64, stop: Status) -> bool {
    let precision = if stop == Status::Spill { SPILL_PRECISION } else { FAILURE_PRECISION };
    high.saturating_sub(low) <= (low / precision).max(1)
}

/// The next size, or `None` when the search is over. The size after `ladder.last` is for our own limit
/// to turn down, so that the stop is on record.
pub fn next_size(ladder: &Ladder, history: &[Attempt]) -> Option<u64> {
    if history.iter().any(Attempt::is_final) {
        return None;
    }
    let low = largest_safe(history).map_or(0, |attempt| attempt.steps);
    let Some(stop) = smallest_stop(history) else { return Some(climb(ladder, low)) };

    let high = stop.steps;
    if is_narrow(low, high, stop.status) {
        return None;
    }
    let guess = match stop.status {
        Status::Spill => None,
        // With nothing to go by, see whether anything works at all. If not, the size is not the trouble.
        _ if low == 0 => Some(guided(ladder, history, low, high).unwrap_or(1)),
        _ => guided(ladder, history, low, high),
    };
    Some(guess.unwrap_or(low.midpoint(high)).clamp(low + 1, high - 1))
}

fn climb(ladder: &Ladder, low: u64) -> u64 {
    if low >= ladder.last {
        return low + 1;
    }
    let doubled = if low == 0 { ladder.first } else { 2 * low };
    ladder.landings.iter().copied().filter(|&landing| landing > low).fold(doubled.min(ladder.last), u64::min)
}

/// Goes to the size that the latest refusal says will fit, then to just past it. Where that proves
/// wrong it moves on by growing strides.
fn guided(ladder: &Ladder, history: &[Attempt], low: u64, high: u64) -> Option<u64> {
    let fitting = ladder.largest_within(history.iter().rev().find_map(|attempt| attempt.granted_bytes)?);
    if history.iter().filter(|attempt| attempt.status != Status::Ok).count() > GUIDED_FAILURES {
        return None;
    }
    let passed = history.last()?.status == Status::Ok;
    let streak =
        history.iter().rev().take_while(|attempt| (attempt.status == Status::Ok) == passed).count() as u32;
    let middle = low.midpoint(high);
    let stride = |size: u64, factor: u64| (size / FAILURE_PRECISION).max(1).saturating_mul(factor);
    if passed || (fitting <= low && low > 0) {
        let factor = if passed { 2_u64.saturating_pow(streak.saturating_sub(2)) } else { 1 };
        return Some(low.saturating_add(stride(low, factor)).min(middle));
    }
    let below_failure = high.saturating_sub(stride(high - high / FAILURE_PRECISION, 4_u64.pow(streak - 1)));
    Some(fitting.min(below_failure.max(middle)))
}
