//! The largest size of one test on one card, as every output gives it.

use serde::Serialize;

use super::{Bound, Capacity, Finding};
use crate::base::stats::six_digits;
use crate::base::status::Status;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ceiling {
    Exact(u64),
    /// The card may hold more.
    AtLeast(u64),
    /// The longest context that the model has positions for. No card holds more.
    ModelLimit(u64),
    /// Not even the smallest size fits. `needs` is its bytes.
    DoesNotFit {
        needs: Option<u64>,
    },
    /// The search ended without learning whether the smallest size fits. `needs` is set if a limit on memory ended it.
    Untried {
        needs: Option<u64>,
    },
    Unsupported,
    /// The card computes wrongly at every size, which says nothing about its memory.
    Wrong,
}

/// How the true ratio of two ceilings relates to the ratio of the sizes that the searches reached.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RatioBound {
    Exact,
    AtLeast,
    AtMost,
    /// Both sides are lower bounds.
    Unknown,
}

impl Ceiling {
    /// A size that a guard kept from being tried cannot fit if it needs more than `usable_bytes`, the memory that the
    /// card was found to have.
    pub fn of(capacity: &Capacity, usable_bytes: Option<u64>) -> Self {
        let Capacity { stopped_by, planned_bytes: needs, .. } = *capacity;
        let Some(held) = capacity.full_speed_ceiling else { return Self::Wrong };
        match (held, capacity.bound == Some(Bound::Exact)) {
            (0, true) => Self::DoesNotFit { needs },
            (0, false) if stopped_by == Some(Status::Unsupported) => Self::Unsupported,
            (0, false) => {
                Self::untried(needs.filter(|_| stopped_by.is_some_and(Status::is_guard)), usable_bytes)
            }
            (_, true) => Self::Exact(held),
            _ if capacity.stop.as_ref().is_some_and(Finding::is_past_last_position) => Self::ModelLimit(held),
            _ => Self::AtLeast(held),
        }
    }

    /// The verdict on a size that was not tried.
    pub fn untried(needs: Option<u64>, usable_bytes: Option<u64>) -> Self {
        match needs.zip(usable_bytes) {
            Some((needed, usable)) if needed > usable => Self::DoesNotFit { needs },
            _ => Self::Untried { needs },
        }
    }

    /// The size that the card was shown to hold.
    pub fn size(self) -> Option<u64> {
        match self {
            Self::Exact(size) | Self::AtLeast(size) | Self::ModelLimit(size) => Some(size),
            Self::DoesNotFit { .. } | Self::Untried { .. } | Self::Unsupported => Some(0),
            Self::Wrong => None,
        }
    }

    /// The column `bound`, which is exact only if the card's memory set the size.
    pub fn bound(self) -> Option<Bound> {
        match self {
            Self::Exact(_) | Self::DoesNotFit { .. } => Some(Bound::Exact),
            Self::Wrong => None,
            _ => Some(Bound::AtLeast),
        }
    }

    /// Whether a larger size might run.
    pub fn is_open(self) -> bool {
        matches!(self, Self::AtLeast(_) | Self::Untried { .. })
    }

    pub fn needs(self) -> Option<u64> {
        if let Self::DoesNotFit { needs } | Self::Untried { needs } = self { needs } else { None }
    }

    pub fn ratio_to(self, base: Self) -> Option<(f64, RatioBound)> {
        let ratio = self.size()? as f64 / base.size().filter(|&size| size > 0)? as f64;
        let bound = match (self.is_open(), base.is_open()) {
            (false, false) => RatioBound::Exact,
            (true, false) => RatioBound::AtLeast,
            (false, true) => RatioBound::AtMost,
            (true, true) => RatioBound::Unknown,
        };
        Some((six_digits(ratio), bound))
    }
}
