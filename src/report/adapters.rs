//! What `adapters` prints.

use serde::Serialize;

use super::{Sheet, headers, words};
use crate::base::units::format_bytes;
use crate::compute::adapter::{Adapter, DriverMemory, GET_DXC, ShaderCompiler};
use crate::device::guard::Guard;
use crate::results::{DeviceInfo, Limits};

#[derive(Clone, Debug, Default, Serialize)]
pub struct AdapterRow {
    #[serde(flatten)]
    device: DeviceInfo,
    #[serde(flatten)]
    limits: Limits,
    #[serde(flatten)]
    memory: DriverMemory,
    host_guard_bytes: Option<u64>,
    budget_guard_bytes: Option<u64>,
    shader_compiler: Option<ShaderCompiler>,
}

impl AdapterRow {
    pub fn new(adapter: &Adapter) -> Self {
        let guard = Guard::new(adapter);
        Self {
            device: DeviceInfo::new(adapter),
            limits: Limits::new(adapter),
            memory: adapter.memory,
            host_guard_bytes: guard.host_guard_bytes,
            budget_guard_bytes: guard.budget_guard_bytes,
            shader_compiler: adapter.shader_compiler,
        }
    }

    pub fn sheet(&self) -> Sheet {
        let bytes = |bytes: Option<u64>| bytes.map_or("unknown".into(), format_bytes);
        let yes_or_no = |yes| if yes { "yes" } else { "no" }.to_string();
        let guard = self.host_guard_bytes.into_iter().chain(self.budget_guard_bytes).min();
        let reach =
            guard.map_or("until the driver refuses".into(), |bytes| format!("up to {}", format_bytes(bytes)));
        let compiler = self.shader_compiler.map(|compiler| match compiler {
            ShaderCompiler::Dxc => "DXC compiles its shaders.".into(),
            ShaderCompiler::Fxc => format!(
                "FXC compiles its shaders, so it has no f16 and no subgroups, and tunes more slowly. DXC has both, \
                 on a card with shader model 6.2. To use DXC, {GET_DXC}."
            ),
        });
        Sheet {
            title: format!("{}: {}", self.device.adapter_index, words::device(&self.device)),
            header: headers(&["heap", "budget", "in use", "unified", "buffer", "binding", "subgroup", "f16"]),
            figures: Vec::new(),
            rows: vec![vec![
                bytes(self.memory.heap_bytes),
                bytes(self.memory.budget_bytes),
                bytes(self.memory.in_use_bytes),
                self.memory.unified_memory.map_or("unknown".into(), yes_or_no),
                format_bytes(self.limits.max_buffer_bytes),
                format_bytes(self.limits.max_binding_bytes),
                words::subgroup(&self.limits),
                yes_or_no(self.limits.f16),
            ]],
            notes: [
                format!("Vendor {}, driver {}.", self.device.vendor, self.device.driver),
                format!("A search grows {reach}."),
            ]
            .into_iter()
            .chain(compiler)
            .collect(),
            ..Sheet::default()
        }
    }
}
