//! How a probe can end, and where.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The word that serde gives a unit variant, which is also what results and messages call it.
pub fn word(value: &impl Serialize) -> String {
    match serde_json::to_value(value) {
        Ok(serde_json::Value::String(word)) => word,
        _ => String::new(),
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Ok,
    Unsupported,
    DriverOom,
    DeviceLost,
    Killed,
    Crashed,
    Hung,
    WrongResult,
    /// Verified, but only with part of the memory read far more slowly than the rest.
    Spill,
    Budget,
    HostGuard,
    MaxMemory,
    TimeLimit,
    ShapeLimit,
}

impl Status {
    /// Whether one of our own limits stopped the probe. That says nothing of what the adapter can hold.
    pub fn is_our_limit(self) -> bool {
        matches!(
            self,
            Self::Unsupported
                | Self::Budget
                | Self::HostGuard
                | Self::MaxMemory
                | Self::TimeLimit
                | Self::ShapeLimit
        )
    }

    pub fn is_verified(self) -> bool {
        matches!(self, Self::Ok | Self::Spill)
    }

    /// Whether the adapter was tried at this size and failed.
    pub fn is_failure(self) -> bool {
        !self.is_verified() && !self.is_our_limit()
    }
}

/// What a worker is doing. It says so before it starts, so that a crash can be placed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Open,
    Compile,
    Allocate,
    Fill,
    Check,
    Verify,
    Time,
}

impl Stage {
    /// Whether the stage is the same at every size, so that failing in it says nothing of capacity.
    pub fn is_preparation(self) -> bool {
        matches!(self, Self::Open | Self::Compile)
    }
}

/// Whether a probe that ended so may have tripped a watchdog. Repeated resets can take a system down.
/// A device that was lost for want of memory, which wgpu says in these words, was not reset.
pub fn may_be_reset(status: Status, stage: Option<Stage>, detail: &str) -> bool {
    let short_of_memory = stage == Some(Stage::Allocate) || detail.to_lowercase().contains("out of memory");
    status == Status::Hung || (status == Status::DeviceLost && !short_of_memory)
}

/// Why a probe gave no measurement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub status: Status,
    pub stage: Option<Stage>,
    pub detail: String,
    /// After a clean refusal, how many bytes the driver did grant.
    pub granted_bytes: Option<u64>,
}

impl Fault {
    pub fn new(status: Status, detail: impl Into<String>) -> Self {
        Self { status, stage: None, detail: detail.into(), granted_bytes: None }
    }

    pub fn at(self, stage: Stage) -> Self {
        Self { stage: Some(stage), ..self }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", word(&self.status))?;
        if let Some(stage) = &self.stage {
            write!(f, " in stage {}", word(stage))?;
        }
        write!(f, ": {}", self.detail)
    }
}

impl From<Fault> for crate::Error {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault.to_string())
    }
}
