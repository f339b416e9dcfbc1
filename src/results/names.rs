//! The names that tell cards apart, and those that tell tests apart.

use indexmap::{IndexMap, IndexSet};

use super::columns::fields;
use super::{Card, Cell, Row, Shape, SuiteKind};
use crate::base::groups::grouped;
use crate::base::units::format_bytes;

/// Gives each card its label, or else its adapter's name without the parenthesised parts. It adds any detail
/// that is needed to tell the card from the others.
pub fn name_cards(cards: &mut [Card]) {
    let details: [fn(&Card) -> String; 8] = [
        |card| card.row.label.as_ref().map(|_| unbracketed(&card.row.device.adapter)).unwrap_or_default(),
        |card| card.row.device.backend.to_string(),
        |card| version(&card.row.device.driver),
        |card| card.memory_bytes().filter(|_| !card.is_software()).map(format_bytes).unwrap_or_default(),
        |card| {
            let limit = card.row.conditions.process_limit_bytes;
            limit.map(|most| format!("ulimit {}", format_bytes(most))).unwrap_or_default()
        },
        |card| card.row.device.driver.clone(),
        |card| format!("#{}", card.row.device.adapter_index),
        |card| card.row.stamp.run_id.clone(),
    ];
    for card in &mut *cards {
        card.name = card.row.label.clone().unwrap_or_else(|| unbracketed(&card.row.device.adapter));
    }
    for detail in details {
        let values: Vec<_> = cards.iter().map(detail).collect();
        let mut seen: IndexMap<String, IndexSet<&String>> = IndexMap::new();
        for (card, value) in cards.iter().zip(&values) {
            seen.entry(card.name.clone()).or_default().insert(value);
        }
        for (card, value) in cards.iter_mut().zip(&values).filter(|(card, _)| seen[&card.name].len() > 1) {
            card.name = format!("{} {value}", card.name).trim_end().into();
        }
    }
}

/// Names each test, given the name that a suite may have had for it. Otherwise the name follows from the test's own
/// settings, so it is the same in every table. Only tests that would share a name get the columns added in which they
/// differ.
pub fn name_tests<'a>(tests: impl Iterator<Item = (&'a Shape, Option<&'a str>)>) -> IndexMap<Shape, String> {
    let name_of = |(shape, given): (&'a Shape, Vec<Option<&str>>)| {
        (given.into_iter().flatten().min().map_or_else(|| shape.test_name(), String::from), shape)
    };
    let mut names = IndexMap::new();
    for (name, shapes) in grouped(grouped(tests).into_iter().map(name_of)) {
        let columns: Vec<_> = shapes.iter().map(fields).collect();
        let mut differing: Vec<_> = columns[0].keys().collect();
        differing.retain(|&key| columns.iter().any(|other| other[key] != columns[0][key]));
        for (shape, own) in shapes.into_iter().zip(&columns) {
            let set = differing.iter().filter(|&&key| !own[key].is_null());
            let added: String =
                set.map(|&key| format!(" {key}={}", own[key].to_string().trim_matches('"'))).collect();
            names.insert(shape.clone(), name.clone() + &added);
        }
    }
    names
}

/// Gives each test its title. A test keeps its name instead if a user's own suite gave it that, or if another test has
/// the same title.
pub fn title_tests<'a>(
    cells: impl Iterator<Item = &'a Cell>,
    names: &IndexMap<Shape, String>,
) -> IndexMap<Shape, String> {
    let is_users =
        |first: &Row| first.timed.test_name.is_some() && first.conditions.suite == Some(SuiteKind::File);
    let named: IndexSet<_> = cells.filter(|cell| is_users(&cell.search.first)).map(Cell::shape).collect();
    let mut titles = names.clone();
    for (title, shapes) in grouped(names.keys().map(|shape| (shape.long_title(), shape))) {
        if let [shape] = shapes[..]
            && !named.contains(shape)
        {
            titles[shape] = title;
        }
    }
    titles
}

fn unbracketed(name: &str) -> String {
    let mut depth = 0;
    let is_outside = |c: &char| {
        depth += i32::from(*c == '(') - i32::from(*c == ')');
        depth == 0 && *c != ')'
    };
    let outside: String = name.chars().filter(is_outside).collect();
    let words: Vec<_> = outside.split_whitespace().filter(|&word| word != "Device").collect();
    if words.is_empty() { name.into() } else { words.join(" ") }
}

/// Returns the first word of a driver's description that looks like a version number.
fn version(driver: &str) -> String {
    let is_version = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.');
    driver.split_whitespace().find(is_version).unwrap_or_default().into()
}
