//! The commands that measure one workload, and the one that lists adapters.

use super::args::{BenchExtras, Kernels, Measuring};
use super::progress::{Progress, say};
use super::setup::named;
use super::{Answer, print, setup};
use crate::Error;
use crate::base::status::Status;
use crate::compute::adapter;
use crate::compute::plan::{Layout, PlanLimits};
use crate::report::{self, AdapterRow, Format, OpRow};
use crate::results::{CapacityRow, Card, Caveat, Ceiling, Cell, DeviceInfo, Row};
use crate::survey::suite::{SearchFlags, ShapeFlags, Test};
use crate::survey::{Journal, Settings, Survey};
use crate::workload::Request;
use crate::workload::lengths::at_most_one;

pub fn adapters(selector: Option<&str>, format: Format) -> Result<Answer, Error> {
    let present = setup::all_adapters()?;
    setup::warn_of_unreachable_gpus(&present);
    let adapters = adapter::select(&present, selector.or(Some("all")))?;
    let rows: Vec<_> = adapters.iter().map(AdapterRow::new).collect();
    print(&report::render(format, &rows, &rows.iter().map(AdapterRow::sheet).collect::<Vec<_>>()))?;
    Ok(Answer::Yes)
}

pub fn bench(
    extras: &BenchExtras,
    name: &str,
    flags: &ShapeFlags,
    measuring: &Measuring,
    kernels: &Kernels,
    format: Format,
) -> Result<Answer, Error> {
    at_most_one("batch", flags.dimensions.batches()).and(at_most_one("seq", flags.dimensions.seqs()))?;
    let test = flags.benches(named(name)?)?.remove(0);
    warn_of_unheeded(flags, &test);
    let (mut ops, settings) =
        (Vec::new(), Settings { step_limit: None, ..measuring.settings(Settings::new(setup::program()?)) });
    let (journal, result) =
        on_each_adapter("bench", &test.workload, measuring, &settings, kernels, |survey| {
            let device = DeviceInfo::new(&survey.lock.adapter);
            ops.extend(
                survey
                    .bench(&test, extras.per_op, extras.sustain)?
                    .into_iter()
                    .map(|time| OpRow { device: device.clone(), time }),
            );
            Ok(())
        })?;
    let rows = &journal.rows;
    let by_op = ops.chunk_by(|a, b| a.device == b.device).map(report::ops);
    let sheets: Vec<_> = rows
        .iter()
        .flat_map(|row| [Some(report::bench(row)), report::sustained(row)])
        .flatten()
        .chain(by_op)
        .collect();
    // A failed bench has no per-op times, so its own row is printed, which says why it failed.
    print(&if ops.is_empty() {
        report::render(format, rows, &sheets)
    } else {
        report::render(format, &ops, &sheets)
    })?;
    setup::finish_file(&journal)?;
    result.map(|()| Answer::of(rows.iter().all(|row| row.finding.status == Status::Ok)))
}

pub fn ceiling(
    name: &str,
    flags: &SearchFlags,
    measuring: &Measuring,
    kernels: &Kernels,
    format: Format,
) -> Result<Answer, Error> {
    let tests = flags.searches(named(name)?)?;
    warn_of_unheeded(&flags.shape, &tests[0]);
    let smallest = tests[0].growth.as_ref().map_or(tests[0].workload.clone(), |growth| growth.at(1));
    let settings = measuring.settings(Settings::new(setup::program()?));
    let (journal, result) = on_each_adapter("ceiling", &smallest, measuring, &settings, kernels, |survey| {
        survey.measure(&tests)
    })?;
    let cards = print_capacities(&journal.rows, &tests, format)?;
    setup::finish_file(&journal)?;
    // When several lengths are searched, a ceiling of 0 for the longest is a valid result. It is enough that
    // one search found a size.
    let has_ceiling =
        |card: &Card| card.cells.values().any(Cell::has_run) && !card.cells.values().any(is_wrong);
    result.map(|()| Answer::of(cards.iter().all(has_ceiling)))
}

fn warn_of_unheeded(flags: &ShapeFlags, test: &Test) {
    flags.unheeded(test).iter().for_each(|(flag, reason)| say(&format!("warning: --{flag} {reason}")));
}

/// Validates all input, and then calls `measure` on each adapter. It returns the journal even if measuring was cut
/// short.
fn on_each_adapter(
    command: &str,
    smallest: &Request,
    measuring: &Measuring,
    settings: &Settings,
    kernels: &Kernels,
    mut measure: impl FnMut(&mut Survey) -> Result<(), Error>,
) -> Result<(Journal, Result<(), Error>), Error> {
    let (graph, mut targets) = (smallest.graph(), Vec::new());
    let adapters = measuring.target.adapters()?;
    measuring.check_label(&adapters)?;
    for adapter in adapters {
        Layout::new(&graph, PlanLimits::new(&adapter, settings.shard_bytes))?;
        targets.push((measuring.policy(&kernels.kernel, &graph, &adapter)?, adapter));
    }
    let progress = Progress::new();
    let mut journal = measuring.journal(command, &progress)?;
    let result = targets.into_iter().try_for_each(|(policy, adapter)| {
        let lock = &setup::lock(&adapter, &progress);
        measure(&mut Survey { lock, settings, policy, journal: &mut journal, observer: &progress })
    });
    Ok((journal, result))
}

pub fn is_wrong(cell: &Cell) -> bool {
    cell.caveats.contains(&Caveat::Wrong)
}

/// Prints what one run's `rows` show of `tests`, and returns that.
pub fn print_capacities(rows: &[Row], tests: &[Test], format: Format) -> Result<Vec<Card>, Error> {
    let cards = Card::of_run(rows, &tests.iter().map(Test::shape).collect::<Vec<_>>());
    let sheets: Vec<_> = cards.iter().map(report::capacity_sheet).collect();
    print(&report::render(format, &CapacityRow::all(&cards), &sheets))?;
    for card in &cards {
        for cell in card.cells.values().filter(|cell| is_wrong(cell)) {
            say(&format!(
                "error: {} computes {} wrongly, so it has no {}\n  \
                 the driver or a kernel is broken; `vramceil verify --adapter {}` shows which kernels",
                card.row.device.label(),
                cell.test,
                if cell.ceiling == Some(Ceiling::Wrong) { "ceiling" } else { "speed" },
                card.row.device.adapter_index
            ));
        }
    }
    Ok(cards)
}
