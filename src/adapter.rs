//! What is known of an adapter without opening it, and which adapters a user means.

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::graph::Dtype;
use crate::status::{Fault, Status, word};

/// In order of preference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AdapterKind {
    Discrete,
    Integrated,
    Virtual,
    #[default]
    Other,
    Software,
}

/// In order of preference. DX12 follows Vulkan as it lacks features unless DXC is installed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Backend {
    #[default]
    Vulkan,
    Metal,
    Dx12,
    Gl,
}

/// What a driver says of its memory. Any of it may be missing, and none of it is taken as capacity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DriverMemory {
    /// The heap that storage buffers come from.
    pub heap_bytes: Option<u64>,
    /// What this process may use of it.
    pub budget_bytes: Option<u64>,
    /// The rest of the heap: what other programs use, and what the driver keeps back.
    pub in_use_bytes: Option<u64>,
    /// Whether the GPU and the host share one physical memory.
    pub unified_memory: Option<bool>,
    /// Free memory that the firmware set aside for an integrated GPU, and that the host never sees.
    pub carve_out_bytes: Option<u64>,
}

/// One device on one backend.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Adapter {
    /// Its place in `vramceil adapters`.
    pub index: usize,
    /// Its place among the adapters that are like it, by which a worker finds it again.
    pub ordinal: usize,
    pub name: String,
    pub vendor_id: u32,
    pub device_id: u32,
    pub backend: Backend,
    pub driver: String,
    pub kind: AdapterKind,
    pub max_buffer_bytes: u64,
    pub max_binding_bytes: u64,
    pub max_workgroup_lanes: u32,
    pub workgroup_memory_bytes: u32,
    /// The smallest and largest subgroup, if shaders can use subgroups.
    pub subgroup_lanes: Option<(u32, u32)>,
    pub f16: bool,
    /// The side and the input type of each square cooperative matrix that sums in f32.
    pub matrix_units: Vec<(u32, Dtype)>,
    pub memory: DriverMemory,
}

impl Adapter {
    pub fn vendor(&self) -> String {
        match self.vendor_id {
            0x1002 | 0x1022 => "AMD",
            0x1010 => "Imagination",
            0x106b => "Apple",
            0x10de => "NVIDIA",
            0x13b5 => "Arm",
            0x1414 => "Microsoft",
            0x14e4 => "Broadcom",
            0x1ae0 => "Google",
            0x5143 => "Qualcomm",
            0x8086 => "Intel",
            0x10005 => "Mesa",
            // Metal reports no vendor id.
            0 => self.name.split_whitespace().next().unwrap_or("unknown"),
            id => return format!("{id:#06x}"),
        }
        .into()
    }

    /// The name and the backend, as two adapters can share a name.
    pub fn label(&self) -> String {
        format!("{} on {}", self.name, word(&self.backend))
    }

    pub fn is_like(&self, other: &Adapter) -> bool {
        (&self.name, self.backend, &self.driver) == (&other.name, other.backend, &other.driver)
    }

    pub fn stores(&self, dtype: Dtype) -> bool {
        dtype == Dtype::F32 || self.f16
    }

    /// Says why not, if the adapter cannot store `dtype`.
    pub fn admit(&self, dtype: Dtype) -> Result<(), Fault> {
        if self.stores(dtype) {
            return Ok(());
        }
        let fix =
            if self.backend == Backend::Dx12 { "install DXC or use --dtype f32" } else { "use --dtype f32" };
        Err(Fault::new(Status::Unsupported, format!("this adapter has no f16; {fix}")))
    }

    pub fn is_software(&self) -> bool {
        self.kind == AdapterKind::Software
    }

    /// Only a card known to be discrete is trusted to have memory of its own.
    pub fn uses_host_memory(&self) -> bool {
        self.kind != AdapterKind::Discrete || self.memory.unified_memory == Some(true)
    }

    fn is_lavapipe(&self) -> bool {
        self.backend == Backend::Vulkan && self.name.starts_with("llvmpipe")
    }

    /// Sorts the best first. lavapipe is several times as fast as the other software adapters.
    pub fn rank(&self) -> impl Ord + use<> {
        // The loader lists several software drivers in no fixed order, and an index has to last.
        let driver = self.is_software().then(|| self.driver.clone());
        (self.kind, self.backend, self.is_software() && !self.is_lavapipe(), driver)
    }

    fn is_named(&self, part: &str) -> bool {
        let alias = if self.is_lavapipe() { "lavapipe" } else { "" };
        [self.name.as_str(), &self.vendor(), &self.driver, alias]
            .iter()
            .any(|text| text.to_lowercase().contains(part))
    }

    /// Whether `other` is this card on a better backend. Two cards on one backend are always two.
    fn is_repeat_of(&self, other: &Adapter) -> bool {
        let agree = |ours: u32, theirs: u32| ours == theirs || ours == 0 || theirs == 0;
        other.backend < self.backend
            && other.is_software() == self.is_software()
            // GL gives no device id, and sometimes no vendor.
            && agree(self.vendor_id, other.vendor_id)
            && agree(self.device_id, other.device_id)
    }
}

pub fn means_all(selector: &str) -> bool {
    selector.trim().eq_ignore_ascii_case("all")
}

