//! Catches a spill that was missed because the host was busy.
//!
//! Each size is held against the read speed of the safe size before it. If a busy host slowed that reading, a spill
//! passes for more of the same, and then so does every larger size. So a search ends by reading a small size again, as a
//! control. If larger sizes were far slower than that, the search goes back and probes them anew.

use super::Attempt;
use crate::base::status::Status;
use crate::base::units::MIB;
use crate::device::exec::{is_collapse, may_be_host_memory};

/// The control is the smallest size of at least this many bytes, so that little of it stays in a cache.
const CONTROL_BYTES: u64 = 128 * MIB;
/// A search that held less than this has too few sizes past the control to need one.
const CONTROLLED_BYTES: u64 = 512 * MIB;

/// The attempts that ran and were large enough to be a control, each with its index and its read speed.
fn readings(history: &[Attempt]) -> impl Iterator<Item = (usize, &Attempt, f64)> + Clone {
    let large =
        history.iter().enumerate().filter(|(_, attempt)| attempt.planned_bytes >= Some(CONTROL_BYTES));
    large.filter_map(|(index, attempt)| Some((index, attempt, attempt.read_gbps?)))
}

fn control_steps(history: &[Attempt]) -> Option<u64> {
    readings(history).map(|(_, attempt, _)| attempt.steps).min()
}

/// The index at which the control was read again, after a size that needs one had run.
fn control_index(history: &[Attempt]) -> Option<usize> {
    let control = control_steps(history)?;
    let needs_control =
        |attempt: &Attempt| attempt.steps > control && attempt.planned_bytes >= Some(CONTROLLED_BYTES);
    let (large, ..) = readings(history).find(|(_, attempt, _)| needs_control(attempt))?;
    (large..history.len()).find(|&index| history[index].steps == control)
}

/// The size to probe when the search is otherwise over, unless the control has been tried or would show nothing.
/// The card is known already to hold `unspilled_bytes`.
pub fn control_size(history: &[Attempt], unspilled_bytes: Option<u64>) -> Option<u64> {
    let (_, top, gbps) = readings(history).max_by_key(|(_, attempt, _)| attempt.steps)?;
    let control = control_steps(history).filter(|&control| control < top.steps)?;
    let is_needed = top.planned_bytes >= Some(CONTROLLED_BYTES)
        && top.planned_bytes > unspilled_bytes
        && may_be_host_memory(gbps);
    let must_end = history.iter().any(|attempt| attempt.may_be_reset || attempt.status == Status::TimeLimit);
    (is_needed && !must_end && control_index(history).is_none()).then_some(control)
}

/// The history without the attempts that the control has put in doubt: all that came before it, from the smallest size
/// on that read far more slowly.
pub fn trusted(history: &[Attempt]) -> Vec<Attempt> {
    let doubt = || {
        let (control, end) = (control_steps(history)?, control_index(history)?);
        let of_control = readings(&history[..=end]).filter(|(_, attempt, _)| attempt.steps == control);
        let control_gbps = of_control.map(|(.., gbps)| gbps).reduce(f64::max)?;
        let slow = readings(&history[..end])
            .filter(|&(_, attempt, gbps)| attempt.steps > control && is_collapse(gbps, control_gbps));
        Some((end, slow.map(|(_, attempt, _)| attempt.steps).min()?))
    };
    let (end, from) = doubt().unwrap_or_default();
    let is_trusted = |&(index, attempt): &(usize, &Attempt)| index >= end || attempt.steps < from;
    history.iter().enumerate().filter(is_trusted).map(|(_, attempt)| *attempt).collect()
}
