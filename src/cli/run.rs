//! `run`: a suite on every GPU.

use std::path::Path;

use super::args::Measuring;
use super::commands::{is_wrong, print_capacities};
use super::progress::{Progress, say, say_command};
use super::{Answer, files, print, setup};
use crate::Error;
use crate::base::units::{GIB, format_bytes};
use crate::compute::adapter::{Adapter, AdapterKind};
use crate::device::tune::Policy;
use crate::probe::Listener;
use crate::report::{self, Format, ListedTest};
use crate::results::{self, Card, Cell, DeviceInfo, ResultFile, Row};
use crate::survey::suite::{self, Selection, Test};
use crate::survey::{Journal, Settings, Survey, resume};

/// The cap on a software adapter, whose only other limit is the host's memory.
const SOFTWARE_CAP_BYTES: u64 = GIB;

pub fn list(suite: &Selection, format: Format) -> Result<Answer, Error> {
    let (tests, warnings) = suite.tests()?;
    warnings.iter().for_each(|warning| say(&format!("warning: {warning}")));
    let listed = |(test, (shape, speed_at))| ListedTest { test, shape, speed_at };
    let tests: Vec<_> =
        suite::names(&tests).into_iter().zip(tests.iter().map(Test::split)).map(listed).collect();
    print(&report::render(format, &tests, &[report::listed(&tests, suite::only_name)]))?;
    Ok(Answer::Yes)
}

pub fn run(
    suite: &Selection,
    earlier: Option<&Path>,
    measuring: &Measuring,
    format: Format,
) -> Result<Answer, Error> {
    let progress = Progress::new();
    let earlier = earlier.map(super::wildcards::one).transpose()?;
    let earlier = earlier.as_deref();
    let resumed = earlier.map(|path| rows_to_resume(path, measuring)).transpose()?.unwrap_or_default();
    let suite = suite.resuming(&resumed)?;
    let (tests, warnings) = suite.tests()?;
    warnings.iter().for_each(|warning| progress.warn(warning));

    let is_begun = |test: &Test| resumed.iter().any(|row| row.shape.split().0 == test.shape());
    if !resumed.is_empty() && suite.is_a_whole_file() && !tests.iter().any(is_begun) {
        let fix = "give --suite the file that the run was started with, or start a new run with --out";
        return Err(Error::input("that run has none of this suite's tests", fix));
    }

    let (present, selector) = (setup::all_adapters()?, measuring.target.adapter.as_deref());
    let selected = setup::select(&present, selector)?;
    // If the resumed run used adapters outside the default selection, the default ones are not added to it.
    // A run with a label takes on no card of another model.
    let mut adapters = resume::adapters_of(&resumed, &present)?;
    let is_labelled = resumed.iter().any(|row| row.label.is_some());
    if selector.is_some() || adapters.iter().all(|begun| selected.contains(begun)) {
        let may_join = |adapter: &Adapter| !is_labelled || adapter.name == adapters[0].name;
        let rest = selected.into_iter().filter(|adapter| !adapters.contains(adapter) && may_join(adapter));
        adapters.extend(rest.collect::<Vec<_>>());
    }
    measuring.check_label(&adapters)?;
    if selector.is_none() && present[0].is_software() {
        progress.say("No GPU was found, so a software adapter is measured. Its figures are the CPU's.");
    }

    let mut journal = match earlier {
        Some(path) => reopen(path, &resumed, measuring, &progress)?,
        None => measuring.journal("run", &progress)?,
    };
    (journal.command, journal.suite, journal.only) = (suite.command(), Some(suite.kind()), suite.only());
    let path = match &journal.file {
        Some(file) => file.path.clone(),
        None => {
            journal.file.insert(ResultFile::create_in(Path::new("results"), &journal.run_id)?).path.clone()
        }
    };

    let result = adapters.iter().try_for_each(|adapter| {
        let (settings, policy) = conditions(adapter, suite.rounds(), measuring, &resumed, &progress)?;
        let lock = &setup::lock(adapter, &progress);
        Survey { lock, settings: &settings, policy, journal: &mut journal, observer: &progress }
            .measure(&tests)
    });
    drop(progress);
    // Rows are all that `--resume` has to go by, so without any it could not finish this run.
    if journal.rows.is_empty() {
        say("Nothing was measured. To try again, repeat the command.");
        return result.map(|()| Answer::No);
    }
    let cards = print_capacities(&journal.rows, &tests, format)?;
    setup::finish_file(&journal)?;
    match result {
        Ok(()) => say(&format!("Every probe and round is in {}", path.display())),
        Err(_) => say_command(&format!("To finish this run: {}", suite.resume_command(&path))),
    }
    // A failure here is only a warning, because the rows are saved and the report can be made from them
    // later.
    if let Err(error) = files::write_page_beside(&path, &Card::pool(journal.rows.iter().collect())) {
        say(&format!("warning: {error}"));
    }
    let cells = || cards.iter().flat_map(|card| card.cells.values());
    result.map(|()| Answer::of(cells().any(Cell::has_run) && !cells().any(is_wrong)))
}

