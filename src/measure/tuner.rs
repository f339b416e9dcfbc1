//! Picking the fastest correct variant for each class of node on an adapter.

use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::race::{TRIAL_SECONDS, Trial, race};
use super::{Class, Coverage, Runner, Session, timing, tuning_cache};
use crate::Error;
use crate::adapter::Adapter;
use crate::graph::{Graph, Node};
use crate::kernels::{Variant, variant};
use crate::plan::{BufferLimits, Choice, Plan};
use crate::status::Fault;
use crate::units::MIB;

/// Small enough for any card, and large enough to fill the largest.
pub const TRIAL_BYTES: u64 = 64 * MIB;

/// Which variants are considered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Policy {
    /// All that the adapter runs; the winners are cached.
    Tune,
    /// The portable variant of each op.
    Untuned,
    /// These variants for the ops that they compute, and tuned ones for the rest.
    Named(Vec<Variant>),
}

impl Policy {
    /// Looks up variants by the names that results give them.
    pub fn variants_named<'a>(
        names: impl IntoIterator<Item = &'a str>,
        graph: &Graph,
        adapter: &Adapter,
    ) -> Result<Vec<Variant>, Error> {
        let usable = variant::ALL
            .iter()
            .copied()
            .filter(|variant| graph.nodes.iter().any(|node| variant.serves(node, adapter)));
        let usable: Vec<Variant> = usable.collect();
        let find = |name: &str| {
            usable.iter().copied().find(|variant| variant.to_string() == name).ok_or_else(|| {
                let names: Vec<_> = usable.iter().map(Variant::to_string).collect();
                Error::input(
                    format_args!("--kernel {name:?} is not a kernel of this workload on {}", adapter.label()),
                    if names.is_empty() {
                        "leave --kernel out".into()
                    } else {
                        format!("try one of {}", names.join(", "))
                    },
                )
            })
        };
        names.into_iter().map(find).collect()
    }

    /// The variants to try for `node`, if this policy does not leave it to the tuner.
    fn fixed_candidates(&self, node: &Node, adapter: &Adapter) -> Option<Vec<Variant>> {
        match self {
            Self::Tune => None,
            Self::Untuned => Some(Variant::all_for(node, adapter).take(1).collect()),
            Self::Named(variants) => {
                let named: Vec<_> = variants.iter().copied().filter(|v| v.serves(node, adapter)).collect();
                (!named.is_empty()).then_some(named)
            }
        }
    }
}

/// The variant for each class that has been tuned.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Choices(pub Vec<(Class, Choice)>);

impl Choices {
    pub fn get(&self, class: Class) -> Option<Choice> {
        self.0.iter().find(|(known, _)| *known == class).map(|&(_, choice)| choice)
    }

    pub fn cover(&self, graph: &Graph) -> bool {
        graph.nodes.iter().all(|node| self.get(Class::of(node)).is_some())
    }

    /// The choices must cover the node.
    pub fn of(&self, node: &Node) -> Choice {
        self.get(Class::of(node)).expect("every class was tuned")
    }

    pub fn plan(&self, graph: Graph, adapter: &Adapter, shard_bytes: Option<u64>) -> Result<Plan, Fault> {
        Plan::new(graph, BufferLimits::new(adapter, shard_bytes), |node| self.of(node))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tuned {
    pub choices: Choices,
    /// Variants that gave wrong results, for the user to know.
    pub warnings: Vec<String>,
}

/// What earlier runs on this adapter found, as far as `policy` uses it.
pub fn cached_choices(adapter: &Adapter, policy: &Policy) -> Choices {
    let cached = if *policy == Policy::Tune { tuning_cache::load(adapter) } else { Vec::new() };
    Choices(cached.into_iter().map(|(class, standing)| (class, standing.winner)).collect())
}

/// Trials grow no further than `max_bytes`, if that is given.
pub fn tune(
    session: &Rc<Session>,
    graph: &Graph,
    policy: &Policy,
    max_bytes: Option<u64>,
) -> Result<Tuned, Fault> {
    let adapter = &session.adapter;
    let max_bytes = max_bytes.unwrap_or(TRIAL_BYTES).min(TRIAL_BYTES);
    let (mut tuned, mut cached) = (Tuned::default(), tuning_cache::load(adapter));
    for node in &graph.nodes {
        adapter.admit(node.dtype)?;
        let class = Class::of(node);
        if tuned.choices.get(class).is_some() {
            continue;
        }
        let try_at = |choice, size| trial(session, class, choice, size, max_bytes);
        let choice = if let Some(candidates) = policy.fixed_candidates(node, adapter) {
            race(candidates, try_at, &mut tuned.warnings)?.winner
        } else if let Some((_, standing)) = cached.iter().find(|(known, _)| *known == class) {
            standing.winner
        } else {
            let candidates = match cached.iter().find(|(known, _)| known.is_akin_to(class)) {
                Some((_, standing)) => standing.contenders.clone(),
                None => Variant::all_for(node, adapter).filter(|&v| v != Variant::MatmulPlain).collect(),
            };
            let standing = race(candidates, try_at, &mut tuned.warnings)?;
            tuning_cache::store(adapter, class, &standing);
            cached.push_mut((class, standing)).1.winner
        };
        tuned.choices.0.push((class, choice));
    }
    Ok(tuned)
}

fn trial(
    session: &Rc<Session>,
    class: Class,
    choice: Choice,
    size: u64,
    max_bytes: u64,
) -> Result<Trial, Fault> {
    let limits = BufferLimits::new(&session.adapter, None);
    let runner = Runner::load(session, Plan::new(class.trial(size), limits, |_| choice)?)?;
    let first = runner.verify(Coverage::Spots)?.elapsed;
    // A size that is only on the way to a larger one needs no more than a rough time.
    let Plan { graph, layout, .. } = &runner.plan;
    let can_grow = 2 * layout.planned_bytes() <= max_bytes;
    let step_seconds = if can_grow && first.as_secs_f64() < TRIAL_SECONDS / 2.0 {
        first.as_secs_f64()
    } else {
        let cap = Duration::from_secs_f64(3.0 * TRIAL_SECONDS);
        timing::time(first, cap, |steps| runner.time_steps(steps))?.step_ns.lower / 1e9
    };
    let work_per_second = graph.nodes[0].work(&graph.nodes[0].space) / step_seconds;
    Ok(Trial { choice: Choice { work_per_second, ..choice }, size, step_seconds, can_grow })
}
