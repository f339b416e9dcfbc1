//! Reads a suite from TOML. A search's keys are the flags of `ceiling`, and are parsed by the same code.

use std::io::Read;
use std::ops::Range;
use std::path::Path;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser};
use indexmap::IndexMap;
use serde::Deserialize;
use toml::{Spanned, Value};

use crate::Error;
use crate::cli::shape::{SearchFlags, named};
use crate::model::is_built_in;
use crate::results::Shape;
use crate::text::{abridged, decoded};
use crate::units::{MIB, format_bytes};
use crate::workload::Growth;

const MAX_FILE_BYTES: u64 = MIB;
const EXAMPLE: &str = "a suite is a list of searches, each written like this:\n    \
                       [[search]]\n    workload = \"bert-base\"\n    pass = \"train\"\n    seq = [128, 512]";

const SYNTAX: &str =
    "put text in straight quotes and a Windows path in 'single' ones, and write numbers without commas";

type Table = IndexMap<Spanned<String>, Value>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SuiteFile {
    #[serde(default)]
    search: Vec<Spanned<Table>>,
}

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Entry {
    #[command(flatten)]
    flags: SearchFlags,
}

/// What is wrong with a suite, and the bytes of its text where that is.
#[derive(Debug)]
pub struct Mistake(Range<usize>, Error);

pub fn read(path: &Path) -> Result<Vec<Growth>, Error> {
    let mut text = String::new();
    let file = std::fs::File::open(path).and_then(decoded);
    file.and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text)).map_err(|error| {
        Error::input(format_args!("cannot read {}: {error}", path.display()), "give --suite a TOML file")
    })?;
    if text.len() as u64 > MAX_FILE_BYTES {
        let cause = format!("{} is over {}, which no suite is", path.display(), format_bytes(MAX_FILE_BYTES));
        return Err(Error::input(cause, EXAMPLE));
    }
    parse(&text, path.parent().unwrap_or(path)).map_err(|Mistake(span, error)| {
        let placed = |message| format!("{}, line {}: {message}", path.display(), line_of(&text, &span));
        match error {
            Error::Environment(message) => Error::Environment(placed(message)),
            Error::Input(message) | Error::Failed(message) => Error::Input(placed(message)),
        }
    })
}

fn line_of(text: &str, span: &Range<usize>) -> usize {
    1 + text.bytes().take(span.start).filter(|&byte| byte == b'\n').count()
}

/// A model's file is looked for in `folder` first.
pub fn parse(text: &str, folder: &Path) -> Result<Vec<Growth>, Mistake> {
    let refused = |fix| {
        move |error: toml::de::Error| {
            Mistake(error.span().unwrap_or_default(), Error::input(error.message(), fix))
        }
    };
    let document = toml::Deserializer::parse(text).map_err(refused(SYNTAX))?;
    let file = SuiteFile::deserialize(document).map_err(refused(EXAMPLE))?;
    if file.search.is_empty() {
        return Err(Mistake(0..0, Error::input("the file has no search", EXAMPLE)));
    }
    let mut searches = IndexMap::new();
    for table in &file.search {
        for growth in searches_of(table, folder)? {
            if let Some((_, earlier)) = searches.insert(Shape::of_search(&growth), (growth, table.span())) {
                let cause = format!("this repeats the search on line {}", line_of(text, &earlier));
                return Err(Mistake(table.span(), Error::input(cause, "change or delete one of them")));
            }
        }
    }
    Ok(searches.into_values().map(|(growth, _)| growth).collect())
}

fn searches_of(table: &Spanned<Table>, folder: &Path) -> Result<Vec<Growth>, Mistake> {
    let (mut arguments, mut workload) = (Vec::new(), None);
    for (key, value) in table.get_ref() {
        let here = |error| Mistake(key.span(), error);
        if key.get_ref() == "workload" {
            let (name, beside) = (typed(value), folder.join(typed(value)));
            let is_beside = !is_built_in(&name) && !name.is_empty() && beside.exists();
            workload =
                Some(named(&if is_beside { beside.display().to_string() } else { name }).map_err(here)?);
        } else {
            arguments.extend(argument(key.get_ref(), value).map_err(here)?);
        }
    }
    let here = |error| Mistake(table.span(), error);
    let workload = workload.ok_or_else(|| here(Error::input("this search has no `workload`", EXAMPLE)))?;
    parsed(arguments).and_then(|flags| flags.searches(workload)).map_err(here)
}

/// Returns the flag that a key stands for, or `None` for a switch that is off.
fn argument(key: &str, value: &Value) -> Result<Option<String>, Error> {
    let (command, flag) = (Entry::command(), key.replace('_', "-"));
    let Some(known) = command.get_arguments().find(|known| known.get_long() == Some(&flag)) else {
        let keys: Vec<_> = command.get_arguments().filter_map(|known| known.get_long()).collect();
        let cause = format!("a search has no key `{}`", abridged(key));
        return Err(Error::input(cause, format_args!("the keys are workload, {}", keys.join(", "))));
    };
    if !known.get_action().takes_values() {
        let neither =
            || Error::input(format_args!("`{key}` is a switch"), "write true or false, without quotes");
        return Ok(value.as_bool().ok_or_else(neither)?.then(|| format!("--{flag}")));
    }
    if value.is_array() && !["batch", "seq"].contains(&key) {
        return Err(Error::input(format_args!("`{key}` takes no list"), "write one search for each value"));
    }
    let argument = format!("--{flag}={}", typed(value));
    parsed(vec![argument.clone()]).map(|_| Some(argument))
}

/// A value as it would be typed after a flag. A list ends in a comma, so that it cannot be read as one number.
fn typed(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Integer(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        Value::Boolean(truth) => truth.to_string(),
        Value::Array(items) => items.iter().map(|item| typed(item) + ",").collect(),
        other => format!("a {}", other.type_str()),
    }
}

fn parsed(arguments: Vec<String>) -> Result<SearchFlags, Error> {
    Entry::try_parse_from(arguments).map(|entry| entry.flags).map_err(|error| {
        let context = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
        let flag = context(ContextKind::InvalidArg);
        let key = flag.trim_start_matches('-').split(' ').next().unwrap_or_default();
        if error.kind() == ErrorKind::ArgumentConflict {
            return Error::input(format_args!("`{key}` is given twice"), "delete one of them");
        }
        let cause = format!("`{key}` cannot be {:?}", abridged(context(ContextKind::InvalidValue)));
        match std::error::Error::source(&error) {
            Some(reason) => Error::input(cause, reason),
            None => Error::input(cause, format_args!("choose from {}", context(ContextKind::ValidValue))),
        }
    })
}
