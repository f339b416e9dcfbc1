//! Picking the fastest correct variant for each class of node on an adapter.

mod cache;
mod class;
mod fallback;
mod race;

use std::rc::Rc;
use std::time::Duration;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

pub use self::fallback::{Fallback, Kernels};

use self::cache::{Cache, Entry};
use self::class::Class;
use self::race::{Ranking, TRIAL_SECONDS, Trial, race};
use crate::Error;
use crate::base::status::{Fault, Status};
use crate::base::units::{GIB, MIB};
use crate::compute::adapter::Adapter;
use crate::compute::graph::{Graph, Node};
use crate::compute::kernels::Need;
use crate::compute::ops;
use crate::compute::plan::{Choice, Plan, PlanLimits};
use crate::device::exec::{Runner, Sample, Session, timing};
use crate::device::verify::Coverage;

/// A trial that grows by its number of nodes stops at this many, as each one has to be verified.
const TRIAL_NODES: usize = 16;

/// The most memory that a trial or the roofline's copy takes. A GPU's cache can hold over 100 MiB, and real
/// workloads do not fit in it, so this grows with the card.
pub fn trial_bytes(adapter: &Adapter) -> u64 {
    let stated_bytes = adapter.memory.stated_bytes().filter(|_| !adapter.is_software());
    stated_bytes.map_or(0, |bytes| bytes / 8).clamp(64 * MIB, GIB)
}

/// Which variants are considered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Policy {
    /// All that the adapter runs; the winners are cached.
    Tune,
    /// The portable variant of each op.
    Untuned,
    /// These variants for the ops that they compute, and tuned ones for the rest.
    Named(Vec<String>),
}

impl Policy {
    /// Checks that each name is that of a variant which `adapter` can run on one of `nodes`.
    pub fn variants_named(names: &[String], nodes: &[Node], adapter: &Adapter) -> Result<Vec<String>, Error> {
        let usable: IndexSet<&str> = nodes
            .iter()
            .filter(|node| adapter.stores(node.operands[0].dtype))
            .flat_map(|node| node.variants_on(adapter))
            .map(|variant| variant.name.as_str())
            .collect();
        let Some(name) = names.iter().find(|name| !usable.contains(name.as_str())) else {
            return Ok(names.into());
        };
        let listed = Vec::from_iter(usable.iter().copied()).join(", ");
        let needs =
            ops::variants().find(|(_, variant)| variant.name == *name).map(|(_, variant)| &variant.needs);
        let reason = match needs.filter(|needs| !needs.is_empty()) {
            Some(needs) => {
                format!("; it needs {}", Vec::from_iter(needs.iter().map(Need::to_string)).join(", "))
            }
            None if name.contains(',') => "; join several names with +".into(),
            None => String::new(),
        };
        Err(Error::input(
            format_args!("--kernel {name:?} is not a kernel of this workload on {}{reason}", adapter.label()),
            if usable.is_empty() { "leave --kernel out".into() } else { format!("try one of {listed}") },
        ))
    }
}

impl Kernels {
    /// The variants to try for `class`, if the policy does not leave the choice to the tuner.
    fn fixed_candidates(&self, class: &Class, adapter: &Adapter) -> Option<Vec<String>> {
        let usable = class.variants(adapter, &self.barred).into_iter().map(|variant| variant.name.clone());
        let candidates: Vec<_> = match &self.policy {
            Policy::Tune => Vec::new(),
            Policy::Untuned => usable.take(1).collect(),
            Policy::Named(names) => usable.filter(|name| names.contains(name)).collect(),
        };
        (!candidates.is_empty()).then_some(candidates)
    }
}

/// The variant for each class that has been tuned, by the class's key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Choices(IndexMap<String, Choice>);

impl Choices {
    pub fn cover(&self, graph: &Graph) -> bool {
        classes(graph).keys().all(|key| self.0.contains_key(key))
    }

    /// The node's class must have been tuned.
    pub fn of(&self, node: &Node) -> Choice {
        self.0[&Class::of(node).key()].clone()
    }

