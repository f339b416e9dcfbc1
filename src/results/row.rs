//! One probe or round as a row. The fields of these structs are the CSV's columns, in order.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Peaks, Sensed, Shape, Sustained, System};
use crate::base::stats::six_digits;
use crate::base::status::{Stage, Status, may_be_reset, wgpu_blames_memory};
use crate::compute::adapter::{Adapter, Backend, DeviceInfo, DriverMemory};
use crate::compute::graph::Footprint;
use crate::device::exec::{ReadSpeed, Timing, TimingStop};
use crate::device::measure::Roofline;
use crate::probe::{Attempt, Outcome};
use crate::workload::LAST_POSITION;

/// Changes when a column changes its meaning or goes away. New columns need no new version.
pub const SCHEMA_VERSION: u32 = 1;
/// Changes when the same adapter and shaders would give different figures.
pub const METHOD_VERSION: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub stamp: Stamp,
    #[serde(flatten)]
    pub device: DeviceInfo,
    /// What the user calls this card.
    pub label: Option<String>,
    #[serde(flatten)]
    pub shape: Shape,
    #[serde(flatten)]
    pub finding: Finding,
    #[serde(flatten)]
    pub timed: Timed,
    #[serde(flatten)]
    pub footprint: Footprint,
    #[serde(flatten)]
    pub peaks: Peaks,
    #[serde(flatten)]
    pub memory: DriverMemory,
    #[serde(flatten)]
    pub limits: Limits,
    #[serde(flatten)]
    pub conditions: Conditions,
    #[serde(flatten)]
    pub system: System,
    #[serde(flatten)]
    pub sensed: Sensed,
    #[serde(flatten)]
    pub sustained: Sustained,
}

impl Row {
    /// Whether this row measures a speed, and is no probe of a search. Every row of a bench does.
    pub fn is_round(&self) -> bool {
        self.timed.round.is_some() || self.shape.axis.is_none()
    }

    /// Converts this row to an `Attempt`, for a search that is being resumed.
    pub fn attempt(&self) -> Option<Attempt> {
        Some(self.finding.as_attempt(self.shape.split().1? / self.shape.step()))
    }

    /// Whether a run with `probe_timeout` should treat this probe as a possible reset. A hang under a shorter
    /// timeout is not one, because by raising the timeout the user says that the machine was only slow.
    pub fn may_be_reset(&self, probe_timeout: Duration) -> bool {
        let had_shorter_timeout = self.conditions.probe_timeout_s < probe_timeout.as_secs_f64();
        self.finding.may_be_reset() && !(self.finding.status == Status::Hung && had_shorter_timeout)
    }

    /// Whether this size was refused for exceeding Metal's recommended working set. Metal itself refuses no
    /// allocation, so that limit is a Mac's ceiling.
    pub fn is_past_working_set(&self) -> bool {
        (self.device.backend, self.finding.status) == (Backend::Metal, Status::Budget)
            && self.conditions.budget_guard_bytes == self.memory.budget_bytes
    }
}

/// From the narrowest to the widest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SuiteKind {
    File,
    Quick,
    Standard,
    Full,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub schema_version: u32,
    pub run_id: String,
    pub time: String,
    pub command: String,
}

