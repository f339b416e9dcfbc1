//! The commands that estimate memory without measuring it: `fit` and `explain`.

use std::path::{Path, PathBuf};

use super::args::MemoryFlags;
use super::setup::with_notes;
use super::{Answer, files, print, setup, wildcards};
use crate::compute::plan::PlanLimits;
use crate::device::guard::Guard;
use crate::estimate::explain::{Explanation, Facts, Given, Known};
use crate::estimate::fit::{Fit, MemoryBudget, Overhead, Runtime, Setup, SetupFlags, UseCase};
use crate::report::{self, Format};
use crate::workload::Request;
use crate::workload::lengths::at_most_one;
use crate::{Error, results};

/// The bytes that are available, where that figure comes from, and the limits on wgpu's buffers on that card.
type Available = (u64, Option<String>, PlanLimits);

pub fn fit(
    model: &str,
    runtime: Option<Runtime>,
    table: bool,
    card: &MemoryFlags,
    settings: &SetupFlags,
    format: Format,
) -> Result<Answer, Error> {
    let model = named(model)?;
    let usual = Setup::new(runtime.unwrap_or(settings.usual_runtime(&model)), model);
    let asked = Setup { shard_bytes: card.shard_size, ..settings.applied_to(usual)? };
    let cards = match (&card.memory, &card.results[..], card.adapter.as_deref()) {
        (Some(sizes), ..) => sizes.0.iter().map(|&bytes| (bytes, None, PlanLimits::LARGEST)).collect(),
        (_, paths @ [_, ..], selector) => vec![measured(paths, selector)?],
        (_, _, Some(selector)) => vec![of_adapter(selector, &asked)?],
        _ if table => {
            return Err(Error::input(
                "--table gives the batches that fit a card",
                "add --memory 8GiB, or --adapter 0",
            ));
        }
        _ => return overview(asked, runtime.is_some() || settings.describe_a_run(), settings, format),
    };
    let is_measured = asked.runtime == Runtime::Wgpu && !card.results.is_empty();
    let overhead =
        settings.overhead.unwrap_or(if is_measured { Overhead::MEASURED } else { Overhead::of(&asked) });
    let seqs = match settings.dimensions.seqs() {
        listed @ [_, _, ..] => listed.to_vec(),
        _ if table => Fit::usual_seqs(&asked),
        _ => Vec::new(),
    };
    let fit_in = |(bytes, source, limits): Available| {
        let setup = Setup { limits, ..asked.clone() };
        Fit::new(setup, MemoryBudget { bytes, source, overhead }, &seqs)
    };
    let fits = cards.into_iter().map(fit_in).collect::<Result<Vec<_>, _>>()?;
    print(&match &fits[..] {
        [fit] => report::render_one(format, fit, &report::advice::fit(fit)),
        _ => report::render_some(format, &fits, &report::advice::cards(&fits)),
    })?;
    Ok(Answer::of(fits.iter().any(|fit| fit.fits)))
}

fn named(name: &str) -> Result<Request, Error> {
    Request::named_for_estimates(name).map(with_notes)
}

/// The answer when no memory is given.
fn overview(asked: Setup, is_one_run: bool, settings: &SetupFlags, format: Format) -> Result<Answer, Error> {
    let is_one_run = is_one_run || asked.file().is_none();
    let own = [if is_one_run { asked.workload.seq } else { UseCase::usual_seq(&asked) }];
    let mut uses = Vec::new();
    for &seq in Some(settings.dimensions.seqs()).filter(|seqs| !seqs.is_empty()).unwrap_or(&own) {
        let setup = Setup { workload: Request { seq, ..asked.workload.clone() }, ..asked.clone() };
        match is_one_run {
            true => uses.push(UseCase::as_given(&setup, settings.overhead)?),
            false => uses.extend(UseCase::usual(&setup, settings.overhead)?),
        }
    }
    print(&report::render_some(format, &uses, &report::advice::uses(&uses)))?;
    Ok(Answer::of(true))
}

