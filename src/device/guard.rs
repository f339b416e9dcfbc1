//! Our own limits on the memory that a probe may plan.

use crate::base::host;
use crate::base::status::{Fault, Status};
use crate::base::units::{GIB, MIB, format_bytes};
use crate::compute::adapter::{Adapter, AdapterKind, Backend};

/// The share of the host's free memory that a probe may plan, before the worker's own needs are subtracted.
const HOST_SHARE: f64 = 0.7;
/// A Mac gets this larger share if it is enough to reach Metal's recommended working set, which is the only
/// ceiling that a Mac has.
const WORKING_SET_SHARE: f64 = 0.9;
const WORKER_BYTES: u64 = 256 * MIB;
/// A search on a discrete card may plan this multiple of the heap. That is enough to see the card spill, and
/// too little to fill the host.
const PAST_HEAP: f64 = 1.25;
const MAX_FLOOR_BYTES: u64 = 4 * GIB;

/// Limits on a probe's memory. They apply to planned bytes, because some drivers keep buffers where no usage
/// figure shows them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Guard {
    pub max_memory_bytes: Option<u64>,
    /// The limit that protects the host. It is set if the adapter's memory is the host's, because such a
    /// driver grants memory until the host dies, and also if a discrete card could spill more than the host
    /// can take.
    pub host_guard_bytes: Option<u64>,
    /// The limit for a driver that reports a memory size but may never refuse an allocation beyond it.
    pub budget_guard_bytes: Option<u64>,
    /// The worker is stopped if the host's free memory falls below this. It is half of the free memory that
    /// the host share leaves over, so only unplanned memory use can reach it.
    pub host_floor_bytes: u64,
}

/// Returns the free host memory that a search should assume. Linux keeps an integrated GPU's freed pages in a
/// pool for reuse and does not count them as available, so for such a GPU the figure from before the run is
/// used if it is higher.
pub fn host_free_for_search(adapter: &Adapter, before_run_bytes: u64, now_bytes: u64) -> u64 {
    let is_pooled = adapter.kind == AdapterKind::Integrated && adapter.backend != Backend::Metal;
    if is_pooled { now_bytes.max(before_run_bytes) } else { now_bytes }
}

impl Guard {
    /// Returns the limits that apply when no flag sets any.
    pub fn new(adapter: &Adapter) -> Self {
        Self::on_host(adapter, host::free_bytes(), None)
    }

    /// Returns the limits for a host with `free_bytes` free. `host_share` is the share of that to take, if
    /// the user chose one.
    pub fn on_host(adapter: &Adapter, free_bytes: u64, host_share: Option<f64>) -> Self {
        let memory = adapter.memory;
        let spare_bytes = |share: f64| ((free_bytes as f64 * share) as u64).saturating_sub(WORKER_BYTES);
        let affords_working_set = adapter.backend == Backend::Metal
            && memory.budget_bytes.is_some_and(|working_set| working_set <= spare_bytes(WORKING_SET_SHARE));
        let share = host_share.unwrap_or(if affords_working_set { WORKING_SET_SHARE } else { HOST_SHARE });
        let spare_bytes = spare_bytes(share);
        let budget_guard_bytes = match (adapter.backend, adapter.kind) {
            (Backend::Metal, _) => memory.budget_bytes,
            (_, AdapterKind::Discrete) => memory.heap_bytes.map(|heap| (heap as f64 * PAST_HEAP) as u64),
            _ => None,
        };
        let host_guard_bytes = if adapter.uses_host_memory() {
            Some(spare_bytes + memory.carve_out_bytes.unwrap_or(0))
        } else {
            // A large card may spill more than the host can take.
            memory.heap_bytes.map(|heap| heap + spare_bytes).filter(|&bytes| Some(bytes) < budget_guard_bytes)
        };
        let host_floor_bytes = ((free_bytes as f64 * (1.0 - share) / 2.0) as u64).min(MAX_FLOOR_BYTES);
        Self { max_memory_bytes: None, host_guard_bytes, budget_guard_bytes, host_floor_bytes }
    }

    /// Lowers the budget to `bytes`, if those are given.
    pub fn within(self, bytes: Option<u64>) -> Self {
        Self { budget_guard_bytes: self.budget_guard_bytes.into_iter().chain(bytes).min(), ..self }
    }

    pub fn cap_bytes(&self) -> Option<u64> {
        self.cap().map(|(bytes, _)| bytes)
    }

    /// The tightest limit, and the status of a probe that exceeds it.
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
    use crate::compute::adapter::DriverMemory;
    use crate::compute::adapter::cards::{h100, m2, strix_halo};
    use crate::compute::adapter::tests::described;

    /// The cap on a host with 10 GiB free.
    fn cap(kind: AdapterKind, backend: Backend, memory: DriverMemory) -> Option<(u64, Status)> {
        Guard::on_host(&Adapter { memory, ..described("card", kind, backend) }, 10 * GIB, None).cap()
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
    fn a_mac_reaches_its_working_set_if_the_host_can_afford_it_or_the_user_says_so() {
        let stop = |free_gib: f64, share| {
            Guard::on_host(&m2(), (free_gib * GIB as f64) as u64, share).cap().unwrap()
        };
        assert_eq!(stop(19.0, None), (16 * GIB, Status::Budget));
        assert_eq!(stop(10.0, None), (SPARE, Status::HostGuard));
        assert_eq!(stop(17.5, None).1, Status::HostGuard);
        assert_eq!(stop(17.5, Some(0.95)), (16 * GIB, Status::Budget));
        assert_eq!(stop(20.0, Some(0.5)), (10 * GIB - WORKER_BYTES, Status::HostGuard));
    }

    #[test]
    fn the_floor_lies_below_what_the_largest_probe_leaves_free() {
        for share in [None, Some(0.01), Some(0.95)] {
            let guard = Guard::on_host(&m2(), 19 * GIB, share);
            let left = 19 * GIB - guard.cap_bytes().unwrap() - WORKER_BYTES;
            assert!((1..left).contains(&guard.host_floor_bytes), "{share:?}");
        }
    }

    #[test]
    fn an_apus_guard_does_not_shrink_by_the_pages_that_the_kernel_pools() {
        let free = |adapter| host_free_for_search(&adapter, 120 * GIB, 60 * GIB) / GIB;
        assert_eq!([strix_halo(), h100(), m2()].map(free), [120, 60, 60]);
    }

    #[test]
    fn the_tighter_limit_names_the_stop() {
        let guard =
            Guard { max_memory_bytes: Some(100 * GIB), host_guard_bytes: Some(SPARE), ..Guard::default() };
        assert_eq!(guard.admit(7 * GIB).unwrap_err().status, Status::HostGuard);
        let guard = Guard { max_memory_bytes: Some(GIB), ..guard };
        assert_eq!(guard.admit(GIB), Ok(()));
        assert_eq!(guard.admit(GIB + 1).unwrap_err().status, Status::MaxMemory);
    }
}
