//! Extracts the facts from a log. The log is read a piece at a time, so it can be of any size.

use std::cmp::Reverse;
use std::io::{self, Read};

use super::fact::Fact;
use super::matches::{END, Found, Match, Matches, scan};
use super::squash::readings;
use super::wordings::{Framework, Meaning, Memory};
use crate::base::text::decoded;
use crate::base::units::{GIB, KIB};

const PIECE_BYTES: u64 = 1024 * KIB;
/// Consecutive pieces overlap by this much, which is far more than the length of any message.
const OVERLAP_BYTES: usize = 16 * KIB as usize;
/// An error code this close to the end of a message is part of that message.
const SAME_MESSAGE_BYTES: usize = 8;
/// A kill this far after a failure shows that the job survived the failure. A nearer kill is only the
/// clean-up after it.
const SURVIVED_BYTES: usize = 32 * KIB as usize;
/// Two sizes that differ by at most this share are the same request, rounded in two ways.
const SAME_SIZE: f64 = 0.02;

/// The evidence of a memory failure that the log contains.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum FailureSign {
    #[default]
    Failure,
    Kill,
    /// The log has only warnings of large allocations on the host.
    Warnings,
    /// The error is not about memory at all.
    LookAlike,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    pub framework: Framework,
    pub memory: Option<Memory>,
    pub evidence: FailureSign,
    found: Found,
}

impl Facts {
    /// Returns `None` if the log shows no memory failure. If it shows several, the facts are those of the
    /// last.
    pub fn read(log: impl Read) -> io::Result<Option<Self>> {
        let (mut log, mut piece) = (decoded(log), Vec::new());
        let (mut matches, mut number) = (Matches::new(), 0);
        loop {
            let is_last = log.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)? < PIECE_BYTES as usize;
            let scan_one = |mut reading: String| {
                reading.extend(is_last.then_some(END));
                scan(&reading, number)
            };
            // A piece can be read in several ways. The reading that yields the most facts is used.
            let told = |matches: &Matches| {
                Reverse(Self::of(matches).map(|facts| (facts.has(Fact::Requested), facts.found.len())))
            };
            let best = readings(&String::from_utf8_lossy(&piece)).map(scan_one).min_by_key(told);
            matches.extend(best.unwrap_or_default());
            if is_last {
                return Ok(Self::of(&matches));
            }
            piece.drain(..piece.len() - OVERLAP_BYTES);
            number += 1;
        }
    }

    fn of(matches: &Matches) -> Option<Self> {
        let last = last_failure(matches)?;
        let (memory, evidence) = match last.meaning {
            Meaning::Failure(memory) | Meaning::Echo(memory) => (memory, FailureSign::Failure),
            Meaning::Kill => (Some(Memory::Host), FailureSign::Kill),
            Meaning::LookAlike => (None, FailureSign::LookAlike),
            Meaning::Warning | Meaning::Detail => (Some(Memory::Host), FailureSign::Warnings),
        };
        let mut facts =
            Self { framework: last.framework, memory, evidence, found: facts_of(last, memory, matches) };
        match facts.framework {
            Framework::Tensorflow | Framework::Unknown if facts.has(Fact::Jax) => {
                facts.framework = Framework::Jax
            }
            Framework::Unknown if memory == Some(Memory::Device) && facts.has(Fact::Candle) => {
                facts.framework = Framework::Candle
            }
            Framework::Unknown if evidence == FailureSign::Failure && facts.has(Fact::Torch) => {
                facts.framework = Framework::Pytorch
            }
            Framework::Onnxruntime if facts.has(Fact::OnGpu) => facts.memory = Some(Memory::Device),
            _ => {}
        }
        (evidence != FailureSign::Kill || !facts.has(Fact::OtherReason)).then_some(facts)
    }

    /// The share of the card that was free when vLLM started, in whole percent.
    pub fn free_share(&self) -> Option<f64> {
        let free_bytes = self.text(Fact::FreeGib)?.parse::<f64>().ok()? * GIB as f64;
        Some((100.0 * free_bytes / self.capacity_bytes()? as f64).floor() / 100.0)
            .filter(|share| (0.01..=1.0).contains(share))
    }

    pub fn is_of_memory(&self) -> bool {
        self.evidence != FailureSign::LookAlike
    }

    /// The program that the user ran, which may be built on the framework that failed.
    pub fn tool(&self) -> Framework {
        match self.framework {
            Framework::Pytorch | Framework::Unknown if self.has(Fact::Sglang) => Framework::Sglang,
            Framework::Pytorch | Framework::Unknown if self.has(Fact::Vllm) => Framework::Vllm,
            Framework::Ggml | Framework::Unknown if self.has(Fact::Ollama) => Framework::Ollama,
            own => own,
        }
    }

    /// The context that a server was started with.
    pub fn context(&self) -> Option<u64> {
        self.text(Fact::Context)?.parse().ok().filter(|&tokens| tokens > 0)
    }

    pub fn has(&self, fact: Fact) -> bool {
        self.found.contains_key(&fact)
    }

    pub fn text(&self, fact: Fact) -> Option<&str> {
        self.found.get(&fact).map(String::as_str)
    }

    /// Returns a fact as a number of bytes. Every unit is read as binary, even GB or MB. An
    /// impossibly large size saturates.
    pub fn bytes(&self, fact: Fact) -> Option<u64> {
        let text = self.text(fact)?;
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        match "KMGTPE".find(unit.chars().next().unwrap_or('B')) {
            None if !number.contains('.') => Some(number.parse().unwrap_or(u64::MAX)),
            power => Some(
                (number.parse::<f64>().ok()? * 1024_f64.powi(power.map_or(0, |at| at as i32 + 1))).round()
                    as u64,
            ),
        }
    }

    pub fn requested_bytes(&self) -> Option<u64> {
        self.bytes(Fact::Requested).or(self.bytes(Fact::RequestedRoughly))
    }

    pub fn capacity_bytes(&self) -> Option<u64> {
        self.bytes(Fact::Capacity)
            .filter(|&bytes| bytes > 0 && self.memory != Some(Memory::Host))
            .or(self.bytes(Fact::Ram))
    }

    pub fn shape(&self) -> Option<Vec<u64>> {
        self.text(Fact::Shape)?.split_terminator(',').map(|length| length.parse().ok()).collect()
    }

    /// The size in bytes of the tensor whose shape the log prints.
    pub fn shape_bytes(&self) -> Option<u64> {
        self.shape()?.into_iter().try_fold(self.width()?, u64::checked_mul)
    }

    /// The size in bytes of one value of the log's dtype.
    pub fn width(&self) -> Option<u64> {
        match self.text(Fact::Dtype)? {
            "bool" | "pred" => Some(1),
            "half" => Some(2),
            "float" => Some(4),
            "double" => Some(8),
            name => Some(name.trim_start_matches(char::is_alphabetic).parse::<u64>().ok()?.div_ceil(8)),
        }
    }
}

