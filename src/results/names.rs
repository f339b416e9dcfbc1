//! The shortest names that tell cards apart.

use indexmap::{IndexMap, IndexSet};

use super::Card;
use crate::status::word;
use crate::units::format_bytes;

/// Gives each card its label, or else its adapter's name without the parenthesised parts. It adds any detail
/// that is needed to tell the card from the others.
pub fn name_cards(cards: &mut [Card]) {
    let details: [fn(&Card) -> String; 7] = [
        |card| card.row.label.as_ref().map(|_| unbracketed(&card.row.device.adapter)).unwrap_or_default(),
        |card| word(&card.row.device.backend),
        |card| version(&card.row.device.driver),
        |card| card.memory_bytes().filter(|_| !card.is_software()).map(format_bytes).unwrap_or_default(),
        |card| {
            let limit = card.row.conditions.process_limit_bytes;
            limit.map(|most| format!("ulimit {}", format_bytes(most))).unwrap_or_default()
        },
        |card| card.row.device.driver.clone(),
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
