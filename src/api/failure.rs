//! The ways in which loading a workload can fail, for a program to tell apart.

use crate::Error;
use crate::status::{Fault, Status};

/// Why [`Planned::try_load`](crate::Planned::try_load) failed. Each variant holds the message for the user.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The driver ran out of memory. A smaller workload may fit.
    #[error("{0}")]
    OutOfMemory(String),
    /// Nothing was allocated, because the workload needs more than the driver's budget or the host can spare.
    #[error("{0}")]
    OverBudget(String),
    /// The adapter computed a wrong value, or its memory did not keep one.
    #[error("{0}")]
    WrongResult(String),
    /// The device was lost for another reason, or the driver reported some other error.
    #[error("{0}")]
    Other(String),
}

impl Failure {
    pub(super) fn of(fault: Fault) -> Self {
        let kind = match fault.status {
            Status::DriverOom => Self::OutOfMemory,
            Status::DeviceLost if fault.is_out_of_memory => Self::OutOfMemory,
            Status::Budget | Status::HostGuard | Status::MaxMemory => Self::OverBudget,
            Status::WrongResult => Self::WrongResult,
            _ => Self::Other,
        };
        kind(fault.to_string())
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kind_of_a_failure_does_not_depend_on_its_message() {
        let of = |status, is_out_of_memory| {
            Failure::of(Fault { is_out_of_memory, ..Fault::new(status, "out of memory") })
        };
        assert!(matches!(of(Status::DriverOom, false), Failure::OutOfMemory(_)));
        assert!(matches!(of(Status::DeviceLost, true), Failure::OutOfMemory(_)));
        assert!(matches!(of(Status::DeviceLost, false), Failure::Other(_)));
        assert!(matches!(of(Status::WrongResult, false), Failure::WrongResult(_)));
        assert!(matches!(of(Status::HostGuard, false).into(), Error::Failed(_)));
    }
}
