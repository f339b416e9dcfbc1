//! Stands in for NVIDIA's management library, under the name `libnvidia-ml.so.1`.
//!
//! `STAND_IN_NVML` is a JSON list of cards, in NVML's order. A card has a `uuid`, a `bus_id`, and a whole number under each
//! key that a function below names, in NVML's units. A key that is absent is not supported, and one whose value is
//! `"refused"` needs a permission.

use std::ffi::{CStr, c_char};
use std::sync::LazyLock;

use serde_json::Value;

const SUCCESS: u32 = 0;
const NOT_SUPPORTED: u32 = 3;
const NO_PERMISSION: u32 = 4;
const NOT_FOUND: u32 = 6;

static CARDS: LazyLock<Vec<Value>> =
    LazyLock::new(|| serde_json::from_str(&std::env::var("STAND_IN_NVML").unwrap()).unwrap());

type Handle = &'static Value;

unsafe fn find(key: &str, name: *const c_char, out: *mut Handle) -> u32 {
    let name = unsafe { CStr::from_ptr(name) }.to_str().unwrap();
    CARDS.iter().find(|card| card[key] == name).map_or(NOT_FOUND, |card| {
        unsafe { out.write(card) };
        SUCCESS
    })
}

fn read<T: TryFrom<u64>>(figure: &Value, out: &mut T) -> u32 {
    match figure.as_u64().and_then(|figure| figure.try_into().ok()) {
        Some(figure) => *out = figure,
        None => return if figure == "refused" { NO_PERMISSION } else { NOT_SUPPORTED },
    }
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn nvmlInit_v2() -> u32 {
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetHandleByUUID(uuid: *const c_char, out: *mut Handle) -> u32 {
    unsafe { find("uuid", uuid, out) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetHandleByPciBusId_v2(bus_id: *const c_char, out: *mut Handle) -> u32 {
    unsafe { find("bus_id", bus_id, out) }
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetPowerUsage(card: Handle, out: &mut u32) -> u32 {
    read(&card["milliwatts"], out)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetTemperature(card: Handle, _sensor: u32, out: &mut u32) -> u32 {
    read(&card["celsius"], out)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetClockInfo(card: Handle, _clock: u32, out: &mut u32) -> u32 {
    read(&card["megahertz"], out)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCurrentClocksThrottleReasons(card: Handle, out: &mut u64) -> u32 {
    read(&card["reasons"], out)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCurrPcieLinkGeneration(card: Handle, out: &mut u32) -> u32 {
    read(&card["generation"], out)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCurrPcieLinkWidth(card: Handle, out: &mut u32) -> u32 {
    read(&card["lanes"], out)
}