/// Finds the last failure. A vague message is chosen only if there is no more specific one, or if it comes
/// later and is about the other memory, host or device.
fn last_failure(matches: &Matches) -> Option<&Match> {
    let is_warned = matches.values().any(|found| found.groups.contains_key(&Fact::Warned));
    let rank = |found: &Match| match found.meaning {
        Meaning::Failure(_) => Some(4),
        Meaning::Echo(_) => Some(2 + i8::from(found.framework != Framework::Unknown)),
        Meaning::Kill => Some(1),
        Meaning::Warning => is_warned.then_some(0),
        Meaning::LookAlike => Some(-1),
        Meaning::Detail => None,
    };
    let ranked = matches.values().filter_map(|found| Some((rank(found)?, found)));
    let (_, best) = ranked.max_by_key(|&(rank, found)| (rank, found.start))?;
    // After a kernel's assertion, every CUDA call fails, and making a library's handle fails as if memory were full.
    let is_its_cause =
        |found: &&Match| found.groups.contains_key(&Fact::Assert) && best.groups.contains_key(&Fact::Handle);
    if let Some(assert) = matches.values().find(is_its_cause) {
        return Some(assert);
    }
    let (Meaning::Failure(Some(memory)) | Meaning::Echo(Some(memory))) = best.meaning else {
        return Some(best);
    };
    // TensorFlow reports pinned host memory with CUDA's error code.
    let end = (best.end.0, best.end.1 + if memory == Memory::Host { SAME_MESSAGE_BYTES } else { 0 });
    let is_another = |found: &&Match| match found.meaning {
        Meaning::Echo(Some(other)) => {
            other != memory && found.framework == Framework::Unknown && found.start >= end
        }
        Meaning::Kill => found.start >= (end.0, end.1 + SURVIVED_BYTES),
        _ => false,
    };
    matches.values().filter(is_another).max_by_key(|found| found.start).or(Some(best))
}

