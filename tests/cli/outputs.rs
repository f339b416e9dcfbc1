//! That a card's figures are the same in every output, whatever else is in the table.

use std::collections::HashMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::common::{rows, run, unwrapped};
use crate::sheet::{Sheet, on};

const SOURCES: [&str; 7] = [
    "method-3.csv",
    "method-3.csv",
    "method-3.csv",
    "schema-1.csv",
    "method-2/lavapipe-26-vulkan.csv",
    "method-2/swiftshader-vulkan.csv",
    "edge-cases/hang.csv",
];

/// A card of its own, made from a fixture: at another speed, perhaps with flaws, and perhaps cut short.
fn card(number: usize, seed: u64) -> Sheet {
    let mut random = fastrand::Rng::with_seed(seed);
    let source = Sheet::of(&format!("tests/fixtures/results/{}", random.choice(SOURCES).unwrap()));
    let mut sheet = source
        .faster(0.2 + 30.0 * random.f64())
        .set("adapter", &format!("Card{number}"))
        .set("adapter_kind", "discrete");
    if sheet.0[0].contains(&"label".into()) {
        sheet = sheet.fill("label", "");
    }
    for (column, flawed) in [
        ("tuned", "false"),
        ("shared_adapter", "true"),
        ("shader_hash", "s0"),
        ("in_use_bytes", "9999999999"),
    ] {
        if random.u8(..4) == 0 {
            sheet = sheet.fill(column, flawed);
        }
    }
    if random.u8(..3) == 0 {
        sheet.0.truncate(random.usize(2..sheet.0.len()));
    }
    sheet
}

fn text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| if value.is_null() { String::new() } else { value.to_string() }, String::from)
}

/// A figure as people are shown it.
fn shown(value: f64) -> String {
    match value {
        99.95.. => indicatif::HumanCount(value.round() as u64).to_string(),
        _ => format!("{value:.*}", (2.0 - value.log10().floor()) as usize),
    }
}

/// What every output for people must say of a row: its ceiling, its speed and its interval.
fn phrases(row: &Value) -> Vec<String> {
    let size = row["full_speed_ceiling"].as_u64().filter(|&size| size > 0).map(|size| {
        let size = indicatif::HumanCount(if row["unit"] == "bytes" { size >> 20 } else { size });
        format!(
            "{}{size} ",
            if row["bound"] == "at_least" && row["stopped_by"] != "shape_limit" { "≥ " } else { "" }
        )
    });
    let figure = |column: &str| row[column].as_f64().map(shown);
    let speed = figure("speed").map(|speed| format!("{speed} {}", text(&row["speed_unit"])));
    let interval = figure("speed_low").zip(figure("speed_high")).map(|(low, high)| format!("{low}–{high}"));
    [size, speed, interval].into_iter().flatten().collect()
}

/// The cells of the tables in Markdown or HTML, by test and card. The size and the speed are joined.
fn matrix(rows: impl Iterator<Item = Vec<String>>) -> HashMap<(String, String), String> {
    let (mut cells, mut header) = (HashMap::<_, String>::new(), Vec::new());
    for row in rows.filter(|row| row.len() > 1) {
        if ["workload", "test", "card"].contains(&row[0].as_str()) {
            header = row;
            continue;
        }
        for (card, cell) in header.iter().zip(&row) {
            *cells.entry((row[0].clone(), card.clone())).or_default() += &format!("{cell} ");
        }
    }
    cells
}

fn of_markdown(markdown: &str) -> HashMap<(String, String), String> {
    let lines = markdown.lines().filter_map(|line| line.strip_prefix('|'));
    matrix(lines.map(|line| line.split('|').map(|cell| cell.trim().replace('\\', "")).collect()))
}

