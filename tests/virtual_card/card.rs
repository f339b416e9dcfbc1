//! What the virtual card is, and when it fails.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `VIRTUAL_CARD_MIB` | its size |
//! | `VIRTUAL_CARD_FAILURE` | what happens past that size: a [`Failure`], in lower case with hyphens |
//! | `VIRTUAL_CARD_DISCRETE` | if set, it reports itself as a discrete GPU with a heap of that size |

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, MutexGuard};

use ash::vk;
use serde::Deserialize;

pub const SLOWDOWN: u32 = 8;
/// The allocator's shared blocks, which hold the small buffers that every submit uses.
const BLOCK_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Failure {
    Never,
    Refuse,
    /// The device is lost at the next submit.
    Lose,
    /// The allocation fails with an error that wgpu does not recover from.
    LoseAllocating,
    Kill,
    Crash,
    Hang,
    /// Submits succeed and do nothing.
    Drop,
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
    /// Each with its size, oldest first.
    pub allocations: Vec<(u64, u64)>,
    pub memory_of_buffer: HashMap<u64, u64>,
    pub buffers_of_set: HashMap<u64, Vec<u64>>,
    pub sets_of_commands: HashMap<u64, Vec<u64>>,
}

pub fn card() -> MutexGuard<'static, Card> {
    static CARD: LazyLock<Mutex<Card>> = LazyLock::new(|| {
        let setting = |name| std::env::var(name).expect(name);
        Mutex::new(Card {
            bytes: setting("VIRTUAL_CARD_MIB").parse::<u64>().unwrap() << 20,
            failure: serde_json::from_value(setting("VIRTUAL_CARD_FAILURE").into()).unwrap(),
            discrete: std::env::var_os("VIRTUAL_CARD_DISCRETE").is_some(),
            allocations: Vec::new(),
            memory_of_buffer: HashMap::new(),
            buffers_of_set: HashMap::new(),
            sets_of_commands: HashMap::new(),
        })
    });
    CARD.lock().unwrap()
}

impl Card {
    pub fn disguise(&self, properties: &mut vk::PhysicalDeviceProperties) {
        if self.discrete {
            properties.device_type = vk::PhysicalDeviceType::DISCRETE_GPU;
        }
    }

    pub fn resize<'a>(&self, heap_sizes: impl Iterator<Item = &'a mut u64>) {
        heap_sizes.filter(|size| self.discrete && **size > 0).for_each(|size| *size = self.bytes);
    }

    /// How the card fails, if it would be over its size with `more_bytes`.
    pub fn failure_with(&self, more_bytes: u64) -> Option<Failure> {
        (self.held_bytes() + more_bytes > self.bytes).then_some(self.failure)
    }

    pub fn is_slow(&self, commands: impl Iterator<Item = u64>) -> bool {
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
        let sets = commands.filter_map(|commands| self.sets_of_commands.get(&commands)).flatten();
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