/// Collects what the log says about the failure `last`, without the figures of earlier failures or of other
/// cards.
fn facts_of(last: &Match, memory: Option<Memory>, matches: &Matches) -> Found {
    // JAX uses TensorFlow's allocator, and so prints the same messages.
    let is_same_framework = |found: &Match| {
        found.framework == last.framework
            || (last.framework, found.framework) == (Framework::Jax, Framework::Tensorflow)
    };
    let is_relevant = |found: &&Match| match found.meaning {
        // PyTorch puts all its figures in one message, so any earlier match belongs to another failure.
        _ if found.framework == Framework::Pytorch => is_same_framework(found) && found.start >= last.start,
        Meaning::Failure(its) | Meaning::Echo(its) => is_same_framework(found) && its == memory,
        Meaning::Kill | Meaning::Warning | Meaning::LookAlike | Meaning::Detail => {
            is_same_framework(found) || found.framework == Framework::Unknown
        }
    };
    let relevant: Vec<_> = matches.values().filter(is_relevant).collect();
    let failures = || relevant.iter().filter(|found| matches!(found.meaning, Meaning::Failure(_)));
    let other = failures().filter(|found| is_another_failure(found, last)).max_by_key(|found| found.start);
    let is_own = |found: &Match| {
        let is_later = other.is_none_or(|other| found.start > other.start);
        !is_another_failure(found, last) && (is_later || size_ratio(found, last).is_some_and(is_about_one))
    };
    let own = || failures().filter(|found| is_own(found));
    let own_start = other.and(own().map(|found| found.start).min());
    let device = last.device().or_else(|| own().find_map(|found| found.device()));

    let cards =
        || relevant.iter().filter(|found| found.meaning == Meaning::Detail && found.device().is_some());
    let is_of_our_card = |card: &Match| match device {
        Some(_) => card.device() == device,
        None => cards().all(|other| other.groups.get(&Fact::Capacity) == card.groups.get(&Fact::Capacity)),
    };
    let mut facts = Found::new();
    for found in &relevant {
        let counts = |fact| match other {
            _ if found.meaning == Meaning::Detail && found.device().is_some() => is_of_our_card(found),
            _ if matches!(found.meaning, Meaning::Failure(_)) => is_own(found),
            Some(other) if found.framework != Framework::Unknown && Some(found.start) < own_start => {
                fact == Fact::Capacity && !other.is_on_another_card_than(last)
            }
            _ => true,
        };
        for (&fact, text) in found.groups.iter().filter(|&(&fact, _)| counts(fact)) {
            facts.entry(fact).or_insert_with(|| text.clone());
        }
    }
    facts
}

/// Whether `earlier` belongs to a different failure than `last`. One failure often prints several messages,
/// and those agree on the card and the size.
fn is_another_failure(earlier: &Match, last: &Match) -> bool {
    let has_request = last.groups.keys().any(|fact| matches!(fact, Fact::Requested | Fact::RequestedRoughly));
    // If `last` gives only a tensor's shape, an earlier and smaller request is kept with it. That changes no
    // diagnosis, and it is the only requested size that the log has.
    let is_harmless = |ratio| ratio < 1.0 && !has_request && !earlier.groups.contains_key(&Fact::Shape);
    let differs = size_ratio(earlier, last).is_some_and(|ratio| !is_about_one(ratio) && !is_harmless(ratio));
    earlier.start < last.start && (differs || earlier.is_on_another_card_than(last))
}

/// The size in `one` divided by the size in `other`, if both give a size.
fn size_ratio(one: &Match, other: &Match) -> Option<f64> {
    let size = |found: &Match| {
        let facts = Facts { found: found.groups.clone(), ..Facts::default() };
        facts.requested_bytes().or(facts.shape_bytes()).map(|bytes| bytes as f64)
    };
    Some(size(one)? / size(other)?)
}

fn is_about_one(ratio: f64) -> bool {
    (ratio - 1.0).abs() <= SAME_SIZE
}
