//! The commands that measure one workload, and those that describe and check adapters.

use super::args::{Kernels, Measuring, Shape, Target};
use super::progress::{Progress, say};
use super::setup::{self, PROBE_TIMEOUT};
use super::{Answer, print};
use crate::adapter;
use crate::graph::Graph;
use crate::kernels::variant;
use crate::measure::{Policy, cases};
use crate::plan::{BufferLimits, Layout};
use crate::probe::Prober;
use crate::report::{self, AdapterRow, Format, Verdict, words};
use crate::results::{Capacity, Device};
use crate::status::Status;
use crate::survey::{Halt, Journal, Observer, Survey};
use crate::workload::{Axis, Block, Growth, Workload};

pub fn adapters(selector: Option<&str>, format: Format) -> Result<Answer, Halt> {
    let adapters = adapter::select(&setup::all_adapters()?, selector.or(Some("all")))?;
    let rows: Vec<_> = adapters.iter().map(AdapterRow::new).collect();
    print(&report::render(format, &rows, &rows.iter().map(AdapterRow::sheet).collect::<Vec<_>>()))?;
    Ok(Answer::Yes)
}

pub fn bench(
    shape: &Shape,
    measuring: &Measuring,
    kernels: &Kernels,
    format: Format,
) -> Result<Answer, Halt> {
    let workload = shape.workload();
    workload.validate()?;
    let (Journal { rows, .. }, result) =
        on_each_adapter("bench", &workload, measuring, kernels, |survey| survey.bench(&workload))?;
    print(&report::render(format, &rows, &rows.iter().map(report::bench).collect::<Vec<_>>()))?;
    result.map(|()| Answer::of(rows.iter().all(|row| row.finding.status == Status::Ok)))
}

pub fn ceiling(
    grow: Option<Axis>,
    shape: &Shape,
    measuring: &Measuring,
    kernels: &Kernels,
    format: Format,
) -> Result<Answer, Halt> {
    let workload = shape.workload();
    let axis = grow.unwrap_or(match workload.block {
        Block::Memory => Axis::Bytes,
        Block::Attention => Axis::Seq,
        Block::Gelu | Block::Ffn => Axis::Batch,
    });
    let growth = Growth::new(workload, axis)?;
    let mut capacities = Vec::new();
    let search = |survey: Survey| survey.ceiling(&growth, &mut capacities);
    let (_, result) = on_each_adapter("ceiling", &growth.at(1), measuring, kernels, search)?;
    print_capacities(&capacities, format)?;
    result.map(|()| Answer::of(capacities.iter().all(|capacity| capacity.ceiling > Some(0))))
}

/// Checks all input, then measures. The journal is given even if measuring was cut short.
fn on_each_adapter(
    command: &str,
    smallest: &Workload,
    measuring: &Measuring,
    kernels: &Kernels,
    mut measure: impl FnMut(Survey) -> Result<(), Halt>,
) -> Result<(Journal, Result<(), Halt>), Halt> {
    let (graph, settings) = (smallest.graph(), measuring.settings(Measuring::default_settings()?));
    let mut targets = Vec::new();
    for adapter in measuring.target.adapters()? {
        Layout::new(&graph, BufferLimits::new(&adapter, settings.shard_bytes))?;
        targets.push((measuring.policy(&kernels.kernel, &graph, &adapter)?, adapter));
    }
    let progress = Progress::new();
    let mut journal = measuring.journal(command, &progress)?;
    let result = targets.into_iter().try_for_each(|(policy, adapter)| {
        measure(Survey::new(&setup::claim(&adapter, &progress), &settings, policy, &mut journal, &progress))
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

pub fn verify(target: &Target, kernels: &Kernels, format: Format) -> Result<Answer, Halt> {
    let cases = cases::all();
    let every_op =
        Graph { nodes: cases.iter().flat_map(|case| case.graph.nodes.clone()).collect(), ..Graph::default() };
    let mut targets = Vec::new();
    for adapter in target.adapters()? {
        let variants = match Policy::named(kernels.kernel.iter().map(String::as_str), &every_op, &adapter)? {
            Policy::Named(variants) if !variants.is_empty() => variants,
            _ => variant::ALL.iter().copied().filter(|variant| variant.runs_on(&adapter)).collect(),
        };
        targets.push((adapter, variants));
    }

    let (program, progress, mut verdicts) = (setup::program()?, Progress::new(), Vec::new());
    let result = targets.iter().try_for_each(|(adapter, variants)| {
        progress.say(&format!("Verifying {}", adapter.label()));
        let silence = target.probe_timeout.unwrap_or(PROBE_TIMEOUT);
        let mut prober = Prober::new(&program, adapter, silence, |stage| progress.stage(stage));
        for &variant in variants {
            progress.say(&format!("  {variant}"));
            for (index, case) in cases.iter().enumerate().filter(|(_, case)| case.exercises(variant)) {
                progress.begin(case.name.into());
                let outcome = prober.verify(index, variant)?;
                let status = outcome.as_ref().map_or_else(|fault| fault.status, |_| Status::Ok);
                verdicts.push(Verdict {
                    device: Device::new(adapter),
                    kernel: variant.to_string(),
                    case: case.name,
                    status,
                    worst_error: outcome.as_ref().ok().copied(),
                    detail: outcome.err().map(|fault| fault.to_string()),
                });
                if matches!(status, Status::Hung | Status::DeviceLost) {
                    progress
                        .warn("the other kernels are not tried, as repeated resets can take a system down");
                    return Ok(());
                }
            }
        }
        Ok::<(), Halt>(())
    });
    drop(progress);
    print(&report::render(format, &verdicts, &report::verdicts(&verdicts)))?;
    result.map(|()| Answer::of(verdicts.iter().all(|verdict| verdict.status == Status::Ok)))
}
