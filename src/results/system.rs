//! The machine that a card was measured in. Nothing here names the machine or its user.

use serde::{Deserialize, Serialize};

use crate::base::host;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct System {
    pub cpu: Option<String>,
    pub cpu_threads: Option<u32>,
    pub host_memory_bytes: Option<u64>,
}

impl System {
    pub fn this() -> Self {
        let (cpu, cpu_threads) = host::processor().unzip();
        Self { cpu, cpu_threads, host_memory_bytes: host::total_bytes() }
    }
}
