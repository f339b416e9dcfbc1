//! The commands that read result files: `table`, `compare` and `report`.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::args::Gate;
use super::labels::Labels;
use super::progress::say;
use super::{Answer, print, wildcards};
use crate::Error;
use crate::base::text::shell_word;
use crate::base::units::MIB;
use crate::report::{self, Format, Writer};
use crate::results::{CapacityRow, Card, Comparison, is_named_like_results, pairs, safe_on_all};

/// Reads result files and prints their warnings. It returns at least one card, or else an error.
pub fn read(paths: &[PathBuf], names: Option<&Labels>) -> Result<Vec<Card>, Error> {
    let paths = &wildcards::expanded(paths)?;
    let labels = names.map(|names| names.labels(paths)).transpose()?.unwrap_or_default();
    let (mut cards, warnings) = Card::read(paths, labels)?;
    warnings.iter().for_each(|warning| say(&format!("warning: {warning}")));
    if cards.is_empty() {
        let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
        return Err(Error::input(
            format_args!("there are no rows in {}", names.join(", ")),
            "`vramceil run` makes some",
        ));
    }
    names.map(|names| names.choose_baseline(&mut cards)).transpose()?;
    Ok(cards)
}

pub fn table(paths: &[PathBuf], safe: bool, names: &Labels, format: Format) -> Result<Answer, Error> {
    let cards = read(paths, Some(names))?;
    let rows = || {
        let least = cards.chunk_by(|a, b| a.is_software() == b.is_software()).flat_map(safe_on_all);
        if safe {
            least.map(|(card, cell)| CapacityRow::new(card, cell)).collect()
        } else {
            CapacityRow::all(&cards)
        }
    };
    let title = names.title.as_deref();
    print(&match format {
        Format::Table => report::matrix::terminal(&cards, title, safe),
        Format::Markdown => report::matrix::markdown(&cards, title, safe),
        Format::Csv | Format::Json => report::render(format, &rows(), &[]),
    })?;
    Ok(Answer::Yes)
}

pub fn compare(base: &Path, new: &Path, gate: &Gate, format: Format) -> Result<Answer, Error> {
    let (base, new) = (read(&[base.into()], None)?, read(&[new.into()], None)?);
    let (mut comparisons, mut sheets) = (Vec::new(), Vec::new());
    for pair in pairs(&base, &new)? {
        let differences = pair.differences();
        if !differences.is_empty() {
            say(&format!("warning: the two sides also differ in\n  {}", differences.join("\n  ")));
        }
        let found = pair.compare(gate.threshold);
        sheets.push(report::comparison(&pair, &found, gate.threshold));
        comparisons.extend(found);
    }
    print(&report::render(format, &comparisons, &sheets))?;
    // `compare` serves as a gate, so it must not pass when it has compared nothing.
    if comparisons.iter().all(Comparison::is_one_sided) {
        let fix = "measure both sides with the same command and shape";
        return Err(Error::input("the two sides have no workload in common", fix));
    }
    let fails = |row: &Comparison| {
        row.has_regressed()
            || (gate.fail_on_missing && (row.is_missing() || row.is_unfinished))
            || (gate.fail_on_unclear && row.is_unclear())
    };
    Ok(Answer::of(!comparisons.iter().any(fails)))
}

pub fn report(paths: &[PathBuf], out: &Path, svg: Option<&Path>, names: &Labels) -> Result<Answer, Error> {
    let is_input = |path: &PathBuf| {
        out.canonicalize().is_ok_and(|out| path.canonicalize().is_ok_and(|path| path == out))
    };
    if is_named_like_results(out) || paths.iter().any(is_input) {
        let cause = format!("--out {} would put a page in the place of results", out.display());
        return Err(Error::input(cause, "give --out a name that ends in .html"));
    }
    let cards = read(paths, Some(names))?;
    let charts = svg.map(|folder| (folder, report::chart_files(&cards)));
    let chart_paths =
        charts.iter().flat_map(|(folder, charts)| charts.iter().map(|(name, _)| folder.join(name)));
    if let Some(taken) =
        [out.into()].into_iter().chain(chart_paths).find(|path| !may_replace(path, Writer::Report))
    {
        let cause = format!("{} exists, and vramceil did not make it", taken.display());
        return Err(Error::input(cause, "nothing was written; move that file, or name another place"));
    }
    write_page(&cards, names.title.as_deref(), Writer::Report, out)?;
    if let Some((folder, charts)) = charts {
        std::fs::create_dir_all(folder).map_err(|error| unwritable(folder, error))?;
        for (name, chart) in &charts {
            std::fs::write(folder.join(name), chart).map_err(|error| unwritable(folder, error))?;
        }
        say(&format!(
            "{} has its {}",
            shell_word(folder),
            report::words::counted(charts.len() as u64, "chart")
        ));
    }
    Ok(Answer::Yes)
}

/// Writes a run's HTML report beside its CSV file. If a file that `run` did not write has the usual name,
/// the report gets another one.
pub fn write_page_beside(rows: &Path, cards: &[Card]) -> Result<(), Error> {
    let names =
        ["html".into(), "report.html".into()].into_iter().chain((2..).map(|n| format!("report-{n}.html")));
    let mut paths = names.map(|end: String| rows.with_extension(end)).take(100);
    let path = paths.find(|path| path != rows && may_replace(path, Writer::Run)).ok_or_else(|| {
        Error::environment("every name for the report is taken", "make it with `vramceil report`")
    })?;
    write_page(cards, None, Writer::Run, &path)
}

/// Whether writing to `path` loses nothing: there is no file, or it is empty, or it is one of our reports. Only
/// `report` is told where to write, so only it may replace what `report` wrote.
fn may_replace(path: &Path, writer: Writer) -> bool {
    if !path.is_file() {
        return true;
    }
    let mut start = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MIB).read_to_end(&mut start));
    read.is_ok_and(|length| {
        length == 0
            || report::writer_of(&String::from_utf8_lossy(&start))
                .is_some_and(|old| old == writer || writer == Writer::Report)
    })
}

fn write_page(cards: &[Card], title: Option<&str>, writer: Writer, path: &Path) -> Result<(), Error> {
    std::fs::write(path, report::page(cards, title, writer)).map_err(|error| unwritable(path, error))?;
    say(&format!("The report is {}", shell_word(path)));
    Ok(())
}

fn unwritable(path: &Path, error: std::io::Error) -> Error {
    Error::environment(
        format_args!("cannot write {}: {error}", path.display()),
        "name a place that you may write to",
    )
}
