//! What the virtual card is, and when it fails.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `VIRTUAL_CARD_MIB` | its size |
//! | `VIRTUAL_CARD_FAILURE` | what happens past that size: a [`Failure`], in lower case with hyphens |
//! | `VIRTUAL_CARD_DISCRETE` | if set, it reports itself as a discrete GPU with a heap of that size |
//! | `VIRTUAL_CARD_VENDOR` | if set, the PCI vendor id that it reports, in hexadecimal |
//! | `VIRTUAL_CARD_UUID`, `VIRTUAL_CARD_BUS` | if set, its UUID as hexadecimal digits, and the number of its PCI bus |
//! | `VIRTUAL_CARD_BINDING` | if set, a shader fails only if it has this binding |
//!
//! `pace.rs` has the variables that give it a speed, and `tally.rs` one that records its submits.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::time::Duration;

use ash::vk;
use serde::Deserialize;

use crate::pace::{Pace, Work};
use crate::{clock, tally};

pub const SLOWDOWN: u32 = 8;
const FAULTY_LANES: u32 = 256;
/// The allocator's shared blocks, which hold the small buffers that every submit uses.
const BLOCK_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Failure {
    Never,
    Refuse,
    /// The device is lost at the next submit.
    Lose,
    /// The same, with the line on standard error by which RADV says that it was for want of memory.
    Radv,
    /// The allocation fails with an error that wgpu does not recover from.
    LoseAllocating,
    Kill,
    Crash,
    Hang,
    /// Submits succeed and do nothing.
    Drop,
    /// The first such submit of a process does nothing, as after a watchdog's kill on Metal.
    DropOnce,
    /// Shaders with workgroups of `FAULTY_LANES` do not compile.
    RefuseKernel,
    /// They crash the compiler.
    CrashKernel,
    /// They add where they should multiply.
    MiscompileKernel,
    /// All work is slower.
    Slow,
    /// Work on the newest allocations, those past the size, is slower.
    Spill,
    /// Work on the oldest allocations is slower, as if they had made room for the new.
    Evict,
}

/// Vulkan objects are known by their raw handles.
pub struct Card {
    bytes: u64,
    failure: Failure,
    discrete: bool,
    vendor_id: Option<u32>,
    pub uuid: Option<u128>,
    pub bus: Option<u32>,
    faulty_binding: u32,
    pub has_dropped: bool,
    /// Each with its size, oldest first.
    pub allocations: Vec<(u64, u64)>,
    pub memory_of_buffer: HashMap<u64, u64>,
    pub buffers_of_set: HashMap<u64, Vec<u64>>,
    pub sets_of_commands: HashMap<u64, Vec<u64>>,
    pub work_of_commands: HashMap<u64, Work>,
    pub pace: Option<Pace>,
}

pub fn card() -> MutexGuard<'static, Card> {
    static CARD: LazyLock<Mutex<Card>> = LazyLock::new(|| {
        let setting = |name| std::env::var(name).expect(name);
        Mutex::new(Card {
            bytes: setting("VIRTUAL_CARD_MIB").parse::<u64>().unwrap() << 20,
            failure: serde_json::from_value(setting("VIRTUAL_CARD_FAILURE").into()).unwrap(),
            discrete: std::env::var_os("VIRTUAL_CARD_DISCRETE").is_some(),
            vendor_id: std::env::var("VIRTUAL_CARD_VENDOR")
                .ok()
                .map(|id| u32::from_str_radix(&id, 16).unwrap()),
            uuid: std::env::var("VIRTUAL_CARD_UUID")
                .ok()
                .map(|uuid| u128::from_str_radix(&uuid, 16).unwrap()),
            bus: std::env::var("VIRTUAL_CARD_BUS").ok().map(|bus| bus.parse().unwrap()),
            faulty_binding: std::env::var("VIRTUAL_CARD_BINDING")
                .map_or(0, |binding| binding.parse().unwrap()),
            has_dropped: false,
            allocations: Vec::new(),
            memory_of_buffer: HashMap::new(),
            buffers_of_set: HashMap::new(),
            sets_of_commands: HashMap::new(),
            work_of_commands: HashMap::new(),
            pace: Pace::from_environment(),
        })
    });
    CARD.lock().unwrap()
}

