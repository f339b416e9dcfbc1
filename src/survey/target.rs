//! Probes one size for a survey: makes a worker's job from the workload, and a row from the outcome.

use std::time::Duration;

use super::{Halt, Survey};
use crate::measure::{Job, Measurement};
use crate::probe::{Outcome, ProbeTarget};
use crate::results::{Conditions, Finding, Limits, METHOD_VERSION, Row};
use crate::status::Fault;
use crate::tune::Policy;
use crate::workload::Workload;
use crate::{gpu, host, ops};

/// The longest that a noisy step is timed for. A search allows less, because it has many sizes to probe.
const BENCH_TIMING: Duration = Duration::from_secs(4);
const SEARCH_TIMING: Duration = Duration::from_millis(400);

impl ProbeTarget for Survey<'_> {
    type Abort = Halt;

    fn probe(
        &mut self,
        workload: &Workload,
        safe_gbps: Option<f64>,
        near_ceiling: bool,
    ) -> Result<Result<Measurement, Fault>, Halt> {
        if let Err(fault) = self.adapter.admit(workload.dtype) {
            return Ok(Err(fault));
        }
        if let Err(fault) = self.prepare(workload)? {
            // The bytes that the driver granted to a tuning trial say nothing about this size, so they are
            // dropped.
            let detail = format!("while trying the kernels, {}", fault.detail);
            return Ok(Err(Fault { detail, granted_bytes: None, ..fault }));
        }
        if near_ceiling {
            self.prober.retire_worker();
        }
        self.observer.probing(&self.shape(workload));
        self.began_shared = self.lock.is_shared(self.observer);
        let job = Job {
            workload: workload.clone(),
            shard_bytes: self.settings.shard_bytes,
            choices: self.choices.clone(),
            step_limit: self.axis.map(|_| self.settings.step_limit),
            timing_cap: if self.axis.is_some() { SEARCH_TIMING } else { BENCH_TIMING },
            stops_at_spill: self.axis.is_some(),
            safe_gbps,
            per_op: self.per_op,
        };
        Ok(self.prober.measure(job)?)
    }

    fn record(&mut self, outcome: &Outcome) -> Result<(), Halt> {
        let device = self.device();
        let roofline = self.journal.roofline(&device).unwrap_or_default();
        let row = Row {
            stamp: self.journal.stamp(),
            device,
            label: self.journal.label.clone(),
            roofline,
            shape: self.shape(&outcome.workload),
            finding: Finding::new(outcome, &roofline),
            footprint: outcome
                .planned_bytes
                .map(|_| outcome.workload.graph().footprint())
                .unwrap_or_default(),
            memory: self.prober.driver_memory(),
            limits: Limits::new(self.adapter),
            conditions: self.conditions(),
        };
        self.observer.found(&row);
        Ok(self.journal.add(row)?)
    }
}

impl Survey<'_> {
    fn conditions(&self) -> Conditions {
        let in_search = |limit: Duration| self.axis.map(|_| limit.as_secs_f64());
        Conditions {
            shard_bytes: self.limits().shard_bytes,
            tuned: self.policy == Policy::Tune,
            max_memory_bytes: self.guard.max_memory_bytes,
            host_share: self.settings.host_share,
            host_guard_bytes: self.guard.host_guard_bytes,
            budget_guard_bytes: self.guard.budget_guard_bytes,
            process_limit_bytes: host::process_limit_bytes(),
            time_limit_s: in_search(self.settings.time_limit),
            step_limit_s: in_search(self.settings.step_limit),
            probe_timeout_s: self.settings.probe_timeout.as_secs_f64(),
            shared_adapter: self.lock.is_shared(self.observer) || self.began_shared,
            tool_version: env!("CARGO_PKG_VERSION").into(),
            wgpu_version: gpu::WGPU_VERSION.into(),
            method_version: METHOD_VERSION,
            shader_hash: ops::shader_hash(),
            os: host::os(),
        }
    }
}
