//! Expands `*` and `?` in paths, which the shells of Windows leave to the program.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use crate::Error;

/// Replaces each path that has a wildcard, and is no file's own name, with its matches in alphabetical order.
pub fn expanded(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    Ok(paths.iter().map(|path| matches(path)).collect::<Result<Vec<_>, _>>()?.concat())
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
    let found = found.collect::<Result<Vec<_>, _>>().map_err(|error| failed(&error))?;
    if found.is_empty() { Err(failed(&"no file matches it")) } else { Ok(found) }
}
