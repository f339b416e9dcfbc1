//! That imports run the way that docs/architecture.md says.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;

use crate::common::path;

/// The code of a file or a folder, without its tests.
fn code(place: &Path) -> String {
    if place.file_stem().is_some_and(|stem| stem == "tests") {
        return String::new();
    }
    match place.read_dir() {
        Ok(entries) => entries.map(|entry| code(&entry.unwrap().path())).collect(),
        Err(_) => {
            let text = std::fs::read_to_string(place).unwrap();
            Regex::new(r"(?s)mod tests \{.*").unwrap().replace(&text, "").into_owned()
        }
    }
}

/// The names between backticks.
fn quoted(cell: &str) -> Vec<&str> {
    cell.split('`').skip(1).step_by(2).collect()
}

/// Asserts that `code` names none of `later` in a path that begins with `prefix`.
fn assert_imports_none(owner: &str, code: &str, prefix: &str, later: &[&str]) {
    let (import, name) =
        (Regex::new(&format!(r"{prefix}::(\{{[^;]*|\w+)")).unwrap(), Regex::new(r"\w+").unwrap());
    for imported in
        import.captures_iter(code).flat_map(|found| name.find_iter(found.get(1).unwrap().as_str()))
    {
        assert!(!later.contains(&imported.as_str()), "{owner} imports {}", imported.as_str());
    }
}

fn entries(folder: &str) -> BTreeSet<String> {
    let stems = path(folder)
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned());
    stems.filter(|stem| !["lib", "main", "mod"].contains(&stem.as_str())).collect()
}

#[test]
fn a_folder_or_a_module_imports_only_those_listed_before_it() {
    let page = std::fs::read_to_string(path("docs/architecture.md")).unwrap();
    let lines = page
        .lines()
        .skip_while(|line| !line.starts_with("| Folder"))
        .skip(2)
        .take_while(|line| !line.is_empty());
    let rows: Vec<Vec<_>> = lines.map(|line| line.split('|').map(quoted).collect()).collect();
    let folders = Vec::from_iter(rows.iter().map(|row| row[1][0]));
    assert_eq!(entries("src"), folders.iter().map(ToString::to_string).collect());

    for (rank, (folder, row)) in folders.iter().zip(&rows).enumerate() {
        let (place, modules) = (format!("src/{folder}"), &row[2]);
        assert_imports_none(folder, &code(&path(&place)), "crate", &folders[rank + 1..]);
        assert_eq!(code(&path(&place)).contains("wgpu::"), *folder == "device", "{folder}");
        assert!(
            modules.is_empty() || entries(&place) == modules.iter().map(ToString::to_string).collect(),
            "{folder}"
        );
        for (rank, module) in modules.iter().enumerate() {
            let own = path(&place).join(module);
            let code = code(&if own.is_dir() { own } else { own.with_extension("rs") });
            assert_imports_none(module, &code, &format!("crate::{folder}"), &modules[rank + 1..]);
            assert_eq!(code.contains("wgpu::"), *module == "gpu", "{module}");
        }
    }
}