fn of_adapter(selector: &str, asked: &Setup) -> Result<Available, Error> {
    let adapter = setup::select(&setup::all_adapters()?, Some(selector))?.swap_remove(0);
    if asked.runtime == Runtime::Wgpu {
        let cause = format!("{} cannot run --dtype {}", adapter.label(), asked.dtype());
        adapter.admit(asked.dtype()).map_err(|fault| Error::input(cause, fault.detail))?;
    }
    let stated = adapter.memory.stated_bytes().filter(|_| !adapter.is_software());
    let stated = stated.map(|bytes| (bytes, "as the driver says of"));
    let spared = Guard::new(&adapter).host_guard_bytes.filter(|_| adapter.uses_host_memory());
    let least =
        stated.into_iter().chain(spared.map(|bytes| (bytes, "which is what this host can spare for"))).min();
    let (bytes, source) = least.ok_or_else(|| {
        Error::input(
            format_args!("the driver of {} does not say how much memory it has", adapter.label()),
            "give --memory, or measure it with `vramceil ceiling memory --out FILE` and give --results FILE",
        )
    })?;
    Ok((bytes, Some(format!("{source} {}", adapter.label())), PlanLimits::new(&adapter, None)))
}

fn measured(paths: &[PathBuf], selector: Option<&str>) -> Result<Available, Error> {
    let mut cards = files::read(paths, None)?;
    let name = |card: &results::Card| card.row.label.clone().unwrap_or_else(|| card.row.device.label());
    let names: Vec<_> = cards.iter().map(name).collect();
    if let Some(selector) = selector {
        let is_label = |card: &results::Card| {
            card.row.label.as_ref().is_some_and(|label| label.eq_ignore_ascii_case(selector))
        };
        let by_label = cards.iter().any(is_label);
        cards.retain(|card| if by_label { is_label(card) } else { card.row.device.answers_to(selector) });
    }
    // Software adapters are considered only if the results have no GPU.
    let has_gpu = cards.iter().any(|card| !card.is_software());
    let usable = cards
        .iter()
        .filter(|card| !has_gpu || !card.is_software())
        .filter_map(|card| Some((card.usable()?, card)));
    let Some(((bytes, bound), card)) = usable.min_by_key(|((bytes, _), _)| *bytes) else {
        let which =
            selector.map(|selector| format!(" on a card like {selector:?}; it has {}", names.join(", ")));
        let cause = format!("--results has no search that found a size{}", which.unwrap_or_default());
        return Err(Error::input(cause, "measure with `vramceil ceiling memory --out FILE`"));
    };
    let more = if bound == results::Bound::AtLeast {
        "; that is only a lower bound, as no search reached its limit"
    } else {
        ""
    };
    let limits =
        PlanLimits::LARGEST.with_shards(Some(card.row.conditions.shard_bytes).filter(|&bytes| bytes > 0));
    Ok((bytes, Some(format!("as measured on {}{more}", name(card))), limits))
}

pub fn explain(
    log: &Path,
    model: Option<&str>,
    memory_bytes: Option<u64>,
    runtime: Option<Runtime>,
    settings: &SetupFlags,
    format: Format,
) -> Result<Answer, Error> {
    let (batches, seqs) = (settings.dimensions.batches(), settings.dimensions.seqs());
    at_most_one("batch", batches).and(at_most_one("seq", seqs))?;
    let (log, model) = (&wildcards::one(log)?, model.map(named).transpose()?);
    let facts = if log == "-" {
        Facts::read(std::io::stdin().lock())
    } else {
        std::fs::File::open(log).and_then(Facts::read)
    };
    let facts = facts.map_err(|error| {
        Error::input(
            format_args!("cannot read {}: {error}", log.display()),
            "give the log's file, or - to read standard input",
        )
    })?;
    let known = Known { model: model.as_ref(), batch: batches.first().copied(), seq: seqs.first().copied() };
    let given = Given { known, memory_bytes, runtime, flags: settings };
    let explanation =
        facts.as_ref().map_or(Ok(Explanation::no_failure()), |facts| Explanation::new(facts, &given))?;
    print(&report::render_one(format, &explanation, &report::explanation(&explanation)))?;
    Ok(Answer::of(facts.is_some_and(|facts| facts.is_of_memory())))
}
