//! Makes a row of what a worker found, with the conditions that it was found under.

use super::Visit;
use crate::Error;
use crate::base::host;
use crate::compute::ops;
use crate::device::gpu;
use crate::device::tune::Policy;
use crate::probe::Outcome;
use crate::results::{Conditions, Finding, Limits, METHOD_VERSION, Peaks, Row, System, Timed};

impl Visit<'_> {
    /// The adapter's own limits over those of `rounds` in which they were measured.
    pub(super) fn peaks_of(&self, rounds: impl IntoIterator<Item = u32>) -> Peaks {
        let measured = rounds.into_iter().filter_map(|round| self.journal.roofline(&self.device, round));
        Peaks::of(&measured.collect::<Vec<_>>())
    }

    pub(super) fn row(&self, outcome: &Outcome, peaks: Peaks) -> Row {
        Row {
            stamp: self.journal.stamp(),
            device: self.device.clone(),
            label: self.journal.label.clone(),
            shape: self.shape(&outcome.workload),
            finding: Finding::new(outcome, &peaks.medians),
            timed: Timed {
                test_name: self.test.name.clone(),
                speed_at: self.test.split().1,
                ..Timed::default()
            },
            footprint: outcome
                .planned_bytes
                .map(|_| outcome.workload.graph().footprint())
                .unwrap_or_default(),
            peaks,
            memory: self.prober.driver_memory(),
            limits: Limits::new(self.adapter),
            conditions: self.conditions(),
            system: System::this(),
            ..Row::default()
        }
    }

    pub(super) fn keep(&mut self, row: Row) -> Result<(), Error> {
        self.was_shared = false;
        self.observer.found(&row);
        self.journal.add(row)?.iter().for_each(|notice| self.observer.warn(notice));
        Ok(())
    }

    pub(super) fn conditions(&self) -> Conditions {
        let failed = Vec::from_iter(self.kernels.failed.iter().map(String::as_str));
        Conditions {
            shard_bytes: self.limits().shard_bytes,
            tuned: self.kernels.policy == Policy::Tune,
            named_kernels: if let Policy::Named(names) = &self.kernels.policy {
                Some(names.join("+"))
            } else {
                None
            },
            failed_kernels: (!failed.is_empty()).then(|| failed.join("+")),
            suite: self.journal.suite,
            only: self.journal.only.clone(),
            planned_rounds: Some(self.settings.rounds),
            max_memory_bytes: self.guard.max_memory_bytes,
            host_share: self.settings.host_share,
            host_guard_bytes: self.guard.host_guard_bytes,
            budget_guard_bytes: self.guard.budget_guard_bytes,
            process_limit_bytes: host::process_limit_bytes(),
            time_limit_s: self.settings.step_limit.map(|_| self.settings.time_limit.as_secs_f64()),
            step_limit_s: self.settings.step_limit.map(|limit| limit.as_secs_f64()),
            probe_timeout_s: self.settings.probe_timeout.as_secs_f64(),
            shared_adapter: self.lock.is_shared(self.observer) || self.was_shared,
            tool_version: env!("CARGO_PKG_VERSION").into(),
            wgpu_version: gpu::WGPU_VERSION.into(),
            method_version: METHOD_VERSION,
            shader_hash: ops::shader_hash().into(),
            os: host::os(),
        }
    }
}
