//! The changes that make a setup fit, found by trying them.

use serde::Serialize;

use super::remedy::{Remedy, SEQ_STEP, changed};
use super::{MemoryBudget, Setup};
use crate::base::stats::largest;

const MOST_ADVICE: usize = 5;
/// A sequence is cut to less than its length divided by this only as a last resort.
const DEEPEST_CUT: u64 = 4;
/// In serving, a context may always be cut to this.
const USEFUL_CONTEXT: u64 = 4096;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Advice {
    /// The flags to use, which replace the user's own.
    pub flags: String,
    pub peak_bytes: u64,
    /// The same changes in the runtime's own words. The list is empty for wgpu.
    pub settings: Vec<String>,
    /// If the advice is a smaller batch, how many steps it takes to make up the batch that was asked for.
    pub accumulation_steps: Option<u64>,
    /// What the change leaves in the host's RAM, if it moves anything there.
    #[serde(skip)]
    pub host_bytes: Option<u64>,
    #[serde(skip)]
    pub caveats: Vec<&'static str>,
    /// Whether it gives the longest context or the most layers that fit.
    #[serde(skip)]
    pub sets_context_or_layers: bool,
    #[serde(skip)]
    pub(super) is_harmless: bool,
}

impl Advice {
    /// Its settings in a line. Flags are put together, so that they can be pasted as one.
    pub fn in_own_words(&self) -> String {
        let (flags, mut others): (Vec<_>, Vec<_>) =
            self.settings.iter().cloned().partition(|setting| setting.starts_with('-'));
        others.extend((!flags.is_empty()).then(|| flags.join(" ")));
        others.join(", ")
    }
}

/// Returns the least memory that any changes bring the setup down to, overhead included.
pub fn least_bytes(setup: &Setup, budget: &MemoryBudget) -> Option<u64> {
    let all = Remedy::open_to(setup);
    // Accumulating gradients can take more than a few short sequences do.
    let at_own_batch = all.iter().copied().filter(|&change| change != Remedy::SmallerBatch).collect();
    let estimates =
        [all, at_own_batch].into_iter().filter_map(|changes| with_all(setup, &changes).estimate().ok());
    estimates.map(|estimate| budget.needed_bytes(&estimate)).min()
}

fn accumulates(asked: &Setup, changes: &[Remedy]) -> bool {
    asked.accumulates || (asked.trains() && changes.contains(&Remedy::SmallerBatch))
}

fn with_all(setup: &Setup, open: &[Remedy]) -> Setup {
    // Quantised weights can only be trained through adapters.
    let may_quantise =
        !setup.trains() || setup.options.pytorch.lora.is_some() || open.contains(&Remedy::Lora);
    let is_needed = |&&change: &&Remedy| {
        !open.iter().any(|&other| change.gives_way_to(other))
            && (change != Remedy::QuantisedWeights || may_quantise)
    };
    let changes: Vec<_> = open.iter().filter(is_needed).copied().collect();
    Setup { accumulates: accumulates(setup, &changes), ..changed(setup, &changes) }
}

/// Returns suggestions that fit, least disruptive first. Those for the same cards come before one for more cards
/// or another runtime, which is given only if no harmless change is enough.
pub fn advise(setup: &Setup, budget: &MemoryBudget) -> Vec<Advice> {
    let all = Remedy::open_to(setup);
    let on_own_cards: Vec<_> = all.iter().copied().filter(|&change| change != Remedy::MoreCards).collect();
    let mut advice = ranked(setup, budget, &on_own_cards, None, MOST_ADVICE);
    if !advice.iter().any(|advice| advice.is_harmless) && all.contains(&Remedy::MoreCards) {
        let on_more = ranked(setup, budget, &all, Some(Remedy::MoreCards), 1);
        advice.extend(on_more);
    }
    advice.extend(setup.rules().alternative(setup, budget));
    advice
}

/// Each suggestion is minimal: without any one of its changes, the step no longer fits. A suggestion that alters
/// the results has more than two changes, or cuts most of each sequence, only if nothing else is enough.
fn ranked(
    setup: &Setup,
    budget: &MemoryBudget,
    open: &[Remedy],
    forced: Option<Remedy>,
    most: usize,
) -> Vec<Advice> {
    let seq = setup.workload.seq;
    let mild = (seq / DEEPEST_CUT).min(if setup.workload.serves() { USEFUL_CONTEXT } else { seq });
    let found = [mild, 0].into_iter().find_map(|least_seq| {
        let least_seq = least_seq.next_multiple_of(SEQ_STEP).min(seq);
        let mut sets = candidates(setup, budget, open, least_seq);
        sets.retain(|set| forced.is_none_or(|forced| set.contains(&forced)));
        // More cards should spare the other changes, so there the cost alone decides.
        let is_simple = |set: &[Remedy]| {
            forced.is_some() || least_seq == 0 || set.len() <= 2 || cost(set) < Remedy::HARMLESS
        };
        sets.sort_by_key(|set| (is_last_resort(setup, set), !is_simple(set), cost(set)));
        let (mut enough, mut found): (Vec<&Vec<Remedy>>, _) = (Vec::new(), Vec::new());
        for set in &sets {
            let spares = |other: &&Vec<Remedy>| {
                other.iter().all(|change| set.contains(change)) || (is_simple(other) && !is_simple(set))
            };
            if found.len() < most
                && !enough.iter().any(spares)
                && let Some(advice) = try_changes(setup, set, budget, least_seq)
            {
                enough.push(set);
                found.push(advice);
            }
        }
        (!found.is_empty()).then_some(found)
    });
    found.unwrap_or_default()
}

