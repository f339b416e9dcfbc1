//! What `adapters` prints.

use serde::Serialize;

use super::{Sheet, words};
use crate::adapter::{Adapter, DriverMemory};
use crate::guard::Guard;
use crate::results::Device;
use crate::units::format_bytes;

#[derive(Clone, Debug, Default, Serialize)]
pub struct AdapterRow {
    #[serde(flatten)]
    device: Device,
    max_buffer_bytes: u64,
    max_binding_bytes: u64,
    max_workgroup_lanes: u32,
    workgroup_memory_bytes: u32,
    min_subgroup_lanes: Option<u32>,
    max_subgroup_lanes: Option<u32>,
    f16: bool,
    #[serde(flatten)]
    memory: DriverMemory,
    host_guard_bytes: Option<u64>,
    budget_guard_bytes: Option<u64>,
}

impl AdapterRow {
    pub fn new(adapter: &Adapter) -> Self {
        let guard = Guard::new(adapter, None);
        Self {
            device: Device::new(adapter),
            max_buffer_bytes: adapter.max_buffer_bytes,
            max_binding_bytes: adapter.max_binding_bytes,
            max_workgroup_lanes: adapter.max_workgroup_lanes,
            workgroup_memory_bytes: adapter.workgroup_memory_bytes,
            min_subgroup_lanes: adapter.subgroup_lanes.map(|(min, _)| min),
            max_subgroup_lanes: adapter.subgroup_lanes.map(|(_, max)| max),
            f16: adapter.f16,
            memory: adapter.memory,
            host_guard_bytes: guard.host_guard_bytes,
            budget_guard_bytes: guard.budget_guard_bytes,
        }
    }

    pub fn sheet(&self) -> Sheet {
        let bytes = |bytes: Option<u64>| bytes.map_or("unknown".into(), format_bytes);
        let yes_or_no = |yes| if yes { "yes" } else { "no" }.to_string();
        let subgroup = match self.min_subgroup_lanes.zip(self.max_subgroup_lanes) {
            None => "none".into(),
            Some((min, max)) if min == max => min.to_string(),
            Some((min, max)) => format!("{min}-{max}"),
        };
        let guard = self.host_guard_bytes.into_iter().chain(self.budget_guard_bytes).min();
        let reach =
            guard.map_or("until the driver refuses".into(), |bytes| format!("up to {}", format_bytes(bytes)));
        Sheet {
            title: format!("{}: {}", self.device.adapter_index, words::device(&self.device)),
            header: vec!["heap", "budget", "in use", "unified", "buffer", "binding", "subgroup", "f16"],
            figures: Vec::new(),
            rows: vec![vec![
                bytes(self.memory.heap_bytes),
                bytes(self.memory.budget_bytes),
                bytes(self.memory.in_use_bytes),
                self.memory.unified_memory.map_or("unknown".into(), yes_or_no),
                format_bytes(self.max_buffer_bytes),
                format_bytes(self.max_binding_bytes),
                subgroup,
                yes_or_no(self.f16),
            ]],
            notes: vec![
                format!("Vendor {}, driver {}.", self.device.vendor, self.device.driver),
                format!("A search grows {reach}."),
            ],
        }
    }
}
