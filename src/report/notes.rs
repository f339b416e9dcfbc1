//! The notes under a table: what its marks mean, and which results each caveat applies to.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use super::words;
use crate::base::groups::grouped;
use crate::results::{Caveat, Caveats, Cell};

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
    by_caveat(cells, naming).into_values().collect()
}

pub fn by_caveat<'a>(
    cells: impl IntoIterator<Item = (&'a str, &'a Cell)>,
    naming: Naming,
) -> BTreeMap<Caveat, String> {
    let cards = grouped(cells);
    let all = || cards.values().flatten();
    let note = |caveat: Caveat| {
        // Cards with the same tests are named together.
        let groups = grouped(
            cards.iter().filter_map(|(&card, cells)| Some((tests_with(caveat, cells, naming)?, card))),
        );
        let place = |(tests, some): (String, Vec<&str>)| match (some.join(", "), tests) {
            (_, tests) if some.len() == cards.len() && some.len() > 2 => format!("every card in {tests}"),
            (cards, tests) if cards.is_empty() || tests.is_empty() => cards + &tests,
            (cards, tests) => format!("{cards} in {tests}"),
        };
        let (name, meaning) = (caveat.to_string(), caveat.meaning());
        match words::mark(caveat) {
            Some(mark) => format!("{mark} {name}: {meaning}."),
            None if all().count() == 1 => format!("{name}: {meaning}."),
            None if all().all(|cell| cell.caveats.contains(&caveat)) => format!("{name} (all): {meaning}."),
            None => {
                format!("{name} ({}): {meaning}.", Vec::from_iter(groups.into_iter().map(place)).join("; "))
            }
        }
    };
    let caveats = Caveats::from_iter(all().flat_map(|cell| cell.caveats.iter().copied()));
    caveats.into_iter().map(|caveat| (caveat, note(caveat))).collect()
}

/// Names those of a card's tests that have the caveat, or the others if they are far fewer. It is empty if all of them
/// have it, and `None` if none does.
fn tests_with(caveat: Caveat, cells: &[&Cell], naming: Naming) -> Option<String> {
    let listed = |cells: &[&Cell]| {
        let names = Vec::from_iter(cells.iter().map(|cell| naming(cell)));
        names.join(if names.iter().any(|name| name.contains(", ")) { " · " } else { ", " })
    };
    let (with, without): (Vec<_>, Vec<_>) = cells.iter().partition(|cell| cell.caveats.contains(&caveat));
    (!with.is_empty()).then(|| match without.len() {
        0 => String::new(),
        few if 3 * few < with.len() => format!("all but {}", listed(&without)),
        _ => listed(&with),
    })
}
