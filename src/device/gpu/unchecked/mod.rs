//! All of the crate's `unsafe`: where it goes past wgpu's checks.
#![allow(unsafe_code)]

pub mod driver_memory;

use crate::compute::kernels::{Dialect, Shader};

/// Compiles without the clamp that wgpu adds to every index and the counter that it adds to every loop.
/// Both lie in a kernel's innermost loop.
pub fn shader_module(device: &wgpu::Device, shader: &Shader, dialect: Dialect) -> wgpu::ShaderModule {
    let source = wgpu::ShaderSource::Wgsl(shader.wgsl(dialect).into());
    let checks = wgpu::ShaderRuntimeChecks {
        bounds_checks: false,
        force_loop_bounding: false,
        ..wgpu::ShaderRuntimeChecks::checked()
    };
    // SAFETY: the shaders are the embedded ones. They clamp or guard each index by the piece's extents,
    // which the planner keeps within the buffers, and each loop counts up to such an extent.
    unsafe {
        device.create_shader_module_trusted(
            wgpu::ShaderModuleDescriptor { label: Some(&shader.template), source },
            checks,
        )
    }
}

/// The permission that cooperative matrices need.
pub fn experimental_features() -> wgpu::ExperimentalFeatures {
    // SAFETY: this accepts that wgpu may have bugs there. A kernel that uses them is verified like any other.
    unsafe { wgpu::ExperimentalFeatures::enabled() }
}

/// The UUID by which schedulers name a card, as hexadecimal digits. Only Vulkan gives it.
#[cfg(not(target_vendor = "apple"))]
pub fn device_uuid(adapter: &wgpu::Adapter) -> Option<String> {
    use ash::vk;

    // SAFETY: the handles are only queried, while the guard keeps the adapter and its instance alive.
    let hal = unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() }?;
    let device_version = hal.physical_device_capabilities().properties().api_version;
    if device_version.min(hal.shared_instance().instance_api_version()) < vk::API_VERSION_1_1 {
        return None;
    }
    let mut ids = vk::PhysicalDeviceIDProperties::default();
    let mut chain = vk::PhysicalDeviceProperties2::default().push_next(&mut ids);
    // SAFETY: as above, and Vulkan 1.1 has both the function and the chained structure.
    unsafe {
        hal.shared_instance()
            .raw_instance()
            .get_physical_device_properties2(hal.raw_physical_device(), &mut chain)
    };
    Some(format!("{:032x}", u128::from_be_bytes(ids.device_uuid)))
}

#[cfg(target_vendor = "apple")]
pub fn device_uuid(_: &wgpu::Adapter) -> Option<String> {
    None
}