    pub fn plan(&self, graph: Graph, adapter: &Adapter, shard_bytes: Option<u64>) -> Result<Plan, Fault> {
        Plan::new(graph, PlanLimits::new(adapter, shard_bytes), |node| self.of(node))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tuned {
    pub choices: Choices,
    /// Variants that gave wrong results, for the user to know.
    pub warnings: Vec<String>,
    /// The ids of the kernels that failed their trials, now or when the cache was filled.
    failed: Vec<String>,
    /// The new rankings that came from full trials.
    rankings: Vec<Entry>,
}

impl Tuned {
    fn take_winner(&mut self, class: &Class, ranking: &Ranking) {
        self.choices.0.insert(class.key(), ranking.winner.clone());
        self.failed.extend(ranking.failed.iter().map(|variant| class.id_of(variant)));
    }

    /// Keeps the new winners for later runs. The adapter must have had no other user while they raced.
    pub fn save(&self, adapter: &Adapter) {
        Cache::save(adapter, &self.rankings);
    }
}

/// The classes of the graph's nodes, by their keys.
fn classes(graph: &Graph) -> IndexMap<String, Class> {
    let mut classes = IndexMap::new();
    for class in graph.nodes.iter().map(Class::of) {
        classes.entry(class.key()).or_insert(class);
    }
    classes
}

/// What earlier runs on this adapter chose, if that covers the whole graph under the policy.
pub fn cached_choices(adapter: &Adapter, kernels: &Kernels, graph: &Graph) -> Option<Tuned> {
    let cache = (kernels.policy == Policy::Tune).then(|| Cache::load(adapter, &kernels.barred));
    let mut tuned = Tuned::default();
    for class in classes(graph).into_values() {
        tuned.take_winner(&class, cache.as_ref()?.ranking(&class)?);
    }
    Some(tuned)
}

/// Trials grow no further than `max_bytes`, if that is given.
pub fn tune(
    session: &Rc<Session>,
    graph: &Graph,
    kernels: &Kernels,
    max_bytes: Option<u64>,
) -> Result<Tuned, Fault> {
    let adapter = &session.adapter;
    let max_bytes = max_bytes.unwrap_or(u64::MAX).min(trial_bytes(adapter));
    let (mut tuned, mut cache) = (Tuned::default(), Cache::load(adapter, &kernels.barred));
    for class in classes(graph).into_values() {
        let mut is_cut_short = false;
        let try_at = |choice, size| {
            let tried = trial(session, &class, choice, size, max_bytes);
            is_cut_short |= match &tried {
                Ok(trial) => {
                    max_bytes < trial_bytes(adapter)
                        && !trial.can_grow
                        && trial.step_seconds < TRIAL_SECONDS
                        && class.trial(size).nodes.len() < TRIAL_NODES
                }
                Err(fault) => fault.status == Status::DriverOom,
            };
            tried
        };
        let ranking = if let Some(candidates) = kernels.fixed_candidates(&class, adapter) {
            race(candidates, try_at, &mut tuned.warnings)?
        } else if let Some(ranking) = cache.ranking(&class) {
            ranking.clone()
        } else {
            let contenders = cache.ranking_in_group(&class).map(|ranking| ranking.contenders.clone());
            let candidates = contenders.unwrap_or_else(|| class.candidates(adapter, &kernels.barred));
            let ranking = race(candidates, try_at, &mut tuned.warnings)?;
            if !is_cut_short {
                cache.add(&class, ranking.clone());
            }
            ranking
        };
        tuned.take_winner(&class, &ranking);
    }
    Ok(Tuned { rankings: cache.into_added(), ..tuned })
}

fn trial(
    session: &Rc<Session>,
    class: &Class,
    choice: Choice,
    size: u64,
    max_bytes: u64,
) -> Result<Trial, Fault> {
    let limits = PlanLimits::new(&session.adapter, None);
    let plan = Plan::new(class.trial(size), limits, |_| choice.clone())?;
    let shader = plan.schedules[0].kernel.shader.clone();
    session.suspecting(&shader, || time_trial(&Runner::load(session, plan)?, choice, size, max_bytes))
}

fn time_trial(runner: &Runner, choice: Choice, size: u64, max_bytes: u64) -> Result<Trial, Fault> {
    let first = runner.verify(Coverage::Spots)?.elapsed;
    // A size that is only on the way to a larger one needs no more than a rough time.
    let Plan { graph, layout, .. } = &runner.plan;
    let can_grow = 2 * layout.planned_bytes() <= max_bytes && graph.nodes.len() < TRIAL_NODES;
    let step_seconds = if can_grow && first.as_secs_f64() < TRIAL_SECONDS / 2.0 {
        first.as_secs_f64()
    } else {
        let cap = Duration::from_secs_f64(3.0 * TRIAL_SECONDS);
        timing::rough(first, cap, |steps| Ok(Sample::of(runner.time_steps(steps)?, steps)))?.step_ns().lower
            / 1e9
    };
    let work_per_second = graph.nodes.iter().map(|node| node.work(&node.space)).sum::<f64>() / step_seconds;
    Ok(Trial { choice: Choice { work_per_second, ..choice }, size, step_seconds, can_grow })
}
