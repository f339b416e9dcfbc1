//! What the planner needs to know of an adapter.

use crate::base::units::GIB;
use crate::compute::adapter::Adapter;

/// Several workgroups for each of the 132 multiprocessors of an H100.
const BUSY_GPU: u64 = 512;
const BUSY_CPU: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PlanLimits {
    /// The size that shards aim for.
    pub shard_bytes: u64,
    /// The size that no buffer may pass.
    pub max_bytes: u64,
    /// Whether the driver ends long loops early, as llvmpipe does.
    pub cuts_loops: bool,
    /// How many workgroups keep the adapter busy.
    pub busy_workgroups: u64,
    /// Whether a long reduction with too few workgroups is split across more.
    pub splits_reductions: bool,
}

impl PlanLimits {
    /// Past 1 GiB nothing is gained, and below it every index fits a shader's 32 bits with room to spare.
    pub const LARGEST: Self = Self {
        shard_bytes: GIB,
        max_bytes: GIB,
        cuts_loops: false,
        busy_workgroups: BUSY_GPU,
        splits_reductions: true,
    };

    pub fn new(adapter: &Adapter, shard_bytes: Option<u64>) -> Self {
        let max_bytes = Self::largest_shard_bytes(adapter.max_binding_bytes, adapter.max_buffer_bytes);
        let limits = Self {
            shard_bytes: max_bytes,
            max_bytes,
            cuts_loops: adapter.is_llvmpipe(),
            busy_workgroups: if adapter.is_software() { BUSY_CPU } else { BUSY_GPU },
            splits_reductions: !adapter.is_software(),
        };
        limits.with_shards(shard_bytes)
    }

    pub fn largest_shard_bytes(max_binding_bytes: u64, max_buffer_bytes: u64) -> u64 {
        // SwiftShader refuses a buffer of exactly its stated maximum.
        max_binding_bytes.min(max_buffer_bytes.div_ceil(2)).min(Self::LARGEST.max_bytes)
    }

    pub fn with_shards(self, shard_bytes: Option<u64>) -> Self {
        Self { shard_bytes: shard_bytes.unwrap_or(self.shard_bytes).min(self.max_bytes), ..self }
    }

    /// Plans for the same adapter as if it were a large GPU, so that it can verify what one would run.
    pub fn as_large_gpu(self) -> Self {
        Self { busy_workgroups: BUSY_GPU, splits_reductions: true, ..self }
    }
}
