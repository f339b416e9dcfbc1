//! A Vulkan layer that gives any adapter a chosen size, a chosen way of failing past it, and a chosen speed. wgpu
//! and vramceil then run their real paths. `card.rs` and `pace.rs` have the settings; this file is the plumbing.
#![cfg(target_os = "linux")]

mod card;
mod clock;
mod pace;
mod tally;

use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;
use std::sync::RwLock;
use std::time::Instant;

use ash::vk::{self, Handle};

use card::{Failure, card};

/// The layers below. A worker has one instance and one device at a time.
static INSTANCE: RwLock<Option<(vk::PFN_vkGetInstanceProcAddr, ash::Instance)>> = RwLock::new(None);
static DEVICE: RwLock<Option<(vk::PFN_vkGetDeviceProcAddr, ash::Device)>> = RwLock::new(None);

fn instance() -> ash::Instance {
    INSTANCE.read().unwrap().as_ref().unwrap().1.clone()
}

fn device() -> ash::Device {
    DEVICE.read().unwrap().as_ref().unwrap().1.clone()
}

/// `VkLayerInstanceCreateInfo` and `VkLayerDeviceCreateInfo`, when they carry the chain of layers.
#[repr(C)]
struct LoaderInfo {
    kind: vk::StructureType,
    next: *mut LoaderInfo,
    function: u32,
    link: *const Link,
}

#[repr(C)]
struct Link {
    next: *const Link,
    instance_lookup: vk::PFN_vkGetInstanceProcAddr,
    /// Only in a device's chain.
    device_lookup: Option<vk::PFN_vkGetDeviceProcAddr>,
}

/// Takes the next layer's link out of a create-info's chain.
unsafe fn take_link<'a>(chain: *const c_void, kind: vk::StructureType) -> &'a Link {
    let mut info = chain.cast::<LoaderInfo>().cast_mut();
    unsafe {
        while (*info).kind != kind || (*info).function != 0 {
            info = (*info).next;
        }
        let link = &*(*info).link;
        (*info).link = link.next;
        link
    }
}

unsafe fn slice<'a, T>(start: *const T, count: u32) -> &'a [T] {
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, count as usize) } }
}

unsafe fn hook(name: *const c_char) -> vk::PFN_vkVoidFunction {
    let function = match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"vkGetInstanceProcAddr" => virtual_card_instance_lookup as *const (),
        b"vkGetDeviceProcAddr" => virtual_card_device_lookup as _,
        b"vkCreateInstance" => create_instance as _,
        b"vkCreateDevice" => create_device as _,
        b"vkGetPhysicalDeviceProperties" => properties as _,
        b"vkGetPhysicalDeviceProperties2" | b"vkGetPhysicalDeviceProperties2KHR" => properties2 as _,
        b"vkGetPhysicalDeviceMemoryProperties" => memory_properties as _,
        b"vkGetPhysicalDeviceMemoryProperties2" | b"vkGetPhysicalDeviceMemoryProperties2KHR" => {
            memory_properties2 as _
        }
        b"vkEnumerateDeviceExtensionProperties" if card().bus.is_some() => extensions as _,
        b"vkCreateShaderModule" => create_shader_module as _,
        b"vkAllocateMemory" => allocate_memory as _,
        b"vkFreeMemory" => free_memory as _,
        b"vkBindBufferMemory" => bind_buffer_memory as _,
        b"vkUpdateDescriptorSets" => update_descriptor_sets as _,
        b"vkBeginCommandBuffer" => begin_command_buffer as _,
        b"vkCmdBindDescriptorSets" => bind_descriptor_sets as _,
        b"vkCmdDispatch" => dispatch as _,
        b"vkWaitSemaphores" | b"vkWaitSemaphoresKHR" => wait_semaphores as _,
        b"vkQueueSubmit" => queue_submit as _,
        b"vkGetFenceStatus" if tally::is_kept() => wait_for_fence as _,
        _ => return None,
    };
    Some(unsafe { transmute::<*const (), unsafe extern "system" fn()>(function) })
}

#[unsafe(no_mangle)]
unsafe extern "system" fn virtual_card_instance_lookup(
    handle: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    unsafe { hook(name).or_else(|| INSTANCE.read().unwrap().as_ref()?.0(handle, name)) }
}

