//! The shortest names that tell the workloads, and the cards, of one table apart.

use indexmap::{IndexMap, IndexSet};

use super::words;
use crate::results::{Card, Shape};
use crate::status::word;
use crate::units::format_bytes;

/// A dimension goes in the labels if it varies among the blocks, or among one model's rows. The others
/// are said once, in a note.
pub struct Labels(IndexMap<Option<String>, IndexMap<&'static str, IndexSet<String>>>);

impl Labels {
    pub fn new<'a>(shapes: impl IntoIterator<Item = &'a Shape>) -> Self {
        let mut groups: IndexMap<_, IndexMap<_, IndexSet<_>>> = IndexMap::new();
        for shape in shapes {
            let group = groups.entry(group(shape)).or_default();
            for (name, value) in settings(shape) {
                group.entry(name).or_default().insert(value);
            }
        }
        Self(groups)
    }

    /// `shape` must be one of those that the labels were made for.
    pub fn varying(&self, shape: &Shape) -> Vec<(&'static str, String)> {
        let group = &self.0[&group(shape)];
        settings(shape).filter(|(name, _)| group[name].len() > 1).collect()
    }

    pub fn label(&self, shape: &Shape) -> String {
        let varying = self.varying(shape).into_iter().map(|(name, value)| format!(", {name} {value}"));
        words::workload(shape) + &varying.collect::<String>()
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|(model, settings)| {
            let is_plain = |name: &str, value: &String| match name {
                "kv-heads" => {
                    settings.get("heads").is_some_and(|heads| heads.len() == 1 && heads[0] == *value)
                }
                "layers" => value == "1",
                _ => OWN.contains(&name),
            };
            let fixed =
                settings.iter().filter(|(name, values)| values.len() == 1 && !is_plain(name, &values[0]));
            let fixed: Vec<_> = fixed.map(|(name, values)| format!("{name} {}", values[0])).collect();
            (!fixed.is_empty())
                .then(|| format!("{}: {}.", model.as_deref().unwrap_or("Unless grown"), fixed.join(", ")))
        })
    }
}

/// What a model's name implies, unless a flag or another config changed it.
const OWN: [&str; 5] = ["family", "vocab", "head-dim", "activation", "causal"];

fn group(shape: &Shape) -> Option<String> {
    shape.family.as_ref().map(|_| shape.workload.clone())
}

fn settings(shape: &Shape) -> impl Iterator<Item = (&'static str, String)> {
    let own = shape.family.clone().map(|family| {
        let length = |length: Option<u64>| length.map_or("usual".into(), |length| length.to_string());
        let causal = shape.causal.unwrap_or(false).to_string();
        OWN.into_iter().zip([
            family,
            length(shape.vocab),
            length(shape.head_dim),
            word(&shape.activation),
            causal,
        ])
    });
    words::lengths(shape).chain(own.into_iter().flatten())
}

/// Each card's name without its brackets, and whatever else is needed to tell it from the others.
pub fn card_names(cards: &[&Card]) -> Vec<String> {
    let details: [fn(&Card) -> String; 6] = [
        |card| word(&card.row.device.backend),
        |card| version(&card.row.device.driver),
        |card| card.row.memory.heap_bytes.map(format_bytes).unwrap_or_default(),
        |card| {
            card.row
                .conditions
                .process_limit_bytes
                .map(|most| format!("ulimit {}", format_bytes(most)))
                .unwrap_or_default()
        },
        |card| card.row.device.driver.clone(),
        |card| card.row.stamp.run_id.clone(),
    ];
    let mut names: Vec<String> = cards.iter().map(|card| unbracketed(&card.row.device.adapter)).collect();
    for detail in details {
        let values: Vec<_> = cards.iter().map(|card| detail(card)).collect();
        let mut seen: IndexMap<String, IndexSet<&String>> = IndexMap::new();
        for (name, value) in names.iter().zip(&values) {
            seen.entry(name.clone()).or_default().insert(value);
        }
        for (name, value) in names.iter_mut().zip(&values).filter(|(name, _)| seen[name.as_str()].len() > 1) {
            *name = format!("{name} {value}").trim_end().into();
        }
    }
    names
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

/// The first word of a driver's description that looks like one.
fn version(driver: &str) -> String {
    let is_version = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.');
    driver.split_whitespace().find(is_version).unwrap_or_default().into()
}
