//! What `fit` prints for a model's usual uses, for a model that it cannot count, and for a card with no model.

use indexmap::IndexSet;

use super::{Sheet, advice, headers};
use crate::base::text::joined;
use crate::base::units::{format_bytes, format_count};
use crate::estimate::fit::{Purpose, UseCase, Verdict};

const ADD_A_CARD: &str = "For a verdict and advice, add --card rtx-4090, --memory 8GiB, --adapter 0 or --results FILE. The first two take lists.";

fn card_of(found: &UseCase) -> Option<String> {
    found.card.clone().or(found.capacity_bytes.map(format_bytes))
}

/// `uses` has each use on every card in turn.
pub fn uses(uses: &[UseCase]) -> Vec<Sheet> {
    let by_use = Vec::from_iter(uses.chunk_by(|one, next| one.purpose == next.purpose));
    let by_card =
        Vec::from_iter((0..by_use[0].len()).map(|card| Vec::from_iter(by_use.iter().map(|row| &row[card]))));
    let cards = Vec::from_iter(by_use[0].iter().filter_map(card_of));
    let row = |on_each: &&[UseCase]| {
        let verdicts = on_each.iter().take(cards.len()).map(|found| verdict(found, cards.len() == 1));
        [on_each[0].purpose.to_string(), need(on_each)].into_iter().chain(verdicts).collect()
    };
    let verdict_names = if cards.len() == 1 { headers(&["verdict"]) } else { cards.clone() };
    let table = Sheet {
        header: [headers(&["to", "memory"]), verdict_names].concat(),
        captions: by_use.iter().map(|row| row[0].flags.clone()).collect(),
        figures: vec![1],
        rows: by_use.iter().map(row).collect(),
        notes: notes(uses, &by_card),
        ..Sheet::default()
    };
    let answers = by_card.iter().map(|uses| Sheet { title: answer(uses), ..Sheet::default() });
    let advised = uses.iter().filter(|_| cards.len() == 1).filter_map(|found| {
        let title = format!("To {}, each of these fits, gentlest first:", found.purpose);
        Some(Sheet { title, ..advice::changes(found.runtime, &found.advice)? })
    });
    let has_figures = uses.iter().any(|found| found.uncounted.is_none() || found.least_bytes.is_some());
    let table = if has_figures { table } else { Sheet { notes: table.notes, ..Sheet::default() } };
    answers.chain([table]).chain(advised).collect()
}

/// The sentence that answers for one card.
fn answer(uses: &[&UseCase]) -> String {
    let count = Some(uses[0].setup.gpus).filter(|&gpus| gpus > 1).map(|gpus| format!("{gpus} x "));
    let (name, card) = (&uses[0].workload, count.unwrap_or_default() + &card_of(uses[0]).unwrap_or_default());
    let with = |wanted, trains| {
        let found =
            uses.iter().filter(|found| found.verdict == Some(wanted) && found.purpose.trains() == trains);
        joined(&Vec::from_iter(found.map(|found| way(found))))
    };
    let uncounted = uses.iter().find_map(|found| found.uncounted.as_deref()).unwrap_or_default();
    match UseCase::verdict_of(uses.iter().copied()) {
        None => format!("What {name} takes at batch {}, overhead included:", uses[0].batch),
        Some(Verdict::Fits) => {
            let tuned = Some(with(Verdict::Fits, true))
                .filter(|ways| !ways.is_empty())
                .map(|ways| format!(" It can be trained there {ways}."));
            format!(
                "Fits. On {card}, {name} runs {}.{}",
                with(Verdict::Fits, false),
                tuned.unwrap_or_default()
            )
        }
        Some(Verdict::Tight) => format!(
            "Tight. On {card}, the tensors of {name} fit {}, but perhaps not the overhead.",
            with(Verdict::Tight, false)
        ),
        Some(Verdict::Unknown) => format!("Unknown. {name} {uncounted}, which is not counted."),
        Some(Verdict::DoesNotFit) => {
            let change = uses.iter().find_map(|found| Some((found.runtime.title(), found.advice.first()?)));
            let change = change.map(|(runtime, advice)| {
                let ram = advice.host_bytes.map(|bytes| format!(" and {} of RAM", format_bytes(bytes)));
                format!(" With {}{}, it runs in {runtime}.", advice.flags, ram.unwrap_or_default())
            });
            format!("Does not fit. On {card}, {name} does not run as it is.{}", change.unwrap_or_default())
        }
    }
}

fn way(found: &UseCase) -> String {
    match found.purpose {
        Purpose::Qlora => "with QLoRA".into(),
        Purpose::Lora => "with LoRA".into(),
        Purpose::Full => "in full".into(),
        _ => format!("in {} ({})", found.runtime.title(), found.setup.weights_name()),
    }
}

