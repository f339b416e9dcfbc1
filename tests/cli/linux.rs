//! Software adapters, virtual cards, process limits and a view of the workers.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::process::Pid;
use serde_json::{Value, json};

use crate::common::{build, rows, vramceil};

/// What a dispatch costs on a paced card.
pub const DISPATCH_NS: u64 = 20_000;

/// `--adapter` for each adapter that `wanted` accepts, of which there must be one.
pub fn adapters(description: &str, wanted: impl Fn(&Value) -> bool) -> Vec<String> {
    static ADAPTERS: LazyLock<Vec<Value>> = LazyLock::new(|| rows(&mut vramceil("adapters")));
    let found = ADAPTERS.iter().filter(|&adapter| wanted(adapter));
    let flags: Vec<_> = found.map(|adapter| format!("--adapter {}", adapter["adapter_index"])).collect();
    assert!(!flags.is_empty(), "this test needs {description}; scripts/test installs it");
    flags
}

pub fn adapter(description: &str, wanted: impl Fn(&Value) -> bool) -> String {
    adapters(description, wanted).remove(0)
}

/// Builds the layer, which `cargo test --test cli` alone would not.
static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let profile = if cfg!(debug_assertions) { "" } else { "--release" };
    build("virtual_card", &format!("--example virtual_card {profile}"))
});

/// The folder of the layer's manifest.
static LAYER: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut manifest: Value = serde_json::from_str(include_str!("../virtual_card/layer.json")).unwrap();
    manifest["layer"]["library_path"] = json!(*LIBRARY);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("layer");
    std::fs::create_dir_all(&folder).unwrap();
    let draft = tempfile::NamedTempFile::new_in(&folder).unwrap();
    serde_json::to_writer(&draft, &manifest).unwrap();
    draft.persist(folder.join("virtual_card.json")).unwrap();
    folder
});

/// A command whose only adapter is lavapipe, as a card of `mib` that fails past that in the named way.
pub fn on_card(words: &str, mib: u64, failure: &str) -> Command {
    let mut command = vramceil(words);
    command
        .env("VK_ADD_LAYER_PATH", &*LAYER)
        .env("VK_INSTANCE_LAYERS", "VK_LAYER_VRAMCEIL_virtual_card")
        .env("VK_LOADER_DRIVERS_SELECT", "*lvp*")
        .env("WGPU_BACKEND", "vulkan")
        .env("VIRTUAL_CARD_MIB", mib.to_string())
        .env("VIRTUAL_CARD_FAILURE", failure);
    command
}

/// Gives a virtual card a pace, on the injected clock, so that nothing it measures depends on the host.
pub fn paced(mut command: Command, workgroup_ns: u64) -> Command {
    command
        .env("LD_PRELOAD", &*LIBRARY)
        .env("VIRTUAL_CARD_WORKGROUP_NS", workgroup_ns.to_string())
        .env("VIRTUAL_CARD_DISPATCH_NS", DISPATCH_NS.to_string())
        // Its winners are no use to any other card.
        .env(
            "VRAMCEIL_CACHE_DIR",
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("paced-{workgroup_ns}")),
        );
    command
}

/// The same command under a shell's `ulimit`.
pub fn under_ulimit(limit: &str, command: &Command) -> Command {
    let mut shell = Command::new("bash");
    shell.arg("-c").arg(format!("ulimit {limit} && exec \"$@\"")).arg("bash");
    shell.arg(command.get_program()).args(command.get_args());
    shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    // llvmpipe gives each core a thread, whose stack would count against the limit.
    shell.env("LP_NUM_THREADS", "2");
    shell
}

/// Marks a command's processes through their environment, so that they can be found among all others.
pub struct Family(String);

impl Family {
    pub fn mark(command: &mut Command) -> Self {
        let mark = format!("{:016x}", fastrand::u64(..));
        command.env("VRAMCEIL_TEST_FAMILY", &mark);
        Self(mark)
    }

    pub fn pids(&self) -> Vec<Pid> {
        let pid = |folder: &PathBuf| Pid::from_raw(folder.file_name()?.to_str()?.parse().ok()?);
        self.members().iter().filter_map(pid).collect()
    }

    /// The folders under /proc of those that live.
    pub fn members(&self) -> Vec<PathBuf> {
        let folders = Path::new("/proc").read_dir().unwrap().flatten().map(|entry| entry.path());
        let is_marked = |environment: Vec<u8>| String::from_utf8_lossy(&environment).contains(&self.0);
        folders.filter(|folder| std::fs::read(folder.join("environ")).is_ok_and(is_marked)).collect()
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(180), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn start(command: &mut Command) -> Child {
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

pub fn row_count(path: &Path) -> usize {
    std::fs::read_to_string(path).unwrap().lines().count().saturating_sub(1)
}
