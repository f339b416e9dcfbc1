//! Preloaded into a program, this is as much of Linux's i915 driver as Mesa needs to open an Arc and compile for it.
//! Nothing can run on it. `ARC_PCI_ID` names the card. The layouts are those of libdrm's `xf86drm.h` and `i915_drm.h`.
#![cfg(target_os = "linux")]
#![allow(clippy::missing_safety_doc, reason = "each function has the contract of the one that it replaces")]

use std::ffi::{c_char, c_int, c_long, c_ulong};
use std::sync::atomic::{AtomicU32, Ordering};

use bytemuck::{bytes_of, cast_slice};

const MEMORY_BYTES: u64 = 16 << 30;

#[repr(C)]
pub struct Device {
    nodes: &'static [*const c_char; 3],
    available_nodes: c_int,
    bus_type: c_int,
    address: &'static [u16; 3],
    ids: &'static [u16; 5],
}

#[repr(C)]
pub struct Version {
    numbers: [c_int; 3],
    name_length: c_int,
    name: *const c_char,
}

#[repr(C)]
struct QueryItem {
    id: u64,
    length: i32,
    flags: u32,
    data: *mut u8,
}

fn leak<T>(value: T) -> &'static mut T {
    Box::leak(Box::new(value))
}

/// Mesa maps the card's memory from the device's file, which `/dev/zero` allows.
#[unsafe(export_name = "drmGetDevice2")]
pub extern "C" fn device_of_file(_file: c_int, _flags: u32, device: &mut &Device) -> c_int {
    let id = std::env::var("ARC_PCI_ID").ok().and_then(|id| u16::from_str_radix(&id, 16).ok());
    *device = leak(Device {
        nodes: leak([c"/dev/zero".as_ptr(); 3]),
        available_nodes: 0b101,
        bus_type: 0,
        address: &[0, 1, 0],
        ids: leak([0x8086, id.expect("ARC_PCI_ID is four hexadecimal digits"), 0, 0, 8]),
    });
    0
}

#[unsafe(export_name = "drmGetDevices2")]
pub extern "C" fn list_devices(flags: u32, first: Option<&mut &Device>, _room: c_int) -> c_int {
    1 + first.map_or(0, |first| device_of_file(0, flags, first))
}

#[unsafe(export_name = "drmGetVersion")]
pub extern "C" fn version(_file: c_int) -> &'static Version {
    leak(Version { numbers: [1, 6, 0], name_length: 4, name: c"i915".as_ptr() })
}

#[unsafe(export_name = "drmFreeDevice")]
pub extern "C" fn free_device() {}

#[unsafe(export_name = "drmFreeDevices")]
pub extern "C" fn free_devices() {}

#[unsafe(export_name = "drmFreeVersion")]
pub extern "C" fn free_version() {}

/// The answer to one item of `DRM_I915_QUERY`.
fn describe(id: u64) -> Option<Vec<u8>> {
    match id {
        // One slice of 32 subslices with 16 units each. Their masks follow the header, and have every bit set.
        1 | 6 => Some([cast_slice(&[0_u16, 1, 32, 16, 1, 4, 5, 2]), &[1][..], &[0xff; 4 + 64]].concat()),
        // One engine, of the class that renders.
        2 => Some([bytes_of(&1_u32), &[0; 12 + 56]].concat()),
        // A region of the host's memory and one of the card's, which are both free and visible.
        4 => {
            let region = |class: u64| [&[class][..], &[MEMORY_BYTES; 4], &[0; 6]].concat();
            Some(cast_slice(&[vec![2, 0], region(0), region(1)].concat()).into())
        }
        _ => None,
    }
}

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ioctl(file: c_int, request: c_ulong, argument: *mut u8) -> c_int {
    const IOCTL: c_long = if cfg!(target_arch = "x86_64") { 16 } else { 29 };
    const INVALID: i32 = -22;
    static HANDLES: AtomicU32 = AtomicU32::new(1);
    // SAFETY: `argument` is the structure that belongs to the request, and these offsets are those of its fields.
    unsafe {
        let new_handle = |at| argument.add(at).cast::<u32>().write(HANDLES.fetch_add(1, Ordering::Relaxed));
        let field = |at| argument.add(at).cast::<u64>();
        match (request as u16).to_be_bytes() {
            // GET_CAP
            [b'd', 0x0c] => *field(8) = 1,
            // GETPARAM: the card has every feature. The number 40 asks for the version of mmap, which must be 4.
            [b'd', 0x46] => **field(8).cast::<*mut i32>() = if *argument == 40 { 4 } else { 1 },
            // CONTEXT_CREATE and SYNCOBJ_CREATE
            [b'd', 0x6d | 0xbf] => new_handle(0),
            // GEM_CREATE and GEM_CREATE_EXT
            [b'd', 0x5b | 0x7c] => new_handle(8),
            // VM_CREATE
            [b'd', 0x7a] => new_handle(12),
            // USERPTR
            [b'd', 0x73] => new_handle(20),
            // CONTEXT_GETPARAM, which Mesa asks for the size of the address space.
            [b'd', 0x74] => *field(16) = 1 << 48,
            // QUERY, which comes once for the length and once for the data.
            [b'd', 0x79] => {
                let item = &mut **field(8).cast::<*mut QueryItem>();
                let answer = describe(item.id);
                if let Some(answer) = answer.as_ref().filter(|_| item.length > 0) {
                    item.data.copy_from(answer.as_ptr(), answer.len());
                }
                item.length = answer.map_or(INVALID, |answer| answer.len() as i32);
            }
            [b'd', _] => {}
            _ => return syscall(IOCTL, file, request, argument) as c_int,
        }
    }
    0
}