/// vLLM needs more on a larger card.
fn need(on_each: &[UseCase]) -> String {
    let needs = on_each.iter().filter_map(|found| found.needed_bytes);
    match (needs.clone().min().map(format_bytes), needs.max().map(format_bytes)) {
        (Some(least), Some(most)) if least != most => format!("{least} to {most}"),
        (Some(need), _) => need,
        _ => on_each[0].least_bytes.map_or("unknown".into(), |bytes| format!("> {}", format_bytes(bytes))),
    }
}

fn verdict(found: &UseCase, has_room: bool) -> String {
    match (found.max_seq.filter(|_| has_room), found.verdict) {
        (Some(tokens), _) => format!("fits, up to {} tokens", format_count(tokens)),
        (_, Some(Verdict::DoesNotFit)) if !has_room => "no".into(),
        (_, verdict) => verdict.map(advice::verdict_words).unwrap_or_default(),
    }
}

fn notes(uses: &[UseCase], by_card: &[Vec<&UseCase>]) -> Vec<String> {
    let (first, mut notes) = (&uses[0], IndexSet::new());
    let is_told = UseCase::verdict_of(uses) == Some(Verdict::Unknown);
    for found in uses.iter().filter(|found| found.uncounted.is_some()) {
        let reason = found.uncounted.as_ref().filter(|_| !is_told);
        notes.extend(reason.map(|part| format!("{} {part}, which is not counted.", found.workload)));
        notes.extend(found.params.map(|params| format!("It has {} parameters.", format_count(params))));
        notes.extend(found.least_bytes.map(|_| {
            "A figure after > is the size of the weights alone, with any gradients and moments.".into()
        }));
    }
    if uses.iter().all(|found| found.uncounted.is_some() && found.least_bytes.is_none()) {
        notes.insert("For the size of its weights, give its hub id, its folder or its GGUF file.".into());
    }
    if uses.iter().any(|found| {
        found.purpose == Purpose::Vllm
            && found.fits == Some(true)
            && found.max_seq < Some(found.setup.max_seq())
    }) {
        notes.insert(
            "The model's whole context does not fit in vLLM, which therefore needs --max-model-len auto."
                .into(),
        );
    }
    if let Some(last) =
        first.setup.workload.last_position().filter(|_| first.setup.is_stretched()).map(format_count)
    {
        notes.insert(format!("Past {last} tokens, llama.cpp needs --rope-scaling yarn, and the others need a config with rope_scaling."));
    }
    if first.purpose == Purpose::LlamaCpp
        && first.setup.workload.weights.is_some()
        && uses.iter().any(|found| found.purpose == Purpose::Vllm && found.setup.method().is_some())
    {
        notes.insert(
            "The row for llama.cpp is for a GGUF file of the same model, and not for this checkpoint.".into(),
        );
    }
    for uses in by_card {
        notes.extend(uses[0].source().map(|source| {
            format!("{} is available, {source}.", format_bytes(uses[0].capacity_bytes.unwrap_or(0)))
        }));
        let least =
            uses.iter().filter(|found| found.fits == Some(true)).filter_map(|found| found.needed_bytes).min();
        notes.extend(
            least
                .zip(uses[0].capacity_bytes.filter(|_| uses[0].source().is_none()))
                .and_then(|(needed, bytes)| advice::smaller_cards(needed, bytes)),
        );
    }
    match first.verdict {
        None => notes.insert(ADD_A_CARD.into()),
        Some(_) if first.uncounted.is_none() => {
            let is_counted = uses.iter().all(|found| found.uncounted.is_none());
            let estimate = if is_counted { "a row's estimate" } else { "the estimate of a counted row" };
            notes.insert(format!("For {estimate} in full, and for advice, add the flags under it."))
        }
        Some(_) => false,
    };
    notes.into_iter().collect()
}

/// The presets that one card holds. `uses` has the ways in which each fits.
pub fn presets(card: &str, uses: &[&UseCase]) -> Sheet {
    let row = |ways: &[&UseCase]| {
        let cell = |purpose| {
            let found = ways.iter().find(|found| found.purpose == purpose);
            found.map_or(String::new(), |found| found.max_seq.map_or("yes".into(), format_count))
        };
        let training = ways.iter().rfind(|found| found.purpose.trains()).map(|found| way(found));
        let running = [Purpose::LlamaCpp, Purpose::Vllm, Purpose::Pytorch].map(cell);
        [ways[0].workload.clone()].into_iter().chain(running).chain([training.unwrap_or_default()]).collect()
    };
    if uses.is_empty() {
        return Sheet { title: format!("No preset fits on {card}."), ..Sheet::default() };
    }
    Sheet {
        title: format!("The presets that fit on {card}, largest first:"),
        header: headers(&["preset", "llama.cpp", "vLLM", "PyTorch", "trains"]),
        figures: vec![1, 2, 3],
        rows: uses.chunk_by(|one, next| one.workload == next.workload).map(row).collect(),
        notes: vec![
            "A figure is the longest context in tokens. llama.cpp has Q4_K_M, and the others have the type that the model is published in.".into(),
            "Name a model for its settings, and for the ways to run a larger one.".into(),
        ],
        ..Sheet::default()
    }
}
