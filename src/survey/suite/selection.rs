//! Which tests `run` makes: a built-in suite or the user's own, whole or in part.

use std::path::{Path, PathBuf};

use clap::Args;
use indexmap::IndexSet;

use super::{Test, file, names};
use crate::Error;
use crate::base::text::{abridged, shell_word};
use crate::results::{Conditions, DEFAULT_ROUNDS, Row, Shape, SuiteKind};

const QUICK_ROUNDS: u32 = 3;

const QUICK: &str = include_str!("../../../suites/quick.toml");
const STANDARD: &str = include_str!("../../../suites/standard.toml");
const FULL: &str = include_str!("../../../suites/full.toml");

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Tests")]
pub struct Selection {
    /// Run only memory, GELU, FFN, attention and the longest contexts of a small model and an 8B one
    #[arg(long, conflicts_with_all = ["full", "suite"])]
    pub(super) quick: bool,
    /// Add layers, inference and larger models to the suite
    #[arg(long, conflicts_with = "suite")]
    pub(super) full: bool,
    /// Run the tests in this TOML file: each is a [[search]] or a [[bench]] table, with a `workload` and the shape
    /// flags as keys
    #[arg(long, value_name = "FILE")]
    pub(super) suite: Option<PathBuf>,
    /// Run only the tests of these names, as --list prints them; a model or `attention` gives all of its own
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(super) only: Vec<String>,
}

impl Selection {
    /// Returns the tests, searches first, and warnings for the user.
    pub fn tests(&self) -> Result<(Vec<Test>, Vec<String>), Error> {
        let built_in = |text| {
            file::parse(text, Path::new(""), &mut IndexSet::new()).expect("the built-in suites are valid")
        };
        let (mut all, warnings) = match &self.suite {
            Some(path) => file::read(path)?,
            None if self.quick => (built_in(QUICK), Vec::new()),
            None if self.full => ([built_in(STANDARD), built_in(FULL)].concat(), Vec::new()),
            None => (built_in(STANDARD), Vec::new()),
        };
        all.sort_by_key(|test| test.growth.is_none());
        if self.only.is_empty() {
            return Ok((all, warnings));
        }
        let named: Vec<_> = names(&all).into_iter().zip(all.iter().map(Test::shape)).collect();
        let mut chosen = IndexSet::new();
        // A suite's own name may have commas in it.
        if let Ok(whole) = self.called(&self.only.join(","), &named)
            && self.only.iter().any(|part| self.called(part, &named).is_err())
        {
            chosen.extend(whole);
        } else {
            for name in &self.only {
                chosen.extend(self.called(name, &named)?);
            }
        }
        chosen.sort();
        Ok((chosen.into_iter().map(|at| all[at].clone()).collect(), warnings))
    }

    pub fn is_a_whole_file(&self) -> bool {
        self.suite.is_some() && self.only.is_empty()
    }

    /// How many rounds each speed gets, unless a flag or a resumed run says otherwise.
    pub fn rounds(&self) -> u32 {
        if self.quick { QUICK_ROUNDS } else { DEFAULT_ROUNDS }
    }

    /// Returns the indices of the tests that are called `wanted`, with or without their lengths. If there is none, it
    /// returns those of the block or the model of that name.
    fn called(&self, wanted: &str, tests: &[(String, Shape)]) -> Result<Vec<usize>, Error> {
        let namings: [fn(&str, &Shape) -> Vec<String>; 4] = [
            |name, shape| [name.into()].into_iter().chain(shape.axis.map(|_| shape.title())).collect(),
            |_, shape| vec![format!("{} by {}", shape.title(), shape.axis_flag())],
            |_, shape| vec![shape.workload.clone()],
            |name, shape| {
                vec![
                    name.split(' ').filter(|word| !word.contains('=')).collect::<Vec<_>>().join(" "),
                    shape.title(),
                ]
            },
        ];
        let mut matches = namings.into_iter().map(|naming| {
            let is_called = |&at: &usize| {
                naming(&tests[at].0, &tests[at].1).iter().any(|name| spelled(name) == spelled(wanted))
            };
            (0..tests.len()).filter(is_called).collect::<Vec<_>>()
        });
        matches.find(|found| !found.is_empty()).ok_or_else(|| {
            let names: Vec<_> = tests.iter().map(|(name, _)| only_name(name)).collect();
            let more = match (self.quick, self.full || self.suite.is_some()) {
                (true, _) => "; without --quick there are more",
                (_, false) => "; --full has more",
                _ => "",
            };
            Error::input(
                format_args!("--only {:?} names no test of this suite", abridged(wanted)),
                format_args!("choose from {}{more}", names.join(", ")),
            )
        })
    }

    pub fn kind(&self) -> SuiteKind {
        let kinds = [
            (self.suite.is_some(), SuiteKind::File),
            (self.quick, SuiteKind::Quick),
            (self.full, SuiteKind::Full),
        ];
        kinds.into_iter().find_map(|(is_set, kind)| is_set.then_some(kind)).unwrap_or(SuiteKind::Standard)
    }

    /// The names that `--only` gave, as one list.
    pub fn only(&self) -> Option<String> {
        Some(Vec::from_iter(self.only.iter().map(|name| spelled(name))).join(","))
            .filter(|list| !list.is_empty())
    }

    /// The command as rows record it. It leaves out the suite's path, which could name a user.
    pub fn command(&self) -> String {
        let flag = match self.kind() {
            SuiteKind::File => " --suite",
            SuiteKind::Quick => " --quick",
            SuiteKind::Standard => "",
            SuiteKind::Full => " --full",
        };
        format!("run{flag}{}", self.only().map(|list| format!(" --only {list}")).unwrap_or_default())
    }

    /// Returns the suite to go on with after `rows`. That is the widest one that they record, unless the
    /// flags choose another.
    pub fn resuming(&self, rows: &[Row]) -> Result<Self, Error> {
        if self.quick || self.full {
            return Ok(self.clone());
        }
        let widest = rows.iter().map(|row| &row.conditions).max_by_key(|run| (run.only.is_none(), run.suite));
        let Some(Conditions { suite, only, .. }) = widest else { return Ok(self.clone()) };
        if *suite == Some(SuiteKind::File) && self.suite.is_none() {
            let fix = "add --suite FILE, with the file that the run was started with";
            return Err(Error::input("that run was of a suite from a file, which rows do not name", fix));
        }
        let recorded = || only.iter().flat_map(|names| names.split(',')).map(String::from).collect();
        let is_built_in = self.suite.is_none();
        Ok(Self {
            quick: is_built_in && *suite == Some(SuiteKind::Quick),
            full: is_built_in && *suite == Some(SuiteKind::Full),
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

/// A test's name as one word, which `--only` takes.
pub fn only_name(name: &str) -> String {
    name.replace(['(', ')', ','], "").replace(' ', "-")
}

/// Makes the spellings of a name equal, whatever their letter case and whatever parts their words.
fn spelled(name: &str) -> String {
    let words = name.split([' ', '-', '_', '(', ')', ',', '=']).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase()
}