#[unsafe(no_mangle)]
unsafe extern "system" fn virtual_card_device_lookup(
    handle: vk::Device,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    unsafe { hook(name).or_else(|| DEVICE.read().unwrap().as_ref()?.0(handle, name)) }
}

unsafe extern "system" fn create_instance(
    info: &vk::InstanceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    out: *mut vk::Instance,
) -> vk::Result {
    unsafe {
        let lookup = take_link(info.p_next, vk::StructureType::LOADER_INSTANCE_CREATE_INFO).instance_lookup;
        let create: vk::PFN_vkCreateInstance =
            transmute(lookup(vk::Instance::null(), c"vkCreateInstance".as_ptr()));
        let result = create(info, allocator, out);
        if result == vk::Result::SUCCESS {
            let functions = ash::Instance::load(&ash::StaticFn { get_instance_proc_addr: lookup }, *out);
            *INSTANCE.write().unwrap() = Some((lookup, functions));
        }
        result
    }
}

unsafe extern "system" fn create_device(
    physical: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    out: *mut vk::Device,
) -> vk::Result {
    unsafe {
        let link = take_link(info.p_next, vk::StructureType::LOADER_DEVICE_CREATE_INFO);
        let create: vk::PFN_vkCreateDevice =
            transmute((link.instance_lookup)(instance().handle(), c"vkCreateDevice".as_ptr()));
        let (lookup, result) = (link.device_lookup.unwrap(), create(physical, info, allocator, out));
        if result == vk::Result::SUCCESS {
            let load =
                |name: &CStr| lookup(*out, name.as_ptr()).map_or(std::ptr::null(), |f| f as *const c_void);
            *DEVICE.write().unwrap() = Some((lookup, ash::Device::load_with(load, *out)));
            if card().pace.is_some() {
                clock::inject();
            }
        }
        result
    }
}

unsafe extern "system" fn properties(physical: vk::PhysicalDevice, out: &mut vk::PhysicalDeviceProperties) {
    *out = unsafe { instance().get_physical_device_properties(physical) };
    card().disguise(out);
}

unsafe extern "system" fn properties2(physical: vk::PhysicalDevice, out: &mut vk::PhysicalDeviceProperties2) {
    unsafe { instance().get_physical_device_properties2(physical, out) };
    card().disguise(&mut out.properties);
    let (uuid, bus) = {
        let card = card();
        (card.uuid, card.bus)
    };
    let mut next = out.p_next.cast::<vk::BaseOutStructure>();
    while let Some(&vk::BaseOutStructure { s_type, p_next, .. }) = unsafe { next.as_ref() } {
        match (s_type, uuid, bus) {
            (vk::StructureType::PHYSICAL_DEVICE_ID_PROPERTIES, Some(uuid), _) => unsafe {
                (*next.cast::<vk::PhysicalDeviceIDProperties>()).device_uuid = uuid.to_be_bytes();
            },
            (vk::StructureType::PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT, _, Some(bus)) => unsafe {
                (*next.cast::<vk::PhysicalDevicePCIBusInfoPropertiesEXT>()).pci_bus = bus;
            },
            _ => {}
        }
        next = p_next;
    }
}

/// Adds the extension that gives a card's PCI address.
unsafe extern "system" fn extensions(
    physical: vk::PhysicalDevice,
    _layer: *const c_char,
    count: &mut u32,
    out: *mut vk::ExtensionProperties,
) -> vk::Result {
    let mut all = unsafe { instance().enumerate_device_extension_properties(physical) }.unwrap();
    all.push(vk::ExtensionProperties::default().extension_name(ash::ext::pci_bus_info::NAME).unwrap());
    if !out.is_null() {
        all.truncate(*count as usize);
        unsafe { out.copy_from(all.as_ptr(), all.len()) };
    }
    *count = all.len() as u32;
    vk::Result::SUCCESS
}

unsafe extern "system" fn memory_properties(
    physical: vk::PhysicalDevice,
    out: &mut vk::PhysicalDeviceMemoryProperties,
) {
    *out = unsafe { instance().get_physical_device_memory_properties(physical) };
    card().resize(out.memory_heaps.iter_mut().map(|heap| &mut heap.size));
}

