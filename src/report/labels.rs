//! The shortest names that tell the workloads of one table apart.

use indexmap::{IndexMap, IndexSet};

use super::words;
use crate::model::BLOCKS;
use crate::results::Shape;
use crate::status::word;
use crate::workload::DEFAULT_CHUNK;

/// Stands for a value that follows from the other settings. It is never shown.
const USUAL: &str = "usual";
/// The settings that a model's name implies, unless a flag or another config changed them.
const OWN: [&str; 5] = ["family", "vocab", "head-dim", "activation", "causal"];

type Values = IndexMap<&'static str, IndexSet<String>>;

/// The labels of a table's rows. A setting appears in a label if it varies among one workload's rows. The
/// other settings appear in a note.
pub struct Labels(IndexMap<String, Values>);

impl Labels {
    pub fn new<'a>(shapes: impl IntoIterator<Item = &'a Shape>) -> Self {
        let mut workloads: IndexMap<_, Values> = IndexMap::new();
        for shape in shapes {
            let values = workloads.entry(shape.workload.clone()).or_default();
            for (name, value) in settings(shape) {
                values.entry(name).or_default().insert(value);
            }
        }
        Self(workloads)
    }

    /// Returns the settings of `shape` that vary among its workload's rows. `shape` must be one of the shapes
    /// that the labels were made for.
    pub fn varying(&self, shape: &Shape) -> Vec<(&'static str, String)> {
        let values = &self.0[&shape.workload];
        settings(shape).filter(|(name, value)| values[name].len() > 1 && value != USUAL).collect()
    }

    pub fn label(&self, shape: &Shape) -> String {
        let varying = self.varying(shape).into_iter().map(|(name, value)| format!(", {name} {value}"));
        words::workload(shape) + &varying.collect::<String>()
    }

    /// Returns a note on each workload's fixed settings. The blocks share one note if their settings agree.
    pub fn notes(&self) -> Vec<String> {
        let mut groups: Vec<_> =
            self.0.iter().map(|(workload, values)| (workload.as_str(), fixed(values))).collect();
        let is_block = |(workload, _): &(&str, _)| BLOCKS.contains(workload);
        let shared: IndexSet<_> =
            groups.iter().filter(|group| is_block(group)).flat_map(|(_, fixed)| fixed.clone()).collect();
        let names: IndexSet<_> = shared.iter().map(|&(name, _)| name).collect();
        if names.len() == shared.len() && groups.iter().filter(|group| is_block(group)).count() > 1 {
            groups.retain(|group| !is_block(group));
            groups.insert(0, ("Blocks", shared.into_iter().collect()));
        }
        let note = |(subject, fixed): (&str, Vec<_>)| {
            let fixed: Vec<_> = fixed.iter().map(|(name, value)| format!("{name} {value}")).collect();
            (!fixed.is_empty()).then(|| format!("{subject}: {}.", fixed.join(", ")))
        };
        groups.into_iter().filter_map(note).collect()
    }
}

/// Returns the settings that have a single value and are worth showing.
fn fixed(values: &Values) -> Vec<(&'static str, &str)> {
    let single = values
        .iter()
        .filter(|(_, values)| values.len() == 1)
        .map(|(&name, values)| (name, values[0].as_str()));
    single
        .filter(|&setting| setting.1 != USUAL && setting != ("layers", "1") && !OWN.contains(&setting.0))
        .collect()
}

fn settings(shape: &Shape) -> impl Iterator<Item = (&'static str, String)> {
    let own = shape.family.clone().map(|family| {
        let length = |length: Option<u64>| length.map_or(USUAL.into(), |length| length.to_string());
        let causal = shape.causal.unwrap_or(false).to_string();
        OWN.into_iter().zip([
            family,
            length(shape.vocab),
            length(shape.head_dim),
            word(&shape.activation),
            causal,
        ])
    });
    let is_grouped = shape.kv_heads != shape.heads;
    let unless_usual =
        move |(name, value)| (name, if name == "kv-heads" && !is_grouped { USUAL.into() } else { value });
    let config = shape.family.as_ref().map(|_| ("config", shape.config_hash.clone().unwrap_or(USUAL.into())));
    let optional = [
        ("chunk", shape.chunk.filter(|&chunk| chunk != DEFAULT_CHUNK)),
        ("window", shape.window),
        ("experts", shape.experts),
        ("active-experts", shape.active_experts),
    ];
    let optional =
        optional.map(|(name, count)| (name, count.map_or(USUAL.into(), |count| count.to_string())));
    words::lengths(shape).map(unless_usual).chain(optional).chain(own.into_iter().flatten()).chain(config)
}
