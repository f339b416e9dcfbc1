//! The sensors of NVIDIA's cards, through the library that comes with their driver.

use std::sync::LazyLock;

use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use nvml_wrapper::{Device, Nvml};

use super::{Reading, Throttle};
use crate::compute::adapter::{Adapter, Backend, NVIDIA};

static NVML: LazyLock<Option<Nvml>> = LazyLock::new(|| Nvml::init().ok());

pub struct NvmlCard(Device<'static>);

impl NvmlCard {
    /// NVML numbers cards in an order of its own, so only a UUID or a PCI address finds the right one.
    pub fn of(adapter: &Adapter) -> Option<Self> {
        let nvml = (adapter.vendor_id == NVIDIA).then(|| NVML.as_ref())??;
        let by_uuid = adapter.uuid.as_deref().and_then(|digits| nvml.device_by_uuid(named(digits)?).ok());
        // On DX12, wgpu looks the address up by the card's model, so it gives twins the same one.
        let is_own =
            !adapter.pci_address.is_empty() && (adapter.backend != Backend::Dx12 || is_alone(nvml, adapter));
        by_uuid
            .or_else(|| is_own.then(|| nvml.device_by_pci_bus_id(adapter.pci_address.as_str()).ok())?)
            .map(Self)
    }

    pub fn read(&self) -> Reading {
        let Self(device) = self;
        let reasons = device.current_throttle_reasons().unwrap_or(ThrottleReasons::empty());
        let throttles = [
            (Throttle::PowerLimit, ThrottleReasons::SW_POWER_CAP),
            (Throttle::Thermal, ThrottleReasons::SW_THERMAL_SLOWDOWN | ThrottleReasons::HW_THERMAL_SLOWDOWN),
            (Throttle::Hardware, ThrottleReasons::HW_SLOWDOWN | ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN),
        ];
        Reading {
            power_w: device.power_usage().ok().map(|milliwatts| f64::from(milliwatts) / 1e3),
            temperature_c: device.temperature(TemperatureSensor::Gpu).ok().map(f64::from),
            clock_mhz: device.clock_info(Clock::Graphics).ok().map(f64::from),
            throttles: throttles
                .into_iter()
                .filter(|(_, bits)| reasons.intersects(*bits))
                .map(|(why, _)| why)
                .collect(),
            link: device.current_pcie_link_gen().ok().zip(device.current_pcie_link_width().ok()),
        }
    }
}

/// A UUID as NVML spells it.
fn named(digits: &str) -> Option<String> {
    let groups: Option<Vec<_>> =
        [0..8, 8..12, 12..16, 16..20, 20..32].into_iter().map(|at| digits.get(at)).collect();
    Some(format!("GPU-{}", groups?.join("-")))
}

/// Whether the machine is known to have just one card of the adapter's model.
fn is_alone(nvml: &Nvml, adapter: &Adapter) -> bool {
    let model = |index| Ok(nvml.device_by_index(index)?.pci_info()?.pci_device_id >> 16);
    let models: Result<Vec<_>, nvml_wrapper::error::NvmlError> =
        nvml.device_count().and_then(|count| (0..count).map(model).collect());
    models.is_ok_and(|models| models.iter().filter(|&&model| model == adapter.device_id).count() == 1)
}
