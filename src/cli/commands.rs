//! The commands that measure one workload, and the one that lists adapters.

use super::args::{Kernels, Measuring};
use super::lengths::at_most_one;
use super::progress::{Progress, say};
use super::shape::{SearchFlags, ShapeFlags, named};
use super::{Answer, print, setup};
use crate::adapter;
use crate::plan::{Layout, PlanLimits};
use crate::report::{self, AdapterRow, Format, OpRow, words};
use crate::results::Capacity;
use crate::status::Status;
use crate::survey::{Halt, Journal, Survey};
use crate::workload::Workload;

pub fn adapters(selector: Option<&str>, format: Format) -> Result<Answer, Halt> {
    let present = setup::all_adapters()?;
    setup::warn_of_unreachable_gpus(&present);
    let adapters = adapter::select(&present, selector.or(Some("all")))?;
    let rows: Vec<_> = adapters.iter().map(AdapterRow::new).collect();
    print(&report::render(format, &rows, &rows.iter().map(AdapterRow::sheet).collect::<Vec<_>>()))?;
    Ok(Answer::Yes)
}

pub fn bench(
    per_op: bool,
    name: &str,
    flags: &ShapeFlags,
    measuring: &Measuring,
    kernels: &Kernels,
    format: Format,
) -> Result<Answer, Halt> {
    at_most_one("batch", flags.dimensions.batches()).and(at_most_one("seq", flags.dimensions.seqs()))?;
    let workload = flags.over(named(name)?)?;
    workload.validate()?;
    let mut ops = Vec::new();
    let (Journal { rows, .. }, result) =
        on_each_adapter("bench", &workload, measuring, kernels, 1, |survey, _| {
            let device = survey.device();
            ops.extend(
                survey
                    .bench(&workload, per_op)?
                    .into_iter()
                    .map(|time| OpRow { device: device.clone(), time }),
            );
            Ok(())
        })?;
    let by_op = ops.chunk_by(|a, b| a.device == b.device).map(report::ops);
    let sheets: Vec<_> = rows.iter().map(report::bench).chain(by_op).collect();
    // A failed bench has no per-op times, so its own row is printed, which says why it failed.
    print(&if ops.is_empty() {
        report::render(format, &rows, &sheets)
    } else {
        report::render(format, &ops, &sheets)
    })?;
    result.map(|()| Answer::of(rows.iter().all(|row| row.finding.status == Status::Ok)))
}

pub fn ceiling(
    name: &str,
    flags: &SearchFlags,
    measuring: &Measuring,
    kernels: &Kernels,
    format: Format,
) -> Result<Answer, Halt> {
    let growths = flags.searches(named(name)?)?;
    let mut capacities = Vec::new();
    let search = |survey: Survey, at: usize| survey.ceiling(&growths[at], &mut capacities);
    let (_, result) =
        on_each_adapter("ceiling", &growths[0].at(1), measuring, kernels, growths.len(), search)?;
    print_capacities(&capacities, format)?;
    // When several lengths are searched, a ceiling of 0 for the longest is a valid result. It is enough that
    // one search found a size.
    let has_ceiling = |searches: &[Capacity]| {
        searches.iter().any(|search| search.ceiling > Some(0)) && !searches.iter().any(Capacity::is_broken)
    };
    result.map(|()| Answer::of(capacities.chunk_by(|a, b| a.device == b.device).all(has_ceiling)))
}

/// Validates all input, and then calls `measure` `count` times on each adapter. It returns the journal even
/// if measuring was cut short.
fn on_each_adapter(
    command: &str,
    smallest: &Workload,
    measuring: &Measuring,
    kernels: &Kernels,
    count: usize,
    mut measure: impl FnMut(Survey, usize) -> Result<(), Halt>,
) -> Result<(Journal, Result<(), Halt>), Halt> {
    let (graph, settings) = (smallest.graph(), measuring.settings(Measuring::default_settings()?));
    let mut targets = Vec::new();
    let adapters = measuring.target.adapters()?;
    measuring.check_label(&adapters)?;
    for adapter in adapters {
        Layout::new(&graph, PlanLimits::new(&adapter, settings.shard_bytes))?;
        targets.push((measuring.policy(&kernels.kernel, &graph, &adapter)?, adapter));
    }
    let progress = Progress::new();
    let mut journal = measuring.journal(command, &progress)?;
    let result = targets.into_iter().try_for_each(|(policy, adapter)| {
        let lock = setup::lock(&adapter, &progress);
        (0..count).try_for_each(|at| {
            measure(Survey::new(&lock, &settings, policy.clone(), &mut journal, &progress), at)
        })
    });
    Ok((journal, result))
}

pub fn print_capacities(capacities: &[Capacity], format: Format) -> Result<(), Halt> {
    print(&report::render(format, capacities, &report::capacities(capacities)))?;
    for broken in capacities.iter().filter(|capacity| capacity.is_broken()) {
        say(&format!(
            "error: {} computes {} wrongly at every size, so it has no ceiling\n  \
             the driver or a kernel is broken; `vramceil verify --adapter {}` shows which kernels",
            broken.device.label(),
            words::workload(&broken.shape),
            broken.device.adapter_index
        ));
    }
    Ok(())
}