unsafe extern "system" fn memory_properties2(
    physical: vk::PhysicalDevice,
    out: &mut vk::PhysicalDeviceMemoryProperties2,
) {
    unsafe { instance().get_physical_device_memory_properties2(physical, out) };
    card().resize(out.memory_properties.memory_heaps.iter_mut().map(|heap| &mut heap.size));
    // The budget is the only structure that can extend this one.
    if let Some(budget) = unsafe { out.p_next.cast::<vk::PhysicalDeviceMemoryBudgetPropertiesEXT>().as_mut() }
    {
        card().resize(budget.heap_budget.iter_mut());
    }
}

unsafe extern "system" fn create_shader_module(
    handle: vk::Device,
    info: &vk::ShaderModuleCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    out: *mut vk::ShaderModule,
) -> vk::Result {
    let Some(code) = card().compiled(unsafe { slice(info.p_code, info.code_size as u32 / 4) }) else {
        return vk::Result::ERROR_UNKNOWN;
    };
    unsafe { (device().fp_v1_0().create_shader_module)(handle, &info.code(&code), allocator, out) }
}

unsafe extern "system" fn allocate_memory(
    handle: vk::Device,
    info: &vk::MemoryAllocateInfo,
    allocator: *const vk::AllocationCallbacks,
    out: *mut vk::DeviceMemory,
) -> vk::Result {
    match card().failure_with(info.allocation_size) {
        Some(Failure::Refuse) => return vk::Result::ERROR_OUT_OF_DEVICE_MEMORY,
        Some(Failure::LoseAllocating) => return vk::Result::ERROR_OUT_OF_HOST_MEMORY,
        _ => {}
    }
    let result = unsafe { (device().fp_v1_0().allocate_memory)(handle, info, allocator, out) };
    if result == vk::Result::SUCCESS {
        card().allocations.push((unsafe { *out }.as_raw(), info.allocation_size));
    }
    result
}

unsafe extern "system" fn free_memory(
    _: vk::Device,
    memory: vk::DeviceMemory,
    allocator: Option<&vk::AllocationCallbacks>,
) {
    card().allocations.retain(|&(held, _)| held != memory.as_raw());
    unsafe { device().free_memory(memory, allocator) }
}

unsafe extern "system" fn bind_buffer_memory(
    handle: vk::Device,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    offset: u64,
) -> vk::Result {
    card().memory_of_buffer.insert(buffer.as_raw(), memory.as_raw());
    unsafe { (device().fp_v1_0().bind_buffer_memory)(handle, buffer, memory, offset) }
}

unsafe extern "system" fn update_descriptor_sets(
    _: vk::Device,
    write_count: u32,
    writes: *const vk::WriteDescriptorSet,
    copy_count: u32,
    copies: *const vk::CopyDescriptorSet,
) {
    // wgpu writes all of one set in one call, and vramceil binds nothing but buffers.
    let writes = unsafe { slice(writes, write_count) };
    if let Some(first) = writes.first() {
        let infos =
            writes.iter().flat_map(|write| unsafe { slice(write.p_buffer_info, write.descriptor_count) });
        card()
            .buffers_of_set
            .insert(first.dst_set.as_raw(), infos.map(|info| info.buffer.as_raw()).collect());
    }
    unsafe { device().update_descriptor_sets(writes, slice(copies, copy_count)) }
}

unsafe extern "system" fn begin_command_buffer(
    commands: vk::CommandBuffer,
    info: &vk::CommandBufferBeginInfo,
) -> vk::Result {
    card().sets_of_commands.remove(&commands.as_raw());
    card().work_of_commands.remove(&commands.as_raw());
    unsafe { (device().fp_v1_0().begin_command_buffer)(commands, info) }
}

unsafe extern "system" fn bind_descriptor_sets(
    commands: vk::CommandBuffer,
    point: vk::PipelineBindPoint,
    layout: vk::PipelineLayout,
    first: u32,
    set_count: u32,
    sets: *const vk::DescriptorSet,
    offset_count: u32,
    offsets: *const u32,
) {
    let (sets, offsets) = unsafe { (slice(sets, set_count), slice(offsets, offset_count)) };
    card().sets_of_commands.entry(commands.as_raw()).or_default().extend(sets.iter().map(|set| set.as_raw()));
    unsafe { device().cmd_bind_descriptor_sets(commands, point, layout, first, sets, offsets) }
}

