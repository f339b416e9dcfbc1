//! The sentences at the top of the page: what was run, in which types, on what, when, and with which kernels.

use std::cmp::Reverse;

use crate::base::groups::grouped;
use crate::base::text::joined;
use crate::report::figure::Rivals;
use crate::report::lineup::Lineup;
use crate::report::words;
use crate::results::{Card, Caveat};

/// With more cards than this, a sentence counts them and does not name them.
const NAMED_CARDS: usize = 4;
pub const RANGES: &str = "A range beside a speed is its 90% confidence interval.";

pub fn what_ran(lineup: &Lineup) -> String {
    let work = || lineup.rows.iter().filter(|row| !row.shape.is_memory_check());
    let models = work().filter(|row| row.shape.family.is_some()).count();
    let tests = |count: usize, of: &str, how: &str| match count {
        0 => None,
        1 => Some(format!("1 test of a {of}{how}")),
        _ => Some(format!("{count} tests of {of}s{how}")),
    };
    let kinds = [
        (work().count() < lineup.rows.len()).then(|| "a check of memory".into()),
        tests(work().count() - models, "transformer block", ""),
        tests(models, "whole model", " with random weights"),
    ];
    let mut types = grouped(work().map(|row| (row.shape.types(), ())));
    types.sort_by_cached_key(|_, tests| Reverse(tests.len()));
    let counted = types.iter().map(|(name, tests)| format!("{} in {name}", tests.len()));
    let types = match types.len() {
        0 => String::new(),
        1 => format!(" The work is all in {}.", types.keys()[0]),
        _ => format!(" Of those tests, it ran {}.", joined(&Vec::from_iter(counted))),
    };
    format!(
        "It ran {} on {}{}.{types} A size counts only if every byte of it was written and read back, and its results passed \
         a check in f64.",
        joined(&Vec::from_iter(kinds.into_iter().flatten())),
        named(&Vec::from_iter(lineup.cards)),
        words::when(lineup.cards.iter().flat_map(|card| card.cells.values()).map(|cell| cell.source())),
    )
}

pub fn how_to_read(lineup: &Lineup) -> String {
    let (cards, is_untuned) = (lineup.cards, |card: &&Card| {
        card.cells.values().any(|cell| cell.caveats.contains(&Caveat::Untuned))
    });
    let untuned = Vec::from_iter(cards.iter().filter(is_untuned));
    let is_wholly = |card: &&Card| card.cells.values().all(|cell| cell.caveats.contains(&Caveat::Untuned));
    let tuning = match (untuned.len(), untuned.iter().all(is_wholly)) {
        (0, _) => {
            format!("The kernels were tuned on {}.", if cards.len() == 1 { "this card" } else { "each card" })
        }
        (count, true) if count == cards.len() => {
            "The kernels were not tuned, so the speeds may be far too low.".into()
        }
        (_, is_whole) => format!(
            "{} kernels were not tuned on {}, so those speeds may be far too low.",
            if is_whole { "The" } else { "Some" },
            named(&untuned)
        ),
    };
    let base = cards.iter().find(|card| card.is_baseline).map_or("the best card", |card| &card.name);
    let has_interval = lineup.rows.iter().flat_map(|row| &row.speeds).any(|speed| speed.interval.is_some());
    let sentences = [
        Some(
            "The speeds are those of vramceil's own portable WGSL kernels, and not of a vendor's library such as cuBLAS, so \
             PyTorch or llama.cpp will get others."
                .into(),
        ),
        Some(tuning),
        has_interval.then(|| RANGES.into()),
        (Rivals::among(cards).count > 1).then(|| format!("A ratio such as 0.50× is to {base}.")),
        cards.iter().any(Card::is_software).then(|| "A software adapter runs on the processor, and is never ranked against a GPU.".into()),
    ];
    Vec::from_iter(sentences.into_iter().flatten()).join(" ")
}

fn named(cards: &[&Card]) -> String {
    match cards.len() {
        ..=NAMED_CARDS => joined(&Vec::from_iter(cards.iter().map(|card| words::marked_name(card)))),
        count => format!("{count} adapters"),
    }
}