impl Stamp {
    /// The day on which the run began, in UTC. Spreadsheets respell the column `time`, but leave a run's id alone.
    pub fn date(&self) -> Option<jiff::civil::Date> {
        jiff::civil::Date::strptime("%Y%m%d", self.run_id.get(..8)?).ok()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    Full,
    Sampled,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub status: Status,
    pub attempt: Option<u32>,
    pub evidence: Option<Evidence>,
    pub planned_bytes: Option<u64>,
    pub median_ns: Option<u64>,
    pub p25_ns: Option<u64>,
    pub p75_ns: Option<u64>,
    pub gpu_ns: Option<u64>,
    pub samples: Option<usize>,
    pub timing_stop: Option<TimingStop>,
    pub flops: Option<u64>,
    pub gflops: Option<f64>,
    pub gbps: Option<f64>,
    pub tokens_per_s: Option<f64>,
    pub roofline_share: Option<f64>,
    pub kernel: Option<String>,
    /// For a workload that is rated by FLOPs, whether any of its kernels ran on matrix units.
    pub matrix_units: Option<bool>,
    pub read_gbps: Option<f64>,
    pub slowest_read_gbps: Option<f64>,
    pub stage: Option<Stage>,
    pub granted_bytes: Option<u64>,
    /// For a lost device, whether the driver said that it had run out of memory.
    pub out_of_memory: Option<bool>,
    pub detail: Option<String>,
}

/// The test that a row belongs to, and the row's part in its speed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timed {
    /// The `name` that a suite gives the test.
    pub test_name: Option<String>,
    /// The reference size of the search.
    pub speed_at: Option<u64>,
    /// Which round this is, counted from 1.
    pub round: Option<u32>,
    /// How many rounds this row sums up, if it is the one row of a `bench`.
    pub rounds: Option<u32>,
    pub speed: Option<f64>,
    pub speed_unit: Option<SpeedUnit>,
    pub speed_low: Option<f64>,
    pub speed_high: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
pub enum SpeedUnit {
    #[serde(rename = "tokens/s")]
    #[strum(to_string = "tokens/s")]
    Tokens,
    #[serde(rename = "GFLOP/s")]
    #[strum(to_string = "GFLOP/s")]
    Gflops,
    #[serde(rename = "GB/s")]
    #[strum(to_string = "GB/s")]
    Gbps,
}

impl Finding {
    /// The speed that the workload of `shape` is rated by.
    pub fn speed(&self, shape: &Shape) -> Option<(f64, SpeedUnit)> {
        let in_tokens = self.tokens_per_s.filter(|_| shape.is_rated_in_tokens());
        let rates =
            [(in_tokens, SpeedUnit::Tokens), (self.gflops, SpeedUnit::Gflops), (self.gbps, SpeedUnit::Gbps)];
        rates.into_iter().find_map(|(rate, unit)| Some((rate.filter(|&rate| rate > 0.0)?, unit)))
    }

    /// Whether a reader might expect matrix units behind a speed that came from ordinary shader cores.
    pub fn lacks_matrix_units(&self, shape: &Shape) -> bool {
        shape.has_short_factors() && self.matrix_units == Some(false)
    }

    /// Whether part of the memory read far more slowly than the rest.
    pub fn has_spilled(&self) -> bool {
        let speeds = self.read_gbps.zip(self.slowest_read_gbps);
        speeds.is_some_and(|(median_gbps, slowest_gbps)| {
            ReadSpeed { median_gbps, slowest_gbps }.has_collapsed(None)
        })
    }

    /// The rate in GFLOP/s or GB/s, whichever the workload is rated by.
    pub fn rate(&self) -> Option<f64> {
        self.gflops.or(self.gbps)
    }

    /// Whether the probe's results were verified. That can hold for a spill too, because method version 1
    /// went on to verify a size that had spilled.
    pub fn is_verified(&self) -> bool {
        self.status == Status::Ok || self.evidence.is_some()
    }

    pub fn is_past_last_position(&self) -> bool {
        self.detail.as_ref().is_some_and(|detail| detail.ends_with(LAST_POSITION))
    }

    pub fn as_attempt(&self, steps: u64) -> Attempt {
        let Self { status, stage, planned_bytes, granted_bytes, read_gbps, attempt: number, .. } = *self;
        let may_be_reset = self.may_be_reset();
        Attempt { steps, number, status, stage, may_be_reset, planned_bytes, granted_bytes, read_gbps }
    }

    pub fn may_be_reset(&self) -> bool {
        // If the file has no `out_of_memory` column, wgpu's message is the only evidence.
        let from_message = || self.detail.as_deref().is_some_and(wgpu_blames_memory);
        may_be_reset(self.status, self.stage, self.out_of_memory.unwrap_or_else(from_message))
    }

