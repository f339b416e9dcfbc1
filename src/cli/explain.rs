//! The command `explain`.

use std::io::IsTerminal;
use std::path::Path;

use super::progress::say;
use super::setup::with_notes;
use super::{Answer, print, wildcards};
use crate::Error;
use crate::estimate::explain::{Explanation, Facts, Given, Known};
use crate::estimate::fit::{Runtime, SetupFlags};
use crate::report::{self, Format};
use crate::workload::Request;
use crate::workload::lengths::at_most_one;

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
    let (log, model) = (
        &wildcards::one(log)?,
        model.map(|name| Request::named_for_estimates(name).map(with_notes)).transpose()?,
    );
    let facts = if log == "-" {
        if std::io::stdin().is_terminal() {
            let end = if cfg!(windows) { "Ctrl-Z and Enter" } else { "Ctrl-D" };
            say(&format!("Paste the log, and then press {end} on a new line."));
        }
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
