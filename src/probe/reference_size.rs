//! The size at which a search's speed is measured, if nobody has named one. It depends on the workload alone, so that
//! every card is timed on the same work.

use crate::base::units::{GIB, MIB};
use crate::compute::plan::{Layout, PlanLimits};
use crate::workload::{Axis, Growth};

/// This overflows the largest cache of any card, and still lets every block fit a card of 700 MiB.
const LEAST_GROWTH_BYTES: u64 = 512 * MIB;
/// This lets a model of 8 billion weights in 4 bits fit a card of 8 GiB.
const MOST_GROWTH_BYTES: u64 = 2 * GIB;
/// Serving slows as the context grows, so a model is timed at a context that people usually have.
const USUAL_CONTEXT: u64 = 4096;

/// Picks the reference size from `sizes`, which ascend and are each a number of steps and its planned bytes. It is the
/// largest power of two that adds no more memory to the first size than that needs itself, within the limits above.
pub fn reference_among(sizes: impl Iterator<Item = (u64, u64)>, is_models_context: bool) -> Option<u64> {
    let mut sizes = sizes.peekable();
    let &(first, least_bytes) = sizes.peek()?;
    let most_bytes = least_bytes.saturating_add(least_bytes.clamp(LEAST_GROWTH_BYTES, MOST_GROWTH_BYTES));
    let is_within =
        |&(steps, bytes): &(u64, u64)| bytes <= most_bytes && !(is_models_context && steps > USUAL_CONTEXT);
    let steps = sizes.take_while(is_within).map(|(steps, _)| steps).filter(|steps| steps.is_power_of_two());
    Some(steps.last().unwrap_or(first))
}

/// The default reference size of a search, in steps.
pub fn default_reference(growth: &Growth) -> u64 {
    let planned = |steps| {
        Some((steps, Layout::new(&growth.at(steps).graph(), PlanLimits::LARGEST).ok()?.planned_bytes()))
    };
    let doublings = (0..u64::BITS).map(|power| 1 << power).take_while(|&steps| steps <= growth.max_steps());
    let smallest = growth.at(1);
    let is_models_context = growth.axis == Axis::Seq && smallest.file.is_some() && smallest.serves();
    reference_among(doublings.map_while(planned), is_models_context).unwrap_or(1)
}
