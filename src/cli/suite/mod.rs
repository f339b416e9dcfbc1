//! Which searches `run` makes: a built-in suite or the user's own, whole or in part.

mod file;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use clap::Args;
use indexmap::IndexSet;

use crate::Error;
use crate::report::words;
use crate::results::{Row, Shape};
use crate::status::word;
use crate::survey::resume::COMMAND;
use crate::text::{abridged, shell_word};
use crate::workload::Growth;

const QUICK: &str = include_str!("../../../suites/quick.toml");
const STANDARD: &str = include_str!("../../../suites/standard.toml");
const FULL: &str = include_str!("../../../suites/full.toml");

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Searches")]
pub struct Suite {
    /// Run only memory, GELU, FFN, attention and the longest context of an 8B model
    #[arg(long, conflicts_with_all = ["full", "suite"])]
    quick: bool,
    /// Add layers, inference and larger models to the suite
    #[arg(long, conflicts_with = "suite")]
    full: bool,
    /// Run the searches in this TOML file: each is a [[search]] table with a `workload` and the shape flags of
    /// `ceiling` as keys
    #[arg(long, value_name = "FILE")]
    suite: Option<PathBuf>,
    /// Run only the searches of these names, as --list prints them; a model or `attention` gives all of its own
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
}

impl Suite {
    pub fn searches(&self) -> Result<Vec<Growth>, Error> {
        let built_in = |text| file::parse(text, Path::new("")).expect("the built-in suites are valid");
        let all = match &self.suite {
            Some(path) => file::read(path)?,
            None if self.quick => built_in(QUICK),
            None if self.full => [built_in(STANDARD), built_in(FULL)].concat(),
            None => built_in(STANDARD),
        };
        if self.only.is_empty() {
            return Ok(all);
        }
        let shapes: Vec<_> = all.iter().map(Shape::of_search).collect();
        let mut chosen = IndexSet::new();
        for name in &self.only {
            chosen.extend(self.called(name, &shapes)?);
        }
        chosen.sort();
        Ok(chosen.into_iter().map(|at| all[at].clone()).collect())
    }

    /// Returns the indices of the searches that tables call `name`. If there is none, it returns those of the
    /// block or the model of that name.
    fn called(&self, name: &str, shapes: &[Shape]) -> Result<Vec<usize>, Error> {
        let by_axis = |shape: &Shape| format!("{} by {}", words::workload(shape), word(&shape.axis));
        let namings: [fn(&Shape) -> String; 3] = [words::workload, by_axis, |shape| shape.workload.clone()];
        let mut matches = namings.into_iter().map(|naming| {
            (0..shapes.len()).filter(|&at| spelled(&naming(&shapes[at])) == spelled(name)).collect::<Vec<_>>()
        });
        matches.find(|found| !found.is_empty()).ok_or_else(|| {
            let names: IndexSet<_> = shapes.iter().map(search_name).collect();
            let more = match (self.quick, self.full || self.suite.is_some()) {
                (true, _) => "; without --quick there are more",
                (_, false) => "; --full has more",
                _ => "",
            };
            Error::input(
                format_args!("--only {:?} names no search of this suite", abridged(name)),
                format_args!("choose from {}{more}", Vec::from_iter(names).join(", ")),
            )
        })
    }

    /// The command as rows record it. It leaves out the suite's path, which could name a user.
    pub fn command(&self) -> String {
        let flags = [(self.quick, " --quick"), (self.full, " --full"), (self.suite.is_some(), " --suite")];
        let flags: String = flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| *flag).collect();
        let names: Vec<_> = self.only.iter().map(|name| spelled(name)).collect();
        let only = if names.is_empty() { String::new() } else { format!(" --only {}", names.join(",")) };
        format!("{COMMAND}{flags}{only}")
    }

    /// Returns the suite to go on with after `rows`. That is the widest one that they record, unless the
    /// flags choose another.
    pub fn resuming(&self, rows: &[Row]) -> Result<Self, Error> {
        if self.quick || self.full {
            return Ok(self.clone());
        }
        let commands = rows.iter().map(|row| row.stamp.command.split(" --only ").collect::<Vec<_>>());
        let widest = commands
            .max_by_key(|parts| (parts.len() == 1, parts[0].ends_with("--full"), parts[0] == COMMAND));
        let Some(parts) = widest else { return Ok(self.clone()) };
        if parts[0].ends_with("--suite") && self.suite.is_none() {
            let fix = "add --suite FILE, with the file that the run was started with";
            return Err(Error::input("that run was of a suite from a file, which rows do not name", fix));
        }
        let recorded = || parts[1..].iter().flat_map(|names| names.split(',')).map(String::from).collect();
        let is_built_in = self.suite.is_none();
        Ok(Self {
            quick: is_built_in && parts[0].ends_with("--quick"),
            full: is_built_in && parts[0].ends_with("--full"),
            suite: self.suite.clone(),
            only: if self.only.is_empty() { recorded() } else { self.only.clone() },
        })
    }

    /// The command that finishes a run of this suite whose rows are in `results`.
    pub fn resume_command(&self, results: &Path) -> String {
        let suite = self.suite.as_ref().map(|path| format!(" --suite {}", shell_word(path)));
        format!("vramceil run --resume {}{}", shell_word(results), suite.unwrap_or_default())
    }
}

/// The name that `--only` takes for a search.
pub fn search_name(shape: &Shape) -> String {
    words::workload(shape).replace(' ', "-").replace(['(', ')', ','], "")
}

/// Makes the spellings of a name equal, whatever their letter case and whatever parts their words.
fn spelled(name: &str) -> String {
    let words = name.split([' ', '-', '_', '(', ')', ',']).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase()
}
