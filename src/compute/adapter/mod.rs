//! What is known of an adapter without opening it.

mod allotment;
#[cfg(test)]
pub mod cards;
mod select;
mod unreachable;

use serde::{Deserialize, Serialize};

pub use allotment::select_allotted;
pub use select::{means_all, select};
pub use unreachable::unreachable_gpus;

use crate::base::status::{Fault, Status};
use crate::compute::tensor::Dtype;

const AMD: u32 = 0x1002;
pub const NVIDIA: u32 = 0x10de;
const INTEL: u32 = 0x8086;
/// A card counts as crowded if more than one part in this many is in use. A desktop takes less than that.
const CROWDED_SHARE: u64 = 5;
pub const GET_DXC: &str = "put dxcompiler.dll from Microsoft's DirectXShaderCompiler, version 1.8.2502 or later, beside vramceil.exe";

/// The kinds of adapter, in order of preference.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AdapterKind {
    Discrete,
    Integrated,
    Virtual,
    #[default]
    Other,
    Software,
}

/// The graphics APIs, in order of preference. DX12 comes after Vulkan because wgpu has no matrix units there.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Backend {
    #[default]
    Vulkan,
    Metal,
    Dx12,
    Gl,
}

/// What compiles shaders for DX12.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "UPPERCASE")]
pub enum ShaderCompiler {
    Dxc,
    /// It is part of Windows, and has neither f16 nor subgroups.
    Fxc,
}

/// What a driver reports about its memory. Any figure may be missing, and none is taken to be the capacity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DriverMemory {
    /// The heap that storage buffers come from.
    pub heap_bytes: Option<u64>,
    /// How much of the heap this process may use.
    pub budget_bytes: Option<u64>,
    /// The rest of the heap: what other programs use, and what the driver keeps back.
    pub in_use_bytes: Option<u64>,
    /// Whether the GPU and the host share one physical memory.
    pub unified_memory: Option<bool>,
    /// Free memory that the firmware set aside for an integrated GPU, and that the host never sees.
    pub carve_out_bytes: Option<u64>,
    /// The host memory that Linux still lets an AMD APU map, besides its carve-out.
    pub gtt_bytes: Option<u64>,
}

impl DriverMemory {
    /// The memory that the driver says this process can have.
    pub fn stated_bytes(&self) -> Option<u64> {
        self.apu_bytes().or(self.budget_bytes).or(self.heap_bytes)
    }

    /// The memory past which the driver must refuse, spill or fail.
    pub fn reachable_bytes(&self) -> Option<u64> {
        self.apu_bytes().or(self.heap_bytes)
    }

    /// If other programs hold much of the heap, returns how much that is, and the heap. A software adapter's heap is
    /// the host's memory, of which much is always in use.
    pub fn crowding(&self, kind: AdapterKind) -> Option<(u64, u64)> {
        let figures = self.in_use_bytes.zip(self.heap_bytes).filter(|_| kind != AdapterKind::Software);
        figures.filter(|&(in_use, heap)| in_use > heap / CROWDED_SHARE)
    }

    /// The heap or, as Metal reports none, its working set.
    pub fn card_bytes(&self, backend: Backend) -> Option<u64> {
        self.heap_bytes.or(self.budget_bytes.filter(|_| backend == Backend::Metal))
    }

    /// The size that tells cards of one name apart. It is rounded to about a thousandth, because a heap in the host's
    /// memory changes by some pages from one boot to the next.
    pub fn nominal_bytes(&self, backend: Backend) -> Option<u64> {
        let bytes = self.card_bytes(backend)?;
        let step = 1 << (bytes >> 10).checked_ilog2().map_or(0, |log| log + 1);
        Some(bytes.saturating_add(step / 2) / step * step)
    }

    /// The memory of an AMD APU: its GTT plus its carve-out. RADV reports only two thirds of this as the
    /// heap, but grants all of it.
    fn apu_bytes(&self) -> Option<u64> {
        Some(self.gtt_bytes? + self.carve_out_bytes?)
    }
}

/// One device on one backend.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Adapter {
    /// The adapter's position in the list that `vramceil adapters` prints.
    pub index: usize,
    /// The adapter's position among those with the same name, backend and driver. A worker uses it to find
    /// the adapter again.
    pub ordinal: usize,
    pub name: String,
    pub vendor_id: u32,
    pub device_id: u32,
    /// An address such as `0000:01:00.0`. It is empty if the backend does not report one.
    pub pci_address: String,
    /// The device's UUID as 32 hexadecimal digits, on Vulkan.
    pub uuid: Option<String>,
    pub backend: Backend,
    pub driver: String,
    pub shader_compiler: Option<ShaderCompiler>,
    pub kind: AdapterKind,
    pub max_buffer_bytes: u64,
    pub max_binding_bytes: u64,
    pub max_workgroup_lanes: u32,
    pub workgroup_memory_bytes: u32,
    /// The smallest and largest subgroup, if shaders can use subgroups.
    pub subgroup_lanes: Option<(u32, u32)>,
    pub f16: bool,
    /// The side length and the input type of each square cooperative matrix that accumulates in f32.
    pub matrix_units: Vec<(u32, Dtype)>,
    pub memory: DriverMemory,
}

