//! The commands that estimate memory without measuring it: `fit` and `explain`.

use std::path::{Path, PathBuf};

use super::args::MemoryFlags;
use super::lengths::at_most_one;
use super::shape::{SetupFlags, named};
use super::{Answer, files, print, setup};
use crate::explain::{Explanation, Facts, Given, Known};
use crate::fit::{Fit, MemoryBudget, Overhead, Runtime, Setup};
use crate::guard::Guard;
use crate::plan::PlanLimits;
use crate::report::{self, Format};
use crate::survey::Halt;
use crate::{Error, results};

/// The bytes that are available, where that figure comes from, and the limits on wgpu's buffers on that card.
type Available = (u64, Option<String>, PlanLimits);

pub fn fit(
    model: &str,
    runtime: Runtime,
    table: bool,
    card: &MemoryFlags,
    settings: &SetupFlags,
    format: Format,
) -> Result<Answer, Halt> {
    let asked = settings.over(Setup { runtime, ..Setup::new(named(model)?) })?;
    let (bytes, source, limits) = match (card.memory, &card.results[..], card.adapter.as_deref()) {
        (Some(bytes), ..) => (bytes, None, PlanLimits::LARGEST),
        (_, paths @ [_, ..], selector) => measured(paths, selector)?,
        (_, _, Some(selector)) => of_adapter(selector, &asked)?,
        _ => {
            return Err(Error::input(
                "fit needs to know how much memory there is",
                "add --memory 8GiB, --adapter 0 or --results FILE",
            )
            .into());
        }
    };
    let asked = Setup { limits: limits.with_shards(card.shard_size), ..asked };
    let is_measured = runtime == Runtime::Wgpu && !card.results.is_empty();
    let overhead =
        settings.overhead.unwrap_or(if is_measured { Overhead::MEASURED } else { Overhead::of(runtime) });
    let seqs = match settings.dimensions.seqs() {
        listed @ [_, _, ..] => listed.to_vec(),
        _ if table => Fit::usual_seqs(&asked),
        _ => Vec::new(),
    };
    let fit = Fit::new(asked, MemoryBudget { bytes, source, overhead }, &seqs)?;
    print(&report::render_one(format, &fit, &report::advice::fit(&fit)))?;
    Ok(Answer::of(fit.fits))
}

fn of_adapter(selector: &str, asked: &Setup) -> Result<Available, Halt> {
    let adapter = setup::select(&setup::all_adapters()?, Some(selector))?.swap_remove(0);
    if asked.runtime == Runtime::Wgpu {
        let cause = format!("{} cannot run --dtype {}", adapter.label(), asked.workload.dtype);
        adapter.admit(asked.workload.dtype).map_err(|fault| Error::input(cause, fault.detail))?;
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
    let mut cards = files::read(paths)?;
    let names: Vec<_> = cards.iter().map(|card| card.row.device.label()).collect();
    cards.retain(|card| selector.is_none_or(|selector| card.row.device.answers_to(selector)));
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
    Ok((bytes, Some(format!("as measured on {}{more}", card.row.device.label())), limits))
}

pub fn explain(
    log: &Path,
    model: Option<&str>,
    memory_bytes: Option<u64>,
    settings: &SetupFlags,
    format: Format,
) -> Result<Answer, Halt> {
    let (batches, seqs) = (settings.dimensions.batches(), settings.dimensions.seqs());
    at_most_one("batch", batches).and(at_most_one("seq", seqs))?;
    let model = model.map(named).transpose()?;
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
    let given =
        Given { known, memory_bytes, overhead: settings.overhead, flags: &|base| settings.over(base) };
    let explanation =
        facts.as_ref().map_or(Ok(Explanation::no_failure()), |facts| Explanation::new(facts, &given))?;
    print(&report::render_one(format, &explanation, &report::advice::explanation(&explanation)))?;
    Ok(Answer::of(facts.is_some()))
}
