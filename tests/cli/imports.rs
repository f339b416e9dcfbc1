//! That imports run the way that docs/architecture.md says.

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

#[test]
fn a_module_imports_only_those_listed_before_it() {
    let page = std::fs::read_to_string(path("docs/architecture.md")).unwrap();
    let rows =
        page.lines().skip_while(|line| !line.starts_with("| Modules")).take_while(|line| !line.is_empty());
    let order: Vec<_> =
        rows.flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2)).collect();
    let (import, name) = (Regex::new(r"crate::(\{[^;]*|\w+)").unwrap(), Regex::new(r"\w+").unwrap());

    for entry in path("src").read_dir().unwrap() {
        let place = entry.unwrap().path();
        let module = place.file_stem().unwrap().to_str().unwrap();
        if ["lib", "main"].contains(&module) {
            continue;
        }
        let rank = order
            .iter()
            .position(|&listed| listed == module)
            .unwrap_or_else(|| panic!("{module} is not listed"));
        let code = code(&place);
        for imported in import.find_iter(&code).flat_map(|found| name.find_iter(found.as_str())) {
            assert!(
                !order[rank + 1..].contains(&imported.as_str()),
                "{module} imports {}",
                imported.as_str()
            );
        }
        assert_eq!(code.contains("wgpu::"), module == "gpu", "{module}");
    }
}