impl Adapter {
    pub fn vendor(&self) -> String {
        match self.vendor_id {
            AMD | 0x1022 => "AMD",
            0x1010 => "Imagination",
            0x106b => "Apple",
            NVIDIA => "NVIDIA",
            0x13b5 => "Arm",
            0x1414 => "Microsoft",
            0x14e4 => "Broadcom",
            0x1ae0 => "Google",
            0x5143 => "Qualcomm",
            INTEL => "Intel",
            0x10005 => "Mesa",
            // Metal reports no vendor id.
            0 => self.name.split_whitespace().next().unwrap_or("unknown"),
            id => return format!("{id:#06x}"),
        }
        .into()
    }

    /// The name and the backend. The name alone is not enough, because two adapters can share it.
    pub fn label(&self) -> String {
        format!("{} on {}", self.name, self.backend)
    }

    pub fn is_like(&self, other: &Adapter) -> bool {
        (&self.name, self.backend, &self.driver) == (&other.name, other.backend, &other.driver)
    }

    pub fn stores(&self, dtype: Dtype) -> bool {
        self.f16 || !dtype.encoding().needs_f16
    }

    /// Fails, with the reason and a remedy, if the adapter cannot store `dtype`.
    pub fn admit(&self, dtype: Dtype) -> Result<(), Fault> {
        if self.stores(dtype) {
            return Ok(());
        }
        let fix = match self.shader_compiler {
            Some(ShaderCompiler::Fxc) => {
                format!("use --dtype f32 or bf16, choose the card's Vulkan adapter, or {GET_DXC}")
            }
            _ => "use --dtype f32 or bf16".into(),
        };
        Err(Fault::new(Status::Unsupported, format!("this adapter has no f16; {fix}")))
    }

    /// Reclassifies a fault by what it means on this adapter. Metal never reports a lost device, so on Metal
    /// a dropped submit is the only sign that the watchdog killed the work.
    pub fn interpret(&self, fault: Fault) -> Fault {
        if self.backend != Backend::Metal || !fault.is_dropped_submit {
            return fault;
        }
        let detail = "Metal ended a command buffer early, as its watchdog does".into();
        Fault { status: Status::DeviceLost, detail, ..fault }
    }

    /// Whether this is llvmpipe, on Vulkan or GL.
    pub fn is_llvmpipe(&self) -> bool {
        self.name.starts_with("llvmpipe")
    }

    pub fn is_software(&self) -> bool {
        self.kind == AdapterKind::Software
    }

    /// Whether the adapter's memory is the host's. Only a card that is known to be discrete is trusted to
    /// have memory of its own.
    pub fn uses_host_memory(&self) -> bool {
        self.kind != AdapterKind::Discrete || self.memory.unified_memory == Some(true)
    }

    /// A sort key that puts the best adapter first. Among software adapters that is lavapipe, which is
    /// several times as fast as the others.
    pub fn rank(&self) -> impl Ord + use<> {
        // The Vulkan loader lists software drivers in no fixed order. Sorting them by driver keeps an
        // adapter's index the same from run to run.
        let driver = self.is_software().then(|| self.driver.clone());
        (self.kind, self.backend, self.is_software() && !is_lavapipe(&self.name, self.backend), driver)
    }
}

/// The columns of a result file that say which adapter a row is from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub adapter: String,
    /// Tells two cards of one model apart.
    pub adapter_index: usize,
    pub vendor: String,
    pub backend: Backend,
    pub driver: String,
    pub adapter_kind: AdapterKind,
}

impl DeviceInfo {
    pub fn new(adapter: &Adapter) -> Self {
        Self {
            adapter: adapter.name.clone(),
            adapter_index: adapter.index,
            vendor: adapter.vendor(),
            backend: adapter.backend,
            driver: adapter.driver.clone(),
            adapter_kind: adapter.kind,
        }
    }

    pub fn label(&self) -> String {
        format!("{} on {}", self.adapter, self.backend)
    }
}

fn is_lavapipe(name: &str, backend: Backend) -> bool {
    backend == Backend::Vulkan && name.starts_with("llvmpipe")
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::base::units::{GIB, MIB};

    /// An adapter for tests that open none.
    pub fn described(name: &str, kind: AdapterKind, backend: Backend) -> Adapter {
        Adapter {
            name: name.into(),
            backend,
            driver: "test".into(),
            kind,
            max_buffer_bytes: 2 * GIB - 1,
            max_binding_bytes: 128 * MIB,
            max_workgroup_lanes: 256,
            workgroup_memory_bytes: 16 * 1024,
            subgroup_lanes: Some((8, 8)),
            ..Adapter::default()
        }
    }
}
