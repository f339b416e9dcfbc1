//! Finding adapters.

use crate::compute::adapter::{Adapter, AdapterKind, Backend, ShaderCompiler};

use crate::base::status::{Fault, Status};
use crate::compute::tensor::Dtype;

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
    use wgpu::Dx12Compiler;
    if backend != Backend::Dx12 {
        return enumerate_with(backend, Dx12Compiler::Auto);
    }
    // wgpu's own choice would not say which compiler it took, and with DXC it hides cards below shader model 6.
    let is_built_in = cfg!(all(feature = "dxc", target_arch = "x86_64", target_env = "msvc"));
    let dxc = if is_built_in { Dx12Compiler::StaticDxc } else { Dx12Compiler::default_dynamic_dxc() };
    let chosen = Dx12Compiler::from_env()
        .filter(|chosen| !matches!(chosen, Dx12Compiler::Auto | Dx12Compiler::StaticDxc));
    let mut lists = [chosen.unwrap_or(dxc), Dx12Compiler::Fxc]
        .into_iter()
        .map(|compiler| enumerate_with(backend, compiler));
    lists.find(|found| !found.is_empty()).unwrap_or_default()
}

fn enumerate_with(backend: Backend, compiler: wgpu::Dx12Compiler) -> Vec<(Adapter, wgpu::Adapter)> {
    let backends = BACKENDS.iter().filter(|(b, _)| *b == backend).map(|&(_, bit)| bit).collect();
    let shader_compiler = match compiler {
        wgpu::Dx12Compiler::Auto => None,
        wgpu::Dx12Compiler::Fxc => Some(ShaderCompiler::Fxc),
        _ => Some(ShaderCompiler::Dxc),
    };
    let mut descriptor = wgpu::InstanceDescriptor {
        backends,
        // By default a debug build would load the validation layers, which changes speed and memory.
        flags: wgpu::InstanceFlags::empty().with_env(),
        ..wgpu::InstanceDescriptor::new_without_display_handle_from_env()
    };
    descriptor.backend_options.dx12.shader_compiler = compiler;
    let instance = wgpu::Instance::new(descriptor);
    let computes = |handle: &wgpu::Adapter| {
        handle.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
    };
    let handles = pollster::block_on(instance.enumerate_adapters(backends)).into_iter().filter(computes);
    let mut found: Vec<(Adapter, wgpu::Adapter)> = Vec::new();
    for handle in handles {
        let mut adapter = describe(&handle, backend, shader_compiler);
        adapter.ordinal = found.iter().filter(|(earlier, _)| earlier.is_like(&adapter)).count();
        found.push((adapter, handle));
    }
    found
}

fn describe(handle: &wgpu::Adapter, backend: Backend, shader_compiler: Option<ShaderCompiler>) -> Adapter {
    let (info, limits, features) = (handle.get_info(), handle.limits(), handle.features());
    Adapter {
        index: 0,
        ordinal: 0,
        vendor_id: info.vendor,
        device_id: info.device,
        pci_address: info.device_pci_bus_id.clone(),
        uuid: super::unchecked::device_uuid(handle),
        backend,
        // The compiler changes speeds as a driver does, so it keeps results and tuned kernels apart in the same way.
        driver: [info.driver.clone(), info.driver_info.clone()]
            .into_iter()
            .chain(shader_compiler.map(|compiler| format!("with {compiler}")))
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join(" ")
            .trim()
            .into(),
        shader_compiler,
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
        subgroup_lanes: features.contains(wgpu::Features::SUBGROUP).then(|| subgroup_lanes(&info)),
        f16: features.contains(wgpu::Features::SHADER_F16)
            && limits.max_storage_buffers_per_shader_stage >= F16_BUFFERS,
        matrix_units: matrix_units(handle),
        memory: super::unchecked::driver_memory::query(handle),
        name: info.name,
    }
}

/// On Metal, wgpu reports the range of every GPU that a Mac ever had. Apple's own chips all have 32 lanes.
fn subgroup_lanes(info: &wgpu::AdapterInfo) -> (u32, u32) {
    let is_apples = info.backend == wgpu::Backend::Metal
        && ["Apple M", "Apple A"].iter().any(|chip| info.name.starts_with(chip));
    if is_apples { (32, 32) } else { (info.subgroup_min_size, info.subgroup_max_size) }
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

#[test]
fn a_mac_with_apples_chip_is_offered_every_kernel_for_its_matrix_units() {
    let offered = |name: &str| {
        let info = wgpu::AdapterInfo {
            name: name.into(),
            subgroup_min_size: 4,
            subgroup_max_size: 64,
            ..wgpu::AdapterInfo::new(wgpu::DeviceType::IntegratedGpu, wgpu::Backend::Metal)
        };
        let mac = Adapter {
            subgroup_lanes: Some(subgroup_lanes(&info)),
            matrix_units: vec![(8, Dtype::F16)],
            workgroup_memory_bytes: 32 * 1024,
            ..crate::compute::adapter::cards::m2()
        };
        let cooperative = crate::compute::ops::variants()
            .map(|(_, variant)| variant)
            .filter(|variant| variant.matrix_side() == Some(8));
        Vec::from_iter(
            cooperative
                .filter(|variant| variant.runs_on(&mac, Dtype::F16, 128))
                .map(|variant| &*variant.name),
        )
    };
    for name in [
        "matmul-cooperative-8x8-32",
        "attention-cooperative-8x8-32",
        "attention-backward-cooperative-8x8-128",
    ] {
        assert!(offered("Apple M2 Pro").contains(&name), "{name}");
        assert!(!offered("AMD Radeon Pro 5500M").contains(&name), "{name}");
    }
}
