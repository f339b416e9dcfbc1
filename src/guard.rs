//! Our own limits on the memory that a probe may plan.

use crate::adapter::{Adapter, AdapterKind, Backend};
use crate::host;
use crate::status::{Fault, Status};
use crate::units::{MIB, format_bytes};

/// The share of the host's free memory that a probe may plan, less what a worker itself needs.
const HOST_SHARE: f64 = 0.7;
const WORKER_BYTES: u64 = 256 * MIB;
/// How far past its heap a discrete card is grown: enough to see it spill, too little to fill the host.
const PAST_HEAP: f64 = 1.25;

/// The guard counts planned bytes, since some drivers keep buffers where no usage figure shows them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Guard {
    pub max_memory_bytes: Option<u64>,
    /// Set where the adapter's memory is the host's. Such a driver grants memory until the host dies.
    pub host_guard_bytes: Option<u64>,
    /// Set where the driver names a size but may never refuse what lies beyond it.
    pub budget_guard_bytes: Option<u64>,
}

impl Guard {
    pub fn new(adapter: &Adapter, max_memory_bytes: Option<u64>) -> Self {
        Self::with_host_free(adapter, max_memory_bytes, host::free_bytes())
    }

    fn with_host_free(adapter: &Adapter, max_memory_bytes: Option<u64>, free_bytes: u64) -> Self {
        let memory = adapter.memory;
        let spare_bytes = ((free_bytes as f64 * HOST_SHARE) as u64).saturating_sub(WORKER_BYTES);
        let budget_guard_bytes = match (adapter.backend, adapter.kind) {
            (Backend::Metal, _) => memory.budget_bytes,
            (_, AdapterKind::Discrete) => memory.heap_bytes.map(|heap| (heap as f64 * PAST_HEAP) as u64),
            _ => None,
        };
        let host_guard_bytes = if adapter.uses_host_memory() {
            Some(spare_bytes + memory.carve_out_bytes.unwrap_or(0))
        } else {
            // What a large card spills may be more than the host can take.
            memory.heap_bytes.map(|heap| heap + spare_bytes).filter(|&bytes| Some(bytes) < budget_guard_bytes)
        };
        Self { max_memory_bytes, host_guard_bytes, budget_guard_bytes }
    }

    /// Lowers the budget to `bytes`, if those are given.
    pub fn within(self, bytes: Option<u64>) -> Self {
        Self { budget_guard_bytes: self.budget_guard_bytes.into_iter().chain(bytes).min(), ..self }
    }

    pub fn cap_bytes(&self) -> Option<u64> {
        self.cap().map(|(bytes, _)| bytes)
    }

    /// The tightest limit, and the word for it.
    fn cap(&self) -> Option<(u64, Status)> {
        let limits = [
            (self.max_memory_bytes, Status::MaxMemory),
            (self.budget_guard_bytes, Status::Budget),
            (self.host_guard_bytes, Status::HostGuard),
        ];
        limits
            .into_iter()
            .filter_map(|(bytes, status)| Some((bytes?, status)))
            .min_by_key(|&(bytes, _)| bytes)
    }

    pub fn admit(&self, planned_bytes: u64) -> Result<(), Fault> {
        let Some((cap, status)) = self.cap().filter(|&(cap, _)| planned_bytes > cap) else { return Ok(()) };
        let limit = match status {
            Status::MaxMemory => "that --max-memory allows",
            Status::Budget => "that is safe to try on this card",
            _ => "that this host can safely spare",
        };
        Err(Fault::new(
            status,
            format!("needs {}, over the {} {limit}", format_bytes(planned_bytes), format_bytes(cap)),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adapter::DriverMemory;
    use crate::adapter::tests::described;
    use crate::units::GIB;

    /// The cap on a host with 10 GiB free.
    fn cap(kind: AdapterKind, backend: Backend, memory: DriverMemory) -> Option<(u64, Status)> {
        Guard::with_host_free(&Adapter { memory, ..described("card", kind, backend) }, None, 10 * GIB).cap()
    }

    const SPARE: u64 = 7 * GIB - WORKER_BYTES;

    #[test]
    fn only_a_discrete_card_is_grown_without_the_host_guard() {
        let silent = DriverMemory::default();
        assert_eq!(cap(AdapterKind::Discrete, Backend::Vulkan, silent), None);
        for kind in [AdapterKind::Integrated, AdapterKind::Virtual, AdapterKind::Other, AdapterKind::Software]
        {
            assert_eq!(cap(kind, Backend::Vulkan, silent), Some((SPARE, Status::HostGuard)));
        }
    }

    #[test]
    fn growth_stops_a_quarter_past_the_heap_or_at_metals_working_set() {
        let memory =
            DriverMemory { heap_bytes: Some(16 * GIB), budget_bytes: Some(4 * GIB), ..Default::default() };
        assert_eq!(cap(AdapterKind::Discrete, Backend::Dx12, memory), Some((20 * GIB, Status::Budget)));
        assert_eq!(cap(AdapterKind::Integrated, Backend::Metal, memory), Some((4 * GIB, Status::Budget)));
    }

    #[test]
    fn a_large_card_may_spill_only_what_the_host_can_spare() {
        let memory = DriverMemory { heap_bytes: Some(80 * GIB), ..Default::default() };
        assert_eq!(
            cap(AdapterKind::Discrete, Backend::Vulkan, memory),
            Some((80 * GIB + SPARE, Status::HostGuard))
        );
    }

    #[test]
    fn a_carve_out_is_not_charged_to_the_host() {
        let memory = DriverMemory { carve_out_bytes: Some(96 * GIB), ..Default::default() };
        assert_eq!(
            cap(AdapterKind::Integrated, Backend::Vulkan, memory),
            Some((96 * GIB + SPARE, Status::HostGuard))
        );
    }

    #[test]
    fn the_tighter_limit_names_the_stop() {
        let guard = Guard {
            max_memory_bytes: Some(100 * GIB),
            host_guard_bytes: Some(SPARE),
            budget_guard_bytes: None,
        };
        assert_eq!(guard.admit(7 * GIB).unwrap_err().status, Status::HostGuard);
        let guard = Guard { max_memory_bytes: Some(GIB), ..guard };
        assert_eq!(guard.admit(GIB), Ok(()));
        assert_eq!(guard.admit(GIB + 1).unwrap_err().status, Status::MaxMemory);
    }
}