/// Returns the rows of the last run in a file, which is not changed.
fn rows_to_resume(path: &Path, measuring: &Measuring) -> Result<Vec<Row>, Error> {
    if !path.is_file() {
        let fix = "give --resume the CSV file that the interrupted run wrote";
        return Err(Error::input(format_args!("there is no file {}", path.display()), fix));
    }
    // If the file cannot be read, opening it for more rows says why.
    let all = results::read_rows(path).unwrap_or_default();
    let (has_rows, rows) = (!all.is_empty(), resume::last_run(all));
    if has_rows && rows.is_empty() {
        return Err(Error::input(
            format_args!(
                "{} has no run of the suite to resume, only rows of `ceiling`, of `bench` or of an earlier version",
                path.display()
            ),
            "repeat that command, or add a new run of the suite to the file with --out",
        ));
    }
    if measuring.label.is_some() && rows.first().is_some_and(|row| row.label != measuring.label) {
        let fix = "leave out --label here, and give it to `table` or `report`";
        return Err(Error::input("a run keeps the label that it began with", fix));
    }
    let planned = rows.iter().filter_map(|row| row.conditions.planned_rounds).max();
    if let Some((asked, planned)) = measuring.rounds.zip(planned).filter(|(asked, planned)| asked < planned) {
        let cause = format!("that run has {planned} rounds, so {asked} would leave it unfinished");
        return Err(Error::input(cause, "leave out --rounds, or give more"));
    }
    Ok(rows)
}

fn reopen(path: &Path, rows: &[Row], measuring: &Measuring, progress: &Progress) -> Result<Journal, Error> {
    let fresh = Journal { file: Some(setup::open_results(path, progress)?), ..Journal::new("run") };
    let Some(first) = rows.first() else {
        progress.warn(&format!(
            "{} has no rows, so a new run starts, with only the flags given now",
            path.display()
        ));
        return Ok(Journal { label: measuring.label.clone(), ..fresh });
    };
    Ok(Journal { run_id: first.stamp.run_id.clone(), label: first.label.clone(), rows: rows.into(), ..fresh })
}

/// Returns the settings and the tuning policy for `adapter`. The flags take precedence over the settings of a
/// resumed run, and those over the defaults.
fn conditions(
    adapter: &Adapter,
    rounds: u32,
    measuring: &Measuring,
    resumed: &[Row],
    progress: &Progress,
) -> Result<(Settings, Policy), Error> {
    let (device, mut base) =
        (DeviceInfo::new(adapter), Settings { rounds, ..Settings::new(setup::program()?) });
    // If the resumed run had not reached this adapter, its limits come from another of the same kind, GPU or
    // software.
    let is_alike = |row: &&Row| (row.device.adapter_kind == AdapterKind::Software) == adapter.is_software();
    let own = resumed.iter().rfind(|row| row.device == device);
    let earlier = own.or(resumed.iter().find(is_alike));
    if let Some(row) = earlier {
        base = Settings {
            shard_bytes: own.map(|row| row.conditions.shard_bytes),
            ..resume::settings_of(row, &base)
        };
    }
    let mut settings = measuring.settings(base);
    if adapter.is_software() && settings.max_memory_bytes.is_none() {
        settings.max_memory_bytes = Some(SOFTWARE_CAP_BYTES);
        let cap = format_bytes(SOFTWARE_CAP_BYTES);
        progress
            .say(&format!("A software adapter's memory is the host's, so it gets {cap}; see --max-memory."));
    }
    let untuned = measuring.no_tune || earlier.is_some_and(|row| !row.conditions.tuned);
    Ok((settings, if untuned { Policy::Untuned } else { Policy::Tune }))
}