unsafe extern "system" fn dispatch(commands: vk::CommandBuffer, x: u32, y: u32, z: u32) {
    let mut card = card();
    let work = card.work_of_commands.entry(commands.as_raw()).or_default();
    work.dispatches += 1;
    let grid = u64::from(x) * u64::from(y) * u64::from(z);
    (work.workgroups, work.largest_grid) = (work.workgroups + grid, work.largest_grid.max(grid));
    unsafe { device().cmd_dispatch(commands, x, y, z) }
}

/// wgpu waits for one semaphore, the queue's timeline.
unsafe extern "system" fn wait_semaphores(
    handle: vk::Device,
    info: &vk::SemaphoreWaitInfo,
    timeout: u64,
) -> vk::Result {
    let result =
        clock::on_host_time(|| unsafe { (device().fp_v1_2().wait_semaphores)(handle, info, timeout) });
    let end = card().pace.as_mut().and_then(|pace| pace.end_of(unsafe { *info.p_values }));
    end.into_iter().for_each(clock::wait_until);
    result
}

/// A program that polls a fence would be charged for its waiting.
unsafe extern "system" fn wait_for_fence(handle: vk::Device, fence: vk::Fence) -> vk::Result {
    unsafe { (device().fp_v1_0().wait_for_fences)(handle, 1, &fence, vk::TRUE, u64::MAX) }
}

/// The value to which a submit brings the queue's timeline. wgpu chains no other structure to a submit.
unsafe fn timeline_value(submit: &vk::SubmitInfo) -> Option<u64> {
    let info = unsafe { submit.p_next.cast::<vk::TimelineSemaphoreSubmitInfo>().as_ref() }?;
    let values = unsafe { slice(info.p_signal_semaphore_values, info.signal_semaphore_value_count) };
    // Binary semaphores have a place in the list too, which wgpu fills with the largest value.
    values.iter().copied().filter(|&value| value != u64::MAX).max()
}

unsafe extern "system" fn queue_submit(
    queue: vk::Queue,
    count: u32,
    submits: *const vk::SubmitInfo,
    fence: vk::Fence,
) -> vk::Result {
    let mut submits = unsafe { slice(submits, count) }.to_vec();
    let failure = card().failure_with(0);
    match failure {
        Some(Failure::Lose) => return vk::Result::ERROR_DEVICE_LOST,
        Some(Failure::Radv) => {
            eprintln!("radv/amdgpu: Not enough memory for command submission.");
            eprintln!("MESA: error: vkQueueSubmit() failed (VK_ERROR_DEVICE_LOST)");
            return vk::Result::ERROR_DEVICE_LOST;
        }
        Some(Failure::Kill) => card::raise(rustix::process::Signal::KILL),
        Some(Failure::Crash) => std::process::abort(),
        Some(Failure::Hang) => loop {
            std::thread::park();
        },
        // The semaphores and the fence are still signalled, so the work seems done.
        Some(Failure::DropOnce) if std::mem::replace(&mut card().has_dropped, true) => {}
        Some(Failure::Drop | Failure::DropOnce) => {
            submits.iter_mut().for_each(|submit| submit.command_buffer_count = 0)
        }
        _ => {}
    }
    let commands = submits
        .iter()
        .flat_map(|submit| unsafe { slice(submit.p_command_buffers, submit.command_buffer_count) });
    let commands: Vec<_> = commands.map(|commands| commands.as_raw()).collect();
    let value = submits.iter().filter_map(|submit| unsafe { timeline_value(submit) }).max();
    let is_paced = card().queue(&commands, value.unwrap_or_default());
    let slow = !is_paced && card().is_slow(&commands);
    let start = Instant::now();
    let result = unsafe { device().queue_submit(queue, &submits, fence) };
    if slow && unsafe { device().queue_wait_idle(queue) }.is_ok() {
        std::thread::sleep(start.elapsed() * (card::SLOWDOWN - 1));
    }
    result.err().unwrap_or(vk::Result::SUCCESS)
}