/// Outside serving, quantising is a larger step than any number of the other changes.
fn is_last_resort(setup: &Setup, changes: &[Remedy]) -> bool {
    !setup.workload.serves()
        && changes.iter().any(|&change| change.is_drastic() && change != Remedy::MoreCards)
}

fn cost(changes: &[Remedy]) -> u32 {
    changes.iter().map(|change| change.cost()).sum()
}

/// The sets of changes that may be enough.
fn candidates(setup: &Setup, budget: &MemoryBudget, open: &[Remedy], least_seq: u64) -> Vec<Vec<Remedy>> {
    let is_enough = |changes: &[Remedy]| {
        let all = Setup { accumulates: setup.accumulates, ..with_all(setup, changes) };
        budget.holds(&at_least(all, setup, least_seq)).is_some()
    };
    if !is_enough(open) {
        return Vec::new();
    }
    // If all the other changes together are not enough, no set is without this one.
    let without = |change: Remedy| Vec::from_iter(open.iter().copied().filter(|&other| other != change));
    let required: Vec<_> = open.iter().filter(|&&change| !is_enough(&without(change))).collect();
    let subset = |bits: u32| (0..open.len()).filter(|at| bits >> at & 1 == 1).map(|at| open[at]).collect();
    let mut sets: Vec<Vec<Remedy>> = (1..1 << open.len()).map(subset).collect();
    sets.retain(|set| {
        let has_alternatives = set.iter().any(|one| set.iter().any(|&other| one.gives_way_to(other)));
        required.iter().all(|change| set.contains(change)) && !has_alternatives
    });
    sets
}

/// Returns `setup` with sequences of at least `seq` tokens.
fn at_least(mut setup: Setup, asked: &Setup, seq: u64) -> Setup {
    setup.options.pytorch.prompt = asked.options.pytorch.prompt;
    setup.resized(setup.workload.batch, setup.workload.seq.max(seq))
}

fn try_changes(asked: &Setup, changes: &[Remedy], budget: &MemoryBudget, least_seq: u64) -> Option<Advice> {
    let (mut setup, whole) = (at_least(changed(asked, changes), asked, least_seq), asked.workload.batch);
    let accumulates = accumulates(asked, changes);
    let fits = |setup: &Setup| budget.holds(setup).is_some();
    budget.holds(&Setup { accumulates, ..setup.clone() })?;
    // The most disturbing change is the first to be made milder.
    for change in changes.iter().rev() {
        let in_form = |form| {
            let mut milder = setup.clone();
            change.apply(&mut milder, asked, form);
            milder
        };
        if let form @ 1.. =
            largest(change.milder_forms(asked), |form| fits(&Setup { accumulates, ..in_form(form) }))
        {
            setup = in_form(form);
        }
    }
    if changes.contains(&Remedy::ShorterSeq) {
        let with_steps = |steps| at_least(setup.resized(setup.workload.batch, 0), asked, SEQ_STEP * steps);
        setup = with_steps(largest((asked.workload.seq - 1) / SEQ_STEP, |steps| {
            fits(&Setup { accumulates, ..with_steps(steps) })
        }));
    }
    if changes.contains(&Remedy::SmallerBatch) {
        // Gradient accumulation keeps every gradient from one step to the next, so it holds memory that a
        // single step does not.
        let with_batch = |batch| Setup { accumulates, ..setup.resized(batch, setup.workload.seq) };
        let most = largest(whole - 1, |batch| fits(&with_batch(batch)));
        setup.workload.batch =
            if accumulates { share_of(whole, Some(most).filter(|&most| most > 0)?) } else { most };
    }
    if changes.contains(&Remedy::ShorterSeq) && gains_little(asked, changes, &setup, budget) {
        return None;
    }
    if changes.contains(&Remedy::MoreCards) && fits(&Setup { gpus: asked.gpus, ..setup.clone() }) {
        return None;
    }
    let (steps, estimate) = (whole.div_ceil(setup.workload.batch.max(1)), budget.holds(&setup)?);
    let steps = steps.saturating_mul(asked.own_steps);
    Some(Advice {
        flags: Vec::from_iter(changes.iter().map(|change| change.flags(&setup))).join(" "),
        peak_bytes: estimate.peak_bytes,
        host_bytes: estimate.host_bytes.filter(|_| setup.options.llama_cpp.uses_the_host()),
        settings: changes
            .iter()
            .filter_map(|&change| setup.rules().wording(&setup, change, steps))
            .chain(setup.rules().assumed(&setup))
            .collect(),
        accumulation_steps: accumulates.then_some(steps),
        sets_context_or_layers: changes
            .iter()
            .any(|change| matches!(change, Remedy::ShorterSeq | Remedy::FewerGpuLayers)),
        is_harmless: cost(changes) < Remedy::HARMLESS,
        caveats: changes.iter().filter_map(|change| change.caveat(&setup)).collect(),
    })
}

/// Whether a drastic change only lets the shortened sequences be a little longer.
fn gains_little(asked: &Setup, changes: &[Remedy], found: &Setup, budget: &MemoryBudget) -> bool {
    let mild: Vec<_> = changes.iter().copied().filter(|change| !change.is_drastic()).collect();
    let nearly = at_least(changed(asked, &mild), asked, found.workload.seq * 3 / 4);
    mild.len() < changes.len() && budget.holds(&nearly).is_some()
}

/// Returns a batch of at most `most` that divides `whole`. If only a far smaller batch divides it, it returns
/// the batch that splits `whole` most evenly.
fn share_of(whole: u64, most: u64) -> u64 {
    let fewest = whole.div_ceil(most);
    let steps = (fewest..=2 * fewest).take(10_000).find(|&steps| whole.is_multiple_of(steps));
    whole.div_ceil(steps.unwrap_or(fewest))
}
