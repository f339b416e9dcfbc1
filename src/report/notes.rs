//! The notes under a table: what its marks mean, and which results each caveat applies to.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};

use super::words;
use crate::results::{Caveat, Cell};

/// Gives what an output calls a test.
pub type Naming = fn(&Cell) -> &str;
/// The name that `--only` takes and the column `test` has.
pub const BY_NAME: Naming = |cell| &cell.test;
pub const BY_TITLE: Naming = |cell| &cell.title;

/// Explains the marks that the ceilings of `cells` have.
pub fn of_ceilings<'a>(cells: impl IntoIterator<Item = &'a Cell>) -> Vec<String> {
    let notes: IndexSet<_> =
        cells.into_iter().filter_map(|cell| words::ceiling_note(cell.ceiling?)).collect();
    notes.into_iter().map(String::from).collect()
}

/// Gives each caveat once, by its word in the column `caveats`, with the cards and the tests that it applies to. Each
/// cell comes with the name of its card, which is empty in a table of one card.
pub fn of_caveats<'a>(cells: impl IntoIterator<Item = (&'a str, &'a Cell)>, naming: Naming) -> Vec<String> {
    let (mut counts, mut places) =
        (IndexMap::<_, usize>::new(), BTreeMap::<Caveat, IndexMap<_, Vec<_>>>::new());
    for (card, cell) in cells {
        *counts.entry(card).or_default() += 1;
        for &caveat in &cell.caveats {
            places.entry(caveat).or_default().entry(card).or_default().push(naming(cell));
        }
    }
    let note = |(caveat, cards): (Caveat, IndexMap<&str, Vec<&str>>)| {
        // Cards with the same tests are named together. A card whose every test has the caveat needs no list.
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for (card, tests) in cards {
            let between = if tests.iter().any(|test| test.contains(", ")) { " · " } else { ", " };
            groups.entry((tests.len() < counts[card]).then(|| tests.join(between))).or_default().push(card);
        }
        let is_everywhere = groups.get(&None).is_some_and(|cards| cards.len() == counts.len());
        let place = |(tests, cards): (Option<String>, Vec<&str>)| match (cards.join(", "), tests) {
            (cards, Some(tests)) if !cards.is_empty() => format!("{cards} in {tests}"),
            (cards, tests) => tests.unwrap_or(cards),
        };
        let (name, meaning) = (caveat.to_string(), caveat.meaning());
        match words::mark(caveat) {
            Some(mark) => format!("{mark} {name}: {meaning}."),
            None if counts.values().sum::<usize>() == 1 => format!("{name}: {meaning}."),
            None if is_everywhere => format!("{name} (all): {meaning}."),
            None => {
                format!(
                    "{name} ({}): {meaning}.",
                    groups.into_iter().map(place).collect::<Vec<_>>().join("; ")
                )
            }
        }
    };
    places.into_iter().map(note).collect()
}
