//! Finds GPUs that Linux sees and Vulkan does not, and says how to make them visible.

use std::path::Path;
use std::process::Command;

use super::{AMD, Adapter, Backend, INTEL, NVIDIA};

const REMEDIES: [(u32, &str, &str); 3] = [
    (
        NVIDIA,
        "NVIDIA",
        "in a container, start it with NVIDIA_DRIVER_CAPABILITIES=all and install libvulkan1, libegl1 and \
         libxext6; otherwise install the Vulkan part of NVIDIA's driver (Debian: nvidia-vulkan-icd; \
         Ubuntu: libnvidia-gl-VERSION)",
    ),
    (AMD, "AMD", MESA),
    (INTEL, "Intel", MESA),
];
const MESA: &str = "install mesa-vulkan-drivers in a version that knows this GPU, and join the group `render`; \
                    a container also needs --device /dev/dri";
/// Environment variables that hide drivers from the Vulkan loader.
const FILTERS: [&str; 3] = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_LOADER_DRIVERS_SELECT"];
/// The start of the PCI class of display controllers.
const DISPLAY_CLASS: &str = "0x03";

/// A message for each vendor whose GPU is in this machine, and not among `adapters` on Vulkan.
pub fn unreachable_gpus(adapters: &[Adapter]) -> Vec<String> {
    let looks_at_vulkan = std::env::var("WGPU_BACKEND").ok().is_none_or(|list| list.contains("vulkan"));
    if !cfg!(target_os = "linux") || !looks_at_vulkan {
        return Vec::new();
    }
    let on_bus = display_vendors(Path::new("/sys/bus/pci/devices"));
    let is_present = |vendor| on_bus.contains(&vendor) || (vendor == NVIDIA && nvidia_driver_has_gpu());
    messages(adapters, is_present, FILTERS.into_iter().find(|name| std::env::var_os(name).is_some()))
}

fn messages(adapters: &[Adapter], is_present: impl Fn(u32) -> bool, filter: Option<&str>) -> Vec<String> {
    let is_reached = |vendor| {
        adapters.iter().any(|adapter| (adapter.vendor_id, adapter.backend) == (vendor, Backend::Vulkan))
    };
    let unset = filter.map(|name| format!("unset {name}, which limits the drivers; failing that, "));
    let message = |(_, name, remedy)| {
        let unset = unset.as_deref().unwrap_or_default();
        format!("this machine has an {name} GPU that Vulkan does not see\n  {unset}{remedy}")
    };
    REMEDIES
        .into_iter()
        .filter(|&(vendor, ..)| !is_reached(vendor) && is_present(vendor))
        .map(message)
        .collect()
}

fn display_vendors(pci_devices: &Path) -> Vec<u32> {
    let vendor = |device: std::fs::DirEntry| {
        let read = |name| std::fs::read_to_string(device.path().join(name)).ok();
        read("class").filter(|class| class.starts_with(DISPLAY_CLASS))?;
        u32::from_str_radix(read("vendor")?.trim().strip_prefix("0x")?, 16).ok()
    };
    pci_devices.read_dir().into_iter().flatten().flatten().filter_map(vendor).collect()
}

/// Asks `nvidia-smi` whether there is a GPU, because a sandboxed container and WSL show no PCI bus.
fn nvidia_driver_has_gpu() -> bool {
    Command::new("nvidia-smi").arg("-L").output().is_ok_and(|listed| listed.status.success())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compute::adapter::cards::{h100, strix_halo};

    #[test]
    fn only_a_gpu_that_vulkan_lacks_gets_a_remedy() {
        let said =
            |adapters: &[Adapter], filter| messages(adapters, |vendor| vendor != INTEL, filter).concat();
        assert_eq!(said(&[h100(), strix_halo()], None), "");
        let without_nvidia = said(&[Adapter { backend: Backend::Gl, ..h100() }, strix_halo()], None);
        assert!(without_nvidia.contains("NVIDIA_DRIVER_CAPABILITIES") && !without_nvidia.contains("AMD"));
        assert!(
            said(&[h100()], Some(FILTERS[0])).contains("AMD GPU that Vulkan does not see\n  unset VK_DRIVER")
        );
    }

    #[test]
    fn the_bus_gives_the_vendors_of_display_controllers_alone() {
        let bus = tempfile::tempdir().unwrap();
        for (address, class, vendor) in [("a", "0x030200\n", "0x10de\n"), ("b", "0x060000\n", "0x8086\n")] {
            let device = bus.path().join(address);
            std::fs::create_dir(&device).unwrap();
            std::fs::write(device.join("class"), class).unwrap();
            std::fs::write(device.join("vendor"), vendor).unwrap();
        }
        assert_eq!(display_vendors(bus.path()), [NVIDIA]);
    }
}
