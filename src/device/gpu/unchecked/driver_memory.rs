//! Asking the API under wgpu about memory. It only reads.

use crate::compute::adapter::DriverMemory;

pub fn query(adapter: &wgpu::Adapter) -> DriverMemory {
    let info = adapter.get_info();
    let reported = match info.backend {
        #[cfg(not(target_vendor = "apple"))]
        wgpu::Backend::Vulkan => vulkan(adapter, &info),
        #[cfg(windows)]
        wgpu::Backend::Dx12 => dx12(adapter, &info),
        #[cfg(target_vendor = "apple")]
        wgpu::Backend::Metal => metal(adapter),
        _ => None,
    };
    let mut memory = reported.unwrap_or_default();
    if info.device_type == wgpu::DeviceType::Cpu {
        // A software adapter keeps to no budget, so one that it names means nothing.
        memory =
            DriverMemory { heap_bytes: memory.heap_bytes, unified_memory: Some(true), ..Default::default() };
    }
    memory
}

#[cfg(not(target_vendor = "apple"))]
fn vulkan(adapter: &wgpu::Adapter, info: &wgpu::AdapterInfo) -> Option<DriverMemory> {
    use ash::vk;

    // SAFETY: the handles are only queried, while the guard keeps the adapter and its instance alive.
    let hal = unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() }?;
    let (instance, device) = (hal.shared_instance().raw_instance(), hal.raw_physical_device());
    // SAFETY: `device` belongs to `instance`. The list is asked for anew as wgpu hides the extension on RADV.
    let extensions = unsafe { instance.enumerate_device_extension_properties(device) }.ok()?;
    let has_budget = hal.shared_instance().instance_api_version() >= vk::API_VERSION_1_1
        && extensions.iter().any(|e| e.extension_name_as_c_str() == Ok(ash::ext::memory_budget::NAME));

    let mut budgets = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
    let properties = if has_budget {
        let mut chain = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budgets);
        // SAFETY: as above, and both the function and the chained structure are supported.
        unsafe { instance.get_physical_device_memory_properties2(device, &mut chain) };
        chain.memory_properties
    } else {
        // SAFETY: as above.
        unsafe { instance.get_physical_device_memory_properties(device) }
    };

    // wgpu's allocator takes storage from the first device-local type alone.
    let is_local =
        |memory: &&vk::MemoryType| memory.property_flags.contains(vk::MemoryPropertyFlags::DEVICE_LOCAL);
    let heap = properties.memory_types_as_slice().iter().find(is_local)?.heap_index as usize;
    let heaps = properties.memory_heaps_as_slice();
    let heap_bytes = heaps.get(heap)?.size;
    // Intel's driver for Windows can give a budget above the heap.
    let budget_bytes = has_budget.then(|| budgets.heap_budget[heap].min(heap_bytes));

    let integrated = info.device_type == wgpu::DeviceType::IntegratedGpu;
    let has_host_heap = heaps.iter().any(|heap| !heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
    let carve_out_bytes = match (integrated, cfg!(windows)) {
        (false, _) => None,
        (true, true) => has_host_heap.then(|| budget_bytes.unwrap_or(heap_bytes)),
        // On Linux a device-local heap can include host memory, so only the kernel's figure is trusted.
        (true, false) => amdgpu_free_bytes(&info.device_pci_bus_id, "vram"),
    };
    Some(DriverMemory {
        heap_bytes: Some(heap_bytes),
        budget_bytes,
        in_use_bytes: budget_bytes.map(|budget| heap_bytes.saturating_sub(budget)),
        unified_memory: Some(integrated),
        carve_out_bytes,
        gtt_bytes: integrated.then(|| amdgpu_free_bytes(&info.device_pci_bus_id, "gtt")).flatten(),
    })
}

/// What the kernel has left of the pool `vram` or `gtt`.
#[cfg(not(target_vendor = "apple"))]
fn amdgpu_free_bytes(pci_bus_id: &str, pool: &str) -> Option<u64> {
    let read = |figure| -> Option<u64> {
        let path = format!("/sys/bus/pci/devices/{pci_bus_id}/mem_info_{pool}_{figure}");
        std::fs::read_to_string(path).ok()?.trim().parse().ok()
    };
    Some(read("total")?.saturating_sub(read("used")?))
}

#[cfg(windows)]
fn dx12(adapter: &wgpu::Adapter, info: &wgpu::AdapterInfo) -> Option<DriverMemory> {
    use windows::Win32::Graphics::Dxgi::{DXGI_MEMORY_SEGMENT_GROUP_LOCAL, DXGI_QUERY_VIDEO_MEMORY_INFO};

    // SAFETY: the handle is only queried, while the guard keeps the adapter alive.
    let hal = unsafe { adapter.as_hal::<wgpu::hal::api::Dx12>() }?;
    // SAFETY: the call has no preconditions.
    let description = unsafe { hal.raw_adapter().GetDesc1() }.ok()?;
    let mut local = DXGI_QUERY_VIDEO_MEMORY_INFO::default();
    // SAFETY: `local` outlives the call, and every adapter has a node 0.
    let queried =
        unsafe { hal.raw_adapter().QueryVideoMemoryInfo(0, DXGI_MEMORY_SEGMENT_GROUP_LOCAL, &mut local) };

    // wgpu calls an adapter integrated when it has unified memory, whose local segment takes in both pools.
    let unified = info.device_type == wgpu::DeviceType::IntegratedGpu;
    let dedicated = description.DedicatedVideoMemory as u64;
    let heap_bytes = dedicated + if unified { description.SharedSystemMemory as u64 } else { 0 };
    let budget_bytes = queried.ok().map(|()| local.Budget);
    Some(DriverMemory {
        heap_bytes: (heap_bytes > 0).then_some(heap_bytes),
        budget_bytes,
        in_use_bytes: budget_bytes.map(|budget| heap_bytes.saturating_sub(budget)),
        unified_memory: Some(unified),
        carve_out_bytes: unified.then_some(dedicated),
        gtt_bytes: None,
    })
}

/// Metal names no heap, and says nothing of other programs.
#[cfg(target_vendor = "apple")]
fn metal(adapter: &wgpu::Adapter) -> Option<DriverMemory> {
    use objc2_metal::MTLDevice;

    // SAFETY: the handle is only queried, while the guard keeps the adapter alive.
    let hal = unsafe { adapter.as_hal::<wgpu::hal::api::Metal>() }?;
    Some(DriverMemory {
        budget_bytes: Some(hal.raw_device().recommendedMaxWorkingSetSize()),
        unified_memory: Some(hal.raw_device().hasUnifiedMemory()),
        ..Default::default()
    })
}