fn of_page(page: &str) -> HashMap<(String, String), String> {
    // A row is headed by the test's title, and has its name in an attribute.
    let [tag, heading] =
        ["<[^>]*>", r#"<tr data-test="([^"]*)">.*?</th>"#].map(|text| regex::Regex::new(text).unwrap());
    let page = heading.replace_all(page, "<tr>$1</th>");
    let cells = |row: &str| {
        row.replace("</th>", "</td>")
            .split("</td>")
            .map(|cell| tag.replace_all(cell, "").trim().into())
            .collect()
    };
    matrix(page.split("<tr>").skip(1).map(|row| cells(row.split("</tr>").next().unwrap())))
}

/// The lines of a terminal's table, by test and card.
fn of_terminal(table: &str, rows: &[Value]) -> HashMap<(String, String), String> {
    let blocks: Vec<_> = table.split("\n\n").map(|block| block.rsplit("─\n").next().unwrap()).collect();
    let line = |row: &Value| {
        let (test, card) = (text(&row["test"]), text(&row["card"]));
        let block = blocks.iter().find(|block| unwrapped(block).starts_with(&format!("{test}: "))).unwrap();
        let line =
            unwrapped(block.split(&format!("\n  {card} ")).nth(1).unwrap().split("\n  Card").next().unwrap());
        ((test, card), line + " ")
    };
    rows.iter().map(line).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_cards_figures_are_the_same_in_every_output_whatever_the_other_files(seeds in prop::collection::vec(any::<u64>(), 2..5)) {
        let mut sheets: Vec<_> = seeds.iter().enumerate().map(|(number, &seed)| card(number, seed)).collect();
        let alone: Vec<_> = sheets.iter().map(|sheet| rows(&mut on("table", &[&sheet.file()]))).collect();
        let (base, new) = (sheets[0].file(), sheets[1].file());

        let mut random = fastrand::Rng::with_seed(seeds[0]);
        sheets.iter_mut().for_each(|sheet| random.shuffle(&mut sheet.0[1..]));
        sheets.push(sheets[0].clone());
        random.shuffle(&mut sheets);
        let files: Vec<_> = sheets.iter().map(Sheet::file).collect();
        let files: Vec<&NamedTempFile> = files.iter().collect();
        let together = rows(&mut on("table", &files));
        prop_assert_eq!(together.len(), alone.iter().map(Vec::len).sum::<usize>());
        for row in alone.iter().flatten() {
            prop_assert!(together.contains(row), "{}", row);
        }

        let printed = |words: &str| run(&mut on(words, &files), 0).stdout;
        let csv = printed("table --format csv");
        let csv: Vec<HashMap<String, String>> = csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect();
        let results = vramceil::Results::read(files.iter().map(|file| file.path())).unwrap();
        let folder = tempfile::tempdir().unwrap();
        run(on("report", &files).current_dir(&folder), 0);
        let pages = [printed("table"), printed("table --format markdown"), std::fs::read_to_string(folder.path().join("report.html")).unwrap()];
        let tables = [of_terminal(&pages[0], &together), of_markdown(&pages[1]), of_page(&pages[2])];
        for (row, cells) in together.iter().zip(&csv) {
            let key = (text(&row["test"]), text(&row["card"]));
            let mut found = results.ceilings().iter().chain(results.benches());
            let found = found.find(|found| (found.test(), found.card()) == (&key.0, &key.1)).unwrap();
            for (column, value) in row.as_object().unwrap() {
                prop_assert_eq!(&cells[column], &text(value));
                prop_assert_eq!(found.column(column).unwrap_or_default(), text(value));
            }
            prop_assert_eq!(found.speed().map(|speed| speed.value), row["speed"].as_f64());
            prop_assert_eq!(found.caveats().join("+"), text(&row["caveats"]));
            for (table, page) in tables.iter().zip(&pages) {
                prop_assert!(phrases(row).iter().all(|phrase| table[&key].contains(phrase)), "{} lacks {:?}", table[&key], phrases(row));
                prop_assert!(found.caveats().iter().all(|caveat| page.contains(caveat)));
            }

            let rivals = together.iter().filter(|other| other["test"] == row["test"] && other["speed_at"] == row["speed_at"]);
            let fastest = rivals.filter_map(|other| other["speed"].as_f64()).fold(0.0, f64::max);
            // A speed's ratio is the last one in its cell, and follows its unit.
            let printed = tables.each_ref().map(|table| table[&key].split_once("/s").and_then(|(_, rest)| rest.split_once('×')));
            let ratios = printed.map(|ratio| ratio.map(|(before, _)| before.rsplit([' ', '(']).next().unwrap().parse::<f64>().unwrap()));
            prop_assert!(ratios.iter().all(|ratio| *ratio == ratios[0]));
            prop_assert!(ratios[0].is_none_or(|ratio| (ratio - row["speed"].as_f64().unwrap() / fastest).abs() < 0.0051));
        }

        let compared = on("compare --format json", &[&base, &new]).output().unwrap();
        for cell in serde_json::from_slice::<Vec<Value>>(&compared.stdout).unwrap() {
            let sides = [0, 1].map(|at| alone[at].iter().find(|row| row["test"] == cell["test"]).unwrap_or(&Value::Null));
            for (side, row) in ["base", "new"].into_iter().zip(sides) {
                prop_assert_eq!(&cell[format!("{side}_ceiling")], &row["full_speed_ceiling"]);
                for column in ["speed", "speed_low", "speed_high", "speed_at", "caveats"] {
                    prop_assert_eq!(&cell[format!("{side}_{column}")], &row[column]);
                }
            }
            let speeds = sides[0]["speed"].as_f64().zip(sides[1]["speed"].as_f64());
            let ratio = speeds.filter(|_| sides[0]["speed_at"] == sides[1]["speed_at"]).map(|(base, new)| new / base);
            prop_assert_eq!(cell["speed_ratio"].as_f64(), ratio.map(|ratio| format!("{ratio:.5e}").parse().unwrap()));
        }
    }
}
