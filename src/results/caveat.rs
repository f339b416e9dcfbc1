//! What a reader must know before trusting or comparing a result.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Row;
use crate::compute::ops::shader_hash;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display)]
#[cfg_attr(test, derive(strum::EnumIter))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Caveat {
    Untuned,
    KernelFailed,
    Shared,
    Crowded,
    Capped,
    OutOfTime,
    Ulimit,
    Reset,
    SpillsPast,
    WrongPast,
    CrashesPast,
    Spilled,
    Unfinished,
    Unsupported,
    Wrong,
    CannotHold,
    Untimed,
    Sampled,
    NoInterval,
    Unsteady,
    Throttled,
    Slowed,
    NoMatrixUnits,
    OtherKernels,
}

pub type Caveats = BTreeSet<Caveat>;

impl Caveat {
    /// Returns those caveats that apply.
    pub fn among<const N: usize>(cases: [(Self, bool); N]) -> Caveats {
        cases.into_iter().filter(|&(_, applies)| applies).map(|(caveat, _)| caveat).collect()
    }

    /// The signs that something else was using the card while the search of `first` ran.
    pub fn of_disturbance(first: &Row) -> Caveats {
        let is_crowded = first.memory.crowding(first.device.adapter_kind).is_some();
        Self::among([(Self::Shared, first.conditions.shared_adapter), (Self::Crowded, is_crowded)])
    }

    /// The ways in which the search of `first` ran other kernels than a plain run of this build would.
    pub fn of_kernels(first: &Row) -> Caveats {
        Self::among([
            (Self::Untuned, !first.conditions.tuned),
            (Self::KernelFailed, first.conditions.failed_kernels.is_some()),
            (Self::OtherKernels, first.conditions.shader_hash != shader_hash()),
        ])
    }

    /// Whether it says nothing of a speed.
    pub fn is_only_of_size(self) -> bool {
        use Caveat::*;
        matches!(
            self,
            Crowded | Capped | OutOfTime | Ulimit | Reset | SpillsPast | WrongPast | CrashesPast | Spilled
        )
    }

    /// Whether it says nothing of a size.
    pub fn is_only_of_speed(self) -> bool {
        !self.is_only_of_size()
            && !matches!(self, Self::Shared | Self::Unfinished | Self::Unsupported | Self::Wrong)
    }

    /// The column `caveats`.
    pub fn joined(caveats: &Caveats) -> Option<String> {
        (!caveats.is_empty()).then(|| caveats.iter().map(ToString::to_string).collect::<Vec<_>>().join("+"))
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Untuned => "the kernels were not chosen by the tuner, so the card may be much faster",
            Self::KernelFailed => "a kernel failed on this driver, and the one in its place may be slower",
            Self::Shared => "another run was using the adapter, so the card may hold more and be faster",
            Self::Crowded => "other programs held over a fifth of the card's memory, so it may hold more",
            Self::Capped => "--max-memory kept larger sizes from being tried",
            Self::OutOfTime => "--time-limit ended the search, so the card may hold more",
            Self::Ulimit => "the process had a limit on its memory",
            Self::Reset => "a size hung or reset the card, so nothing near it was tried",
            Self::SpillsPast => "the driver grants larger sizes, but spills them to slower memory",
            Self::WrongPast => "larger sizes give wrong results, with no error from the driver",
            Self::CrashesPast => "larger sizes crash the driver",
            Self::Spilled => {
                "the column ceiling includes sizes that spilled, so tables give full_speed_ceiling"
            }
            Self::Unfinished => "the run ended before the search or the rounds did",
            Self::Unsupported => "the card cannot run the workload",
            Self::Wrong => "the card computed a wrong result",
            Self::CannotHold => "the card cannot hold the size that is timed, so it has no speed",
            Self::Untimed => "the size that is timed was not reached or did not run, so there is no speed",
            Self::Sampled => "the speed is that of a sample of the step, as the whole step takes too long",
            Self::NoInterval => "the speed was measured once, so its error is unknown",
            Self::Unsteady => "the speed was still changing when each round ended",
            Self::Throttled => "the driver held the clock down, to keep within a limit on power or heat",
            Self::Slowed => "the speed fell by more than 5% while it was sustained",
            Self::NoMatrixUnits => {
                "it ran in 16 bits or fewer without matrix units: wgpu offers none for its type here, or another \
                 kernel was chosen"
            }
            Self::OtherKernels => "it was measured with other kernels than this vramceil has",
        }
    }
}
