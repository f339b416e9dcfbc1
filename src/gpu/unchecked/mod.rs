//! All of the crate's `unsafe`: where it goes past wgpu's checks.
#![allow(unsafe_code)]

pub mod driver_memory;

/// Compiles without the clamp that wgpu adds to every index and the counter that it adds to every loop.
/// Both lie in a kernel's innermost loop.
pub fn shader_module(device: &wgpu::Device, shader: &crate::kernels::Shader) -> wgpu::ShaderModule {
    let source = wgpu::ShaderSource::Wgsl(
        shader.wgsl(device.features().contains(wgpu::Features::SHADER_INT64)).into(),
    );
    let checks = wgpu::ShaderRuntimeChecks {
        bounds_checks: false,
        force_loop_bounding: false,
        ..wgpu::ShaderRuntimeChecks::checked()
    };
    // SAFETY: the shaders are the embedded ones. They clamp or guard each index by the piece's extents,
    // which the planner keeps within the buffers, and each loop counts up to such an extent.
    unsafe {
        device.create_shader_module_trusted(
            wgpu::ShaderModuleDescriptor { label: Some(shader.template), source },
            checks,
        )
    }
}

/// The permission that cooperative matrices need.
pub fn experimental_features() -> wgpu::ExperimentalFeatures {
    // SAFETY: this accepts that wgpu may have bugs there. A kernel that uses them is verified like any other.
    unsafe { wgpu::ExperimentalFeatures::enabled() }
}