/// The adapters that `--adapter` names, best first and each card once; `all` gives every one as it is.
/// With no `selector` they are the real GPUs, or else the best software adapter.
pub fn select(adapters: &[Adapter], selector: Option<&str>) -> Result<Vec<Adapter>, Error> {
    if adapters.is_empty() {
        return Err(Error::environment(
            "no GPU adapter was found",
            "install your GPU's driver, or a software one (Debian: apt install mesa-vulkan-drivers), \
             and check WGPU_BACKEND and VK_DRIVER_FILES",
        ));
    }
    let those = |keep: &dyn Fn(&Adapter) -> bool| -> Vec<&Adapter> {
        adapters.iter().filter(|adapter| keep(adapter)).collect()
    };
    let wanted = selector.map(|text| text.trim().to_lowercase());
    let matches = match wanted.as_deref() {
        Some(text) if means_all(text) => return Ok(adapters.to_vec()),
        None if adapters[0].is_software() => vec![&adapters[0]],
        None => those(&|adapter| !adapter.is_software()),
        Some(backend @ ("vulkan" | "metal" | "dx12" | "gl")) => {
            those(&|adapter| word(&adapter.backend) == backend)
        }
        Some(text) => match text.parse::<usize>() {
            // A longer number is a model, such as 4090.
            Ok(index) if index < 100 => those(&|adapter| adapter.index == index),
            _ => those(&|adapter| !text.is_empty() && adapter.is_named(text)),
        },
    };
    if matches.is_empty() {
        let known: Vec<_> = adapters.iter().map(|a| format!("    {}: {}", a.index, a.label())).collect();
        return Err(Error::input(
            format_args!("--adapter {:?} matches no adapter", selector.unwrap_or_default()),
            format_args!("give an index, `all`, or part of a name:\n{}", known.join("\n")),
        ));
    }
    let distinct = matches.iter().filter(|a| !matches.iter().any(|other| a.is_repeat_of(other)));
    Ok(distinct.map(|&adapter| adapter.clone()).collect())
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::units::{GIB, MIB};

    /// An adapter for tests that open none.
    pub fn described(name: &str, kind: AdapterKind, backend: Backend) -> Adapter {
        Adapter {
            index: 0,
            ordinal: 0,
            name: name.into(),
            vendor_id: 0,
            device_id: 0,
            backend,
            driver: "test".into(),
            kind,
            max_buffer_bytes: 2 * GIB - 1,
            max_binding_bytes: 128 * MIB,
            max_workgroup_lanes: 256,
            workgroup_memory_bytes: 16 * 1024,
            subgroup_lanes: Some((8, 8)),
            f16: false,
            matrix_units: Vec::new(),
            memory: DriverMemory::default(),
        }
    }

    fn workstation() -> Vec<Adapter> {
        use {AdapterKind::*, Backend::*};
        let listed = [
            ("NVIDIA GeForce RTX 4090", Discrete, Vulkan, 0x10de, 0x2684),
            ("NVIDIA GeForce RTX 4090", Discrete, Vulkan, 0x10de, 0x2684),
            ("NVIDIA GeForce RTX 4090", Discrete, Dx12, 0x10de, 0x2684),
            ("Intel(R) UHD Graphics 770", Integrated, Dx12, 0x8086, 0x4680),
            ("NVIDIA GeForce RTX 4090/PCIe/SSE2", Other, Gl, 0x10de, 0),
            ("llvmpipe (LLVM 15.0.6, 256 bits)", Software, Vulkan, 0x10005, 0),
            ("SwiftShader Device", Software, Vulkan, 0x1ae0, 0xc0de),
        ];
        let adapter = |(index, (name, kind, backend, vendor_id, device_id))| Adapter {
            index,
            vendor_id,
            device_id,
            ..described(name, kind, backend)
        };
        listed.into_iter().enumerate().map(adapter).collect()
    }

    fn chosen(adapters: &[Adapter], selector: Option<&str>) -> Vec<usize> {
        select(adapters, selector).unwrap().iter().map(|adapter| adapter.index).collect()
    }

    #[test]
    fn the_default_is_each_real_card_once_or_else_one_software_adapter() {
        assert_eq!(chosen(&workstation(), None), [0, 1, 3]);
        assert_eq!(chosen(&workstation()[5..], None), [5]);
    }

    #[test]
    fn a_selector_is_an_index_a_backend_or_part_of_a_name() {
        let adapters = workstation();
        assert_eq!(chosen(&adapters, Some("2")), [2]);
        assert_eq!(chosen(&adapters, Some("4090")), [0, 1]);
        assert_eq!(chosen(&adapters, Some("DX12")), [2, 3]);
        assert_eq!(chosen(&adapters, Some("gl")), [4], "not the vendor Google");
        assert_eq!(chosen(&adapters, Some("lavapipe")), [5]);
        assert_eq!(chosen(&adapters, Some("all")).len(), 7);
    }

    #[test]
    fn no_match_is_bad_input_and_no_adapter_is_the_environment() {
        assert!(matches!(select(&workstation(), Some("9")), Err(Error::Input(_))));
        assert!(matches!(select(&[], Some("9")), Err(Error::Environment(_))));
    }
}