impl Card {
    pub fn disguise(&self, properties: &mut vk::PhysicalDeviceProperties) {
        if self.discrete {
            properties.device_type = vk::PhysicalDeviceType::DISCRETE_GPU;
        }
        properties.vendor_id = self.vendor_id.unwrap_or(properties.vendor_id);
    }

    pub fn resize<'a>(&self, heap_sizes: impl Iterator<Item = &'a mut u64>) {
        heap_sizes.filter(|size| self.discrete && **size > 0).for_each(|size| *size = self.bytes);
    }

    /// How the card fails, if it would be over its size with `more_bytes`.
    pub fn failure_with(&self, more_bytes: u64) -> Option<Failure> {
        (self.held_bytes() + more_bytes > self.bytes).then_some(self.failure)
    }

    /// The SPIR-V that the driver gets in place of `spirv`, or `None` if the card refuses it.
    pub fn compiled(&self, spirv: &[u32]) -> Option<Vec<u32>> {
        // The first word of an instruction holds its length and its opcode.
        const EXECUTION_MODE: u32 = 0x6_0010;
        const DECORATE: u32 = 0x4_0047;
        const F_ADD: u32 = 0x5_0081;
        const F_MUL: u32 = 0x5_0085;
        const LOCAL_SIZE: u32 = 17;
        const BINDING: u32 = 33;
        let has = |opcode, kind, value| {
            spirv.windows(4).any(|words| [words[0], words[2], words[3]] == [opcode, kind, value])
        };
        let is_faulty =
            has(EXECUTION_MODE, LOCAL_SIZE, FAULTY_LANES) && has(DECORATE, BINDING, self.faulty_binding);
        match self.failure_with(0).filter(|_| is_faulty) {
            Some(Failure::RefuseKernel) => None,
            Some(Failure::CrashKernel) => std::process::abort(),
            Some(Failure::MiscompileKernel) => {
                Some(spirv.iter().map(|&word| if word == F_MUL { F_ADD } else { word }).collect())
            }
            _ => Some(spirv.into()),
        }
    }

    /// Queues command buffers at the card's pace. Returns false if it has none.
    pub fn queue(&mut self, commands: &[u64], timeline_value: u64) -> bool {
        let slowdown = if self.is_slow(commands) { SLOWDOWN } else { 1 };
        let work = Vec::from_iter(
            commands.iter().filter_map(|commands| self.work_of_commands.get(commands)).copied(),
        );
        tally::add(&work);
        let Some(pace) = &mut self.pace else { return false };
        let cost: Duration = work.into_iter().map(|work| pace.cost(work)).sum();
        pace.submit(clock::now(), cost * slowdown, timeline_value);
        true
    }

    pub fn is_slow(&self, commands: &[u64]) -> bool {
        let large = self.allocations.iter().filter(|&&(_, bytes)| bytes > BLOCK_BYTES);
        let first_to_leave: Vec<_> = match self.failure_with(0) {
            Some(Failure::Slow) => return true,
            Some(Failure::Spill) => large.rev().collect(),
            Some(Failure::Evict) => large.collect(),
            _ => return false,
        };
        let (mut excess, mut outside) = (self.held_bytes() - self.bytes, Vec::new());
        for &(memory, bytes) in first_to_leave {
            if excess > 0 {
                outside.push(memory);
            }
            excess = excess.saturating_sub(bytes);
        }
        let sets = commands.iter().filter_map(|commands| self.sets_of_commands.get(commands)).flatten();
        let mut buffers = sets.filter_map(|set| self.buffers_of_set.get(set)).flatten();
        buffers.any(|buffer| outside.contains(&self.memory_of_buffer[buffer]))
    }

    fn held_bytes(&self) -> u64 {
        self.allocations.iter().map(|(_, bytes)| bytes).sum()
    }
}

pub fn raise(signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::getpid(), signal).unwrap();
}
