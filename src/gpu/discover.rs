//! Finding adapters.

use crate::adapter::{Adapter, AdapterKind, Backend};
use crate::status::{Fault, Status};
use crate::tensor::Dtype;

const BACKENDS: [(Backend, wgpu::Backends); 4] = [
    (Backend::Vulkan, wgpu::Backends::VULKAN),
    (Backend::Metal, wgpu::Backends::METAL),
    (Backend::Dx12, wgpu::Backends::DX12),
    (Backend::Gl, wgpu::Backends::GL),
];

/// Attention's backward binds the base limit of eight buffers, and in f16 the carry too.
const F16_BUFFERS: u32 = 9;

/// Every adapter that can run compute shaders, best first. Honours `WGPU_BACKEND`.
pub fn adapters() -> Vec<Adapter> {
    let allowed = wgpu::Backends::all().with_env();
    let backends = BACKENDS.iter().filter(|(_, bit)| allowed.contains(*bit));
    let mut adapters: Vec<_> =
        backends.flat_map(|&(backend, _)| enumerate(backend)).map(|(adapter, _)| adapter).collect();
    adapters.sort_by_key(Adapter::rank);
    for (index, adapter) in adapters.iter_mut().enumerate() {
        adapter.index = index;
    }
    adapters
}

/// Finds an adapter again, loading no other backend's drivers.
pub(super) fn find(wanted: &Adapter) -> Result<wgpu::Adapter, Fault> {
    let is_wanted = |found: &Adapter| found.ordinal == wanted.ordinal && found.is_like(wanted);
    let found = enumerate(wanted.backend).into_iter().find(|(found, _)| is_wanted(found));
    found.map(|(_, handle)| handle).ok_or_else(|| Fault::new(Status::DeviceLost, "the adapter is gone"))
}

fn enumerate(backend: Backend) -> Vec<(Adapter, wgpu::Adapter)> {
    let backends = BACKENDS.iter().filter(|(b, _)| *b == backend).map(|&(_, bit)| bit).collect();
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends,
        // By default a debug build would load the validation layers, which changes speed and memory.
        flags: wgpu::InstanceFlags::empty().with_env(),
        ..wgpu::InstanceDescriptor::new_without_display_handle_from_env()
    });
    let computes = |handle: &wgpu::Adapter| {
        handle.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
    };
    let handles = pollster::block_on(instance.enumerate_adapters(backends)).into_iter().filter(computes);
    let mut found: Vec<(Adapter, wgpu::Adapter)> = Vec::new();
    for handle in handles {
        let mut adapter = describe(&handle, backend);
        adapter.ordinal = found.iter().filter(|(earlier, _)| earlier.is_like(&adapter)).count();
        found.push((adapter, handle));
    }
    found
}

fn describe(handle: &wgpu::Adapter, backend: Backend) -> Adapter {
    let (info, limits, features) = (handle.get_info(), handle.limits(), handle.features());
    Adapter {
        index: 0,
        ordinal: 0,
        vendor_id: info.vendor,
        device_id: info.device,
        pci_address: info.device_pci_bus_id,
        uuid: super::unchecked::device_uuid(handle),
        backend,
        driver: format!("{} {}", info.driver, info.driver_info).trim().into(),
        kind: match info.device_type {
            wgpu::DeviceType::DiscreteGpu => AdapterKind::Discrete,
            wgpu::DeviceType::IntegratedGpu => AdapterKind::Integrated,
            wgpu::DeviceType::VirtualGpu => AdapterKind::Virtual,
            wgpu::DeviceType::Other => AdapterKind::Other,
            wgpu::DeviceType::Cpu => AdapterKind::Software,
        },
        max_buffer_bytes: limits.max_buffer_size,
        max_binding_bytes: limits.max_storage_buffer_binding_size,
        max_workgroup_lanes: limits
            .max_compute_invocations_per_workgroup
            .min(limits.max_compute_workgroup_size_x),
        workgroup_memory_bytes: limits.max_compute_workgroup_storage_size,
        subgroup_lanes: features
            .contains(wgpu::Features::SUBGROUP)
            .then_some((info.subgroup_min_size, info.subgroup_max_size)),
        f16: features.contains(wgpu::Features::SHADER_F16)
            && limits.max_storage_buffers_per_shader_stage >= F16_BUFFERS,
        matrix_units: matrix_units(handle),
        memory: super::unchecked::driver_memory::query(handle),
        name: info.name,
    }
}

fn matrix_units(handle: &wgpu::Adapter) -> Vec<(u32, Dtype)> {
    use wgpu::CooperativeScalarType::{F16, F32};
    let usable = |unit: wgpu::CooperativeMatrixProperties| {
        let dtype = match (unit.ab_type, unit.cr_type) {
            (F16, F32) if handle.features().contains(wgpu::Features::SHADER_F16) => Dtype::F16,
            (F32, F32) => Dtype::F32,
            _ => return None,
        };
        let is_square = unit.m_size == unit.n_size && unit.m_size == unit.k_size;
        (is_square && !unit.saturating_accumulation).then_some((unit.m_size, dtype))
    };
    let enabled = handle.features().contains(wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX);
    handle.cooperative_matrix_properties().into_iter().filter(|_| enabled).filter_map(usable).collect()
}
