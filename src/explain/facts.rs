//! What a log says, read a piece at a time so that its size does not matter.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::LazyLock;

use regex::Regex;

use super::squash::readings;
use super::wordings::{Framework, Meaning, Memory, WORDINGS};
use crate::text::decoded;
use crate::units::KIB;

const PIECE_BYTES: u64 = 1024 * KIB;
/// Pieces overlap by far more than any message takes.
const OVERLAP_BYTES: usize = 16 * KIB as usize;
/// Follows the end of the log.
const END: char = '\x04';
/// An allocator's list begins with the largest.
const FIRST_COUNTS: &str = "Size:";

static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let placeholder = Regex::new(r"(\(\?)?<(\w+)(!?)>|\{([a-z_]+)\}").expect("the pattern is valid");
    let expand = |found: &regex::Captures| match (found.get(1), found.get(2), found.get(4)) {
        (Some(_), ..) => found[0].to_string(),
        (_, Some(name), _) if found[3].is_empty() => {
            format!(r"(?<{}>\d+(?:\.\d+)?(?:[KMGTPE]i?B|bytes?|B))", name.as_str())
        }
        (_, Some(name), _) => format!(r"(?<{}>\d+(?:\.\d+)?[BKMGT])", name.as_str()),
        (.., name) => format!(r"(?<{}>\d+)", name.map_or("", |name| name.as_str())),
    };
    let compile = |(_, _, wording): &(_, _, &str)| {
        // A squashed log is ASCII, so the classes need be no more.
        let pattern = placeholder
            .replace_all(&wording.replace(' ', ""), expand)
            .replace(r"\d", "[0-9]")
            .replace(r"\w", "[[:word:]]");
        Regex::new(&pattern).expect("the wordings are valid")
    };
    WORDINGS.iter().map(compile).collect()
});

/// What a wording's groups matched, by name.
type Found = HashMap<&'static str, String>;

/// A wording's last match.
#[derive(Clone)]
struct Match {
    /// The piece of the log, and the offset in it.
    place: (usize, usize),
    found: Found,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    pub framework: Framework,
    pub memory: Option<Memory>,
    /// False if the log shows only a kill.
    pub is_proven: bool,
    found: Found,
}

impl Facts {
    /// `None` if the log shows no memory failure. Of several, the last counts.
    pub fn read(log: impl Read) -> io::Result<Option<Self>> {
        let (mut log, mut piece) = (decoded(log)?, Vec::new());
        let mut matches: Vec<Option<Match>> = vec![None; WORDINGS.len()];
        let mut number = 0;
        loop {
            let is_last = log.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)? < PIECE_BYTES as usize;
            for (slot, found) in
                matches.iter_mut().zip(scan(&String::from_utf8_lossy(&piece), number, is_last))
            {
                *slot = found.or(slot.take());
            }
            if is_last {
                return Ok(Self::of(&matches));
            }
            piece.drain(..piece.len() - OVERLAP_BYTES);
            number += 1;
        }
    }

    fn of(matches: &[Option<Match>]) -> Option<Self> {
        let seen = || {
            WORDINGS
                .iter()
                .zip(matches)
                .filter_map(|(wording, found)| Some((wording.0, wording.1, found.as_ref()?)))
        };
        let weight = |(framework, meaning, found): (Framework, Meaning, &Match)| match meaning {
            Meaning::Failure(memory) => Some(((3, found.place), framework, memory)),
            Meaning::Echo(memory) => {
                Some(((1 + u8::from(framework != Framework::Unknown), found.place), framework, memory))
            }
            Meaning::Death => Some(((0, found.place), framework, Some(Memory::Host))),
            Meaning::Detail => None,
        };
        let ((rank, place), framework, memory) =
            seen().filter_map(weight).max_by_key(|&(weight, ..)| weight)?;
        let is_proven = rank > 0;
        let mut facts = Self { framework, memory, is_proven, found: Found::new() };
        // JAX has TensorFlow's allocator, and its words.
        let is_kin =
            |other| other == framework || (framework, other) == (Framework::Jax, Framework::Tensorflow);
        let counts = |&(other, said, found): &(_, _, &Match)| match said {
            // PyTorch says it all in one message, so whatever comes earlier is of another failure.
            _ if other == Framework::Pytorch => is_kin(other) && found.place >= place,
            Meaning::Failure(its) | Meaning::Echo(its) => is_kin(other) && its == memory,
            Meaning::Death | Meaning::Detail => is_kin(other) || other == Framework::Unknown,
        };
        for (name, text) in seen().filter(counts).flat_map(|(.., found)| &found.found) {
            facts.found.entry(name).or_insert_with(|| text.clone());
        }
        match framework {
            Framework::Tensorflow | Framework::Unknown if facts.has("jax") => {
                facts.framework = Framework::Jax
            }
            Framework::Unknown if is_proven && facts.has("torch") => facts.framework = Framework::Pytorch,
            Framework::Onnxruntime if facts.has("on_gpu") => facts.memory = Some(Memory::Device),
            _ => {}
        }
        Some(facts)
    }

    pub fn has(&self, name: &str) -> bool {
        self.found.contains_key(name)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.found.get(name).map(String::as_str)
    }

    /// Every unit is binary, whatever it is called. A size too large to be true saturates.
    pub fn bytes(&self, name: &str) -> Option<u64> {
        let text = self.text(name)?;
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
        self.bytes("requested").or(self.bytes("requested_roughly"))
    }

    pub fn capacity_bytes(&self) -> Option<u64> {
        self.bytes("capacity").filter(|&bytes| bytes > 0 && self.memory != Some(Memory::Host))
    }

    pub fn shape(&self) -> Option<Vec<u64>> {
        self.text("shape")?.split_terminator(',').map(|length| length.parse().ok()).collect()
    }

    /// The bytes of one value.
    pub fn width(&self) -> Option<u64> {
        match self.text("dtype")? {
            "bool" | "pred" => Some(1),
            "half" => Some(2),
            "float" => Some(4),
            "double" => Some(8),
            name => Some(name.trim_start_matches(char::is_alphabetic).parse::<u64>().ok()?.div_ceil(8)),
        }
    }
}

/// What each wording matches, in the reading of `text` that tells the most.
fn scan(text: &str, number: usize, is_last: bool) -> Vec<Option<Match>> {
    let scan_one = |mut reading: String| -> Vec<_> {
        reading.extend(is_last.then_some(END));
        let find = |(pattern, (.., wording)): (&'static Regex, &(_, _, &str))| {
            let mut all = pattern.find_iter(&reading);
            let start = if wording.starts_with(FIRST_COUNTS) { all.next() } else { all.last() }?.start();
            let groups = pattern.captures_at(&reading, start)?;
            let named = pattern
                .capture_names()
                .flatten()
                .filter_map(|name| Some((name, groups.name(name)?.as_str().into())));
            Some(Match { place: (number, start), found: named.collect() })
        };
        PATTERNS.iter().zip(WORDINGS).map(find).collect()
    };
    let told = |matches: &Vec<Option<Match>>| Reverse(Facts::of(matches).map(|facts| facts.found.len()));
    readings(text).map(scan_one).min_by_key(told).unwrap_or_default()
}
