//! The sizes of a search, and the bytes that each one plans.

use crate::base::stats::largest;
use crate::base::status::{Fault, Status};
use crate::base::units::MIB;
use crate::compute::adapter::Adapter;
use crate::compute::plan::{Layout, PlanLimits};
use crate::device::guard::Guard;
use crate::workload::{Axis, Growth};

/// A search starts at about this many bytes, because a smaller step measures only the cost of a submit.
const START_BYTES: u64 = 16 * MIB;
const START_TOKENS: u64 = 64;
/// Doubling stops to probe at this share of a card's budget. If the next size hangs the card, the search
/// cannot narrow further, but the ceiling is still closely bracketed.
const BELOW_BUDGET: f64 = 0.9;
/// Doubling stops again at this multiple of the heap, so that a driver that spills pushes only a little into
/// the host at first.
const PAST_HEAP: f64 = 1.03;

/// The sizes that a search may probe. They are counted from 1, in steps along the axis that grows.
pub struct SearchSizes {
    pub growth: Growth,
    limits: PlanLimits,
    guard: Guard,
    /// The size at which the search starts.
    pub first: u64,
    /// Sizes that the search must probe before it doubles past them.
    pub required: Vec<u64>,
    /// The largest size that our own limits allow; 0 if there is none.
    pub last: u64,
    /// The bytes that another search has shown the card to hold at full speed.
    pub unspilled_bytes: Option<u64>,
}

impl SearchSizes {
    pub fn new(growth: Growth, adapter: &Adapter, shard_bytes: Option<u64>, guard: Guard) -> Self {
        let limits = PlanLimits::new(adapter, shard_bytes);
        let mut sizes =
            Self { growth, limits, guard, first: 1, required: Vec::new(), last: 0, unspilled_bytes: None };
        sizes.last = sizes.largest_within(guard.cap_bytes().unwrap_or(u64::MAX));
        let large_enough = (sizes.largest_within(START_BYTES - 1) + 1).next_power_of_two();
        // A model's weights alone exceed `START_BYTES`, but a handful of tokens is not worth a probe.
        let least = if sizes.growth.axis == Axis::Seq { START_TOKENS } else { 1 };
        sizes.first = large_enough.max(least).min(sizes.last).max(1);
        if !adapter.is_software() {
            let memory = adapter.memory;
            let marks = [(memory.stated_bytes(), BELOW_BUDGET), (memory.reachable_bytes(), PAST_HEAP)];
            let size = |(bytes, share): (Option<u64>, f64)| {
                Some(sizes.largest_within((bytes? as f64 * share) as u64))
            };
            sizes.required = marks.into_iter().filter_map(size).collect();
        }
        sizes
    }

    /// The bytes that a size plans, if it is a shape that can be planned.
    pub fn planned_bytes(&self, steps: u64) -> Result<u64, Fault> {
        if steps > self.growth.max_steps() {
            return Err(Fault::new(Status::ShapeLimit, self.growth.limit()));
        }
        let layout = Layout::new(&self.growth.at(steps).graph(), self.limits);
        layout
            .map(|layout| layout.planned_bytes())
            .map_err(|error| Fault::new(Status::ShapeLimit, error.to_string()))
    }

    /// Fails with the limit of ours that rules out this size, if one does.
    pub fn admit(&self, steps: u64) -> Result<(), Fault> {
        self.guard.admit(self.planned_bytes(steps)?)
    }

    /// Returns a size that plans at most `bytes` while the next size plans more, or 0 if even size 1 plans
    /// more.
    pub fn largest_within(&self, bytes: u64) -> u64 {
        largest(self.growth.max_steps(), |steps| {
            self.planned_bytes(steps).is_ok_and(|planned| planned <= bytes)
        })
    }
}
