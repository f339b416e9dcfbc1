//! The host's processor and memory, and the limits that this process runs under.

use std::sync::LazyLock;

use sysinfo::{CpuRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

/// The bytes that this process could still take before the host, or its container, runs out. It is 0 if the
/// host does not report its memory.
pub fn free_bytes() -> u64 {
    let Ok(mut system) = System::new() else { return 0 };
    system.refresh_memory();
    // What macOS calls available includes the memory that other programs are using.
    let on_host = if cfg!(target_os = "macos") {
        system.total_memory().saturating_sub(system.used_memory())
    } else {
        system.available_memory()
    };
    // Only Linux has cgroups, and on Windows asking about one process lists them all.
    let in_container = cfg!(target_os = "linux").then(|| container_free_bytes(&mut system)).flatten();
    in_container.map_or(on_host, |in_container| in_container.min(on_host))
}

pub fn total_bytes() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    Some(system.total_memory()).filter(|&bytes| bytes > 0)
}

/// The processor's model, and how many threads the host has.
pub fn processor() -> Option<(String, u32)> {
    static PROCESSOR: LazyLock<Option<(String, u32)>> = LazyLock::new(|| {
        let mut system = System::new().ok()?;
        system.refresh_cpu_list(CpuRefreshKind::nothing());
        let model = Vec::from_iter(system.cpus().first()?.brand().split_whitespace()).join(" ");
        (!model.is_empty()).then(|| (model, system.cpus().len() as u32))
    });
    PROCESSOR.clone()
}

fn container_free_bytes(system: &mut System) -> Option<u64> {
    let pid = sysinfo::get_current_pid().ok()?;
    let this_process = ProcessesToUpdate::Some(&[pid]);
    system.refresh_processes_specifics(this_process, false, ProcessRefreshKind::nothing());
    // `System::cgroup_limits` would read the root group, not ours.
    let limits = system.process(pid)?.cgroup_limits()?;
    // `free_memory` counts the page cache as used, and after a build that can be the whole container.
    Some(limits.total_memory.saturating_sub(limits.rss))
}

/// The tighter of `ulimit -d` and `ulimit -v`, if either is set.
#[cfg(unix)]
pub fn process_limit_bytes() -> Option<u64> {
    use rustix::process::{Resource, getrlimit};
    [Resource::Data, Resource::As].into_iter().filter_map(|limit| getrlimit(limit).current).min()
}

#[cfg(not(unix))]
pub fn process_limit_bytes() -> Option<u64> {
    None
}

/// The operating system and architecture, with nothing that names the machine.
pub fn os() -> String {
    let name = System::long_os_version().unwrap_or_else(|_| std::env::consts::OS.into());
    format!("{name} {}", std::env::consts::ARCH)
}