    pub fn new(outcome: &Outcome, roofline: &Roofline) -> Self {
        let workload = &outcome.workload;
        let planned = Self {
            status: outcome.status(),
            attempt: outcome.number,
            planned_bytes: outcome.planned_bytes,
            flops: workload.flops().and_then(|flops| flops.try_into().ok()),
            ..Self::default()
        };
        let measurement = match &outcome.result {
            Ok(measurement) => measurement,
            Err(fault) => {
                return Self {
                    stage: fault.stage,
                    granted_bytes: fault.granted_bytes,
                    slowest_read_gbps: fault.slowest_read_gbps.map(six_digits),
                    out_of_memory: (fault.status == Status::DeviceLost).then_some(fault.is_out_of_memory),
                    detail: Some(publishable(&fault.detail)),
                    ..planned
                };
            }
        };
        let (timing, read_speed) = (measurement.timing.as_ref(), measurement.read_speed);
        let (step_ns, quartiles) = (measurement.step_ns, timing.map(Timing::step_ns));
        let per_ns = |amount: f64| six_digits(amount / step_ns);
        let gflops = workload.flops().map(|flops| per_ns(flops as f64));
        let has_16_bit_factors =
            workload.storage().map_or(workload.dtype().is_16_bit(), |stored| stored.name() != "f32");
        let gbps = workload.moved_bytes().map(|bytes| per_ns(bytes as f64));
        Self {
            evidence: Some(if timing.is_some() { Evidence::Full } else { Evidence::Sampled }),
            median_ns: timing.map(|_| step_ns.round() as u64),
            p25_ns: quartiles.map(|ns| ns.lower.min(step_ns).round() as u64),
            p75_ns: quartiles.map(|ns| ns.upper.max(step_ns).round() as u64),
            gpu_ns: timing.and_then(Timing::gpu_ns).map(|ns| ns.round() as u64),
            matrix_units: gflops.map(|_| measurement.uses_matrix_units),
            samples: timing.map(|timing| timing.samples.len()),
            timing_stop: timing.map(|timing| timing.stop),
            gflops,
            gbps,
            roofline_share: roofline
                .share(gflops, gbps, measurement.uses_matrix_units && has_16_bit_factors)
                .map(six_digits),
            tokens_per_s: workload.tokens().map(|tokens| per_ns(tokens as f64 * 1e9)),
            kernel: Some(measurement.kernels.clone()).filter(|kernels| !kernels.is_empty()),
            read_gbps: read_speed.map(|speed| six_digits(speed.median_gbps)),
            slowest_read_gbps: read_speed.map(|speed| six_digits(speed.slowest_gbps)),
            ..planned
        }
    }
}

/// The limits that the adapter sets on a program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub max_buffer_bytes: u64,
    pub max_binding_bytes: u64,
    pub max_workgroup_lanes: u32,
    pub workgroup_memory_bytes: u32,
    pub min_subgroup_lanes: Option<u32>,
    pub max_subgroup_lanes: Option<u32>,
    pub f16: bool,
}

impl Limits {
    pub fn new(adapter: &Adapter) -> Self {
        Self {
            max_buffer_bytes: adapter.max_buffer_bytes,
            max_binding_bytes: adapter.max_binding_bytes,
            max_workgroup_lanes: adapter.max_workgroup_lanes,
            workgroup_memory_bytes: adapter.workgroup_memory_bytes,
            min_subgroup_lanes: adapter.subgroup_lanes.map(|(min, _)| min),
            max_subgroup_lanes: adapter.subgroup_lanes.map(|(_, max)| max),
            f16: adapter.f16,
        }
    }
}

/// The limits that were in force, and the software that did the measuring.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    pub shard_bytes: u64,
    pub tuned: bool,
    /// What `--kernel` named.
    pub named_kernels: Option<String>,
    /// The kernels that the driver refused or computed wrongly, so that others took their place.
    pub failed_kernels: Option<String>,
    /// In a row of `run`, its suite and what `--only` chose from that.
    pub suite: Option<SuiteKind>,
    pub only: Option<String>,
    pub planned_rounds: Option<u32>,
    pub max_memory_bytes: Option<u64>,
    pub host_share: Option<f64>,
    pub host_guard_bytes: Option<u64>,
    pub budget_guard_bytes: Option<u64>,
    pub process_limit_bytes: Option<u64>,
    pub time_limit_s: Option<f64>,
    pub step_limit_s: Option<f64>,
    pub probe_timeout_s: f64,
    /// Whether another run was using the adapter.
    pub shared_adapter: bool,
    pub tool_version: String,
    pub wgpu_version: String,
    pub method_version: u32,
    pub shader_hash: String,
    pub os: String,
}

/// Puts a driver's or a panic's message on one short line, and removes paths, which could name a user.
fn publishable(detail: &str) -> String {
    let words =
        detail.split_whitespace().map(|word| if word.contains(['/', '\\']) { "[path]" } else { word });
    words.collect::<Vec<_>>().join(" ").chars().take(300).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_detail_loses_its_paths_and_line_breaks() {
        let detail = "panicked at /home/ada/x.rs:1:\n  and C:\\Users\\ada too";
        assert_eq!(super::publishable(detail), "panicked at [path] and [path] too");
    }
}
