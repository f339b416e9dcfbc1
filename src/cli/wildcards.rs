//! Expands `*` and `?` in paths, which the shells of Windows leave to the program.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use indexmap::IndexSet;

use crate::Error;
use crate::results::waiting_path;

/// Replaces each path that has a wildcard, and is no file's own name, with its matches in alphabetical order.
pub fn expanded(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    Ok(paths.iter().map(|path| matches(path)).collect::<Result<Vec<_>, _>>()?.concat())
}

/// Like [`expanded`], for a command that takes one file.
pub fn one(path: &Path) -> Result<PathBuf, Error> {
    match &matches(path)?[..] {
        [only] => Ok(only.clone()),
        several => Err(Error::input(
            format_args!("{} matches {} files", path.display(), several.len()),
            format_args!("name one of them, such as {}", several[0].display()),
        )),
    }
}

fn matches(path: &Path) -> Result<Vec<PathBuf>, Error> {
    let Some(text) = path.to_str().filter(|text| text.contains(['*', '?']) && !path.exists()) else {
        return Ok(vec![path.into()]);
    };
    // Brackets are ordinary characters in Windows' wildcards.
    let pattern = Pattern::escape(text).replace("[*]", "*").replace("[?]", "?");
    let options = MatchOptions { case_sensitive: !cfg!(windows), ..MatchOptions::new() };
    let fix = "check the folder and the name, in which * stands for any characters and ? for one";
    let failed =
        |cause: &dyn std::fmt::Display| Error::input(format_args!("cannot read {text}: {cause}"), fix);
    let found = glob::glob_with(&pattern, options).map_err(|error| failed(&error.msg))?;
    let all = found.collect::<Result<IndexSet<_>, _>>().map_err(|error| failed(&error))?;
    // Rows that wait are read with their file.
    let waiting: IndexSet<_> = all.iter().map(|path| waiting_path(path)).collect();
    let found = Vec::from_iter(all.difference(&waiting).cloned());
    if found.is_empty() { Err(failed(&"no file matches it")) } else { Ok(found) }
}
