//! `table`, `compare` and `report`.

use serde_json::Value;

use crate::common::{path, rows, run, unwrapped, vramceil};
use crate::sheet::{Sheet, on};

fn gpu(name: &str) -> Sheet {
    Sheet::new()
        .set("adapter_kind", "discrete")
        .set("adapter", name)
        .change("run_id", |id| format!("{id}{name}"))
}

fn of<'a>(rows: &'a [Value], workload: &str) -> &'a Value {
    rows.iter().find(|row| row["workload"] == workload).unwrap()
}

/// A card on which `gelu` stops at half the batch.
fn halved(sheet: Sheet) -> Sheet {
    sheet
        .keep("workload", |name| name == "gelu")
        .change("batch", |batch| batch.parse::<u64>().unwrap().div_ceil(2).to_string())
}

#[test]
fn the_published_table_is_that_of_the_published_rows() {
    let table = run(vramceil("table --format markdown").arg(path("results/published")), 0).stdout;
    let published = std::fs::read_to_string(path("results/published/capacity.md")).unwrap();
    assert!(published.lines().eq(table.lines()), "results/published/README.md says how to make it again");
}

#[test]
fn software_adapters_are_never_in_a_table_with_gpus() {
    let files = [&Sheet::new().file(), &gpu("Card A").file(), &gpu("Card B").file()];
    let table = run(&mut on("table --format markdown", &files), 0).stdout;
    let headers: Vec<_> = table.lines().filter(|line| line.starts_with("| workload")).collect();
    let has = |name| headers.iter().map(|header| header.contains(name)).collect::<Vec<_>>();
    assert_eq!(
        (has("Card B"), has("llvmpipe")),
        (vec![true, true, false, false], vec![false, false, true, true])
    );
    assert!(table.contains("≥ ") && table.contains(r"\~ Sampled") && table.contains("but spills"), "{table}");
}

#[test]
fn the_safe_size_is_the_least_of_the_workloads_that_all_cards_ran() {
    let (large, small) = (gpu("Large").file(), halved(gpu("Small")).file());
    let safe = rows(&mut on("table --safe", &[&large, &small]));
    assert_eq!(safe, rows(&mut on("table", &[&small])));
    assert!(
        unwrapped(&run(&mut on("table --safe --format markdown", &[&large, &small]), 0).stdout)
            .contains("safe on all")
    );
}

#[test]
fn of_two_runs_on_one_card_the_lower_ceiling_counts() {
    let (first, second) = (gpu("Card").file(), halved(gpu("Card")).set("run_id", "another").file());
    assert_eq!(
        of(&rows(&mut on("table", &[&first, &second])), "gelu"),
        &rows(&mut on("table", &[&second]))[0]
    );
    assert!(unwrapped(&run(&mut on("table", &[&second, &first]), 0).stdout).contains("another run held"));
}

#[test]
fn a_slower_driver_regresses_unless_the_threshold_or_the_noise_covers_it() {
    let steady = || {
        gpu("Card").set("median_ns", "1000").set("p25_ns", "990").set("p75_ns", "1010").set("samples", "9")
    };
    let slowed = |sheet: Sheet| {
        sheet.set("driver", "next").change("gbps", |rate| (0.8 * rate.parse::<f64>().unwrap()).to_string())
    };
    let (base, new) = (steady().file(), slowed(steady()).file());
    let found = run(&mut on("compare --format json", &[&base, &new]), 1).json();
    let memory = of(&found, "memory");
    assert_eq!(
        (memory["speed_ratio"].as_f64(), memory["speed_change"].as_str()),
        (Some(0.8), Some("regressed"))
    );
    assert_eq!(
        of(&rows(&mut on("compare --threshold 30%", &[&base, &new])), "memory")["speed_change"],
        "same"
    );
    assert_eq!(of(&rows(&mut on("compare", &[&new, &base])), "memory")["speed_change"], "improved");
    let noisy = slowed(steady()).set("p25_ns", "700").file();
    assert_eq!(of(&rows(&mut on("compare", &[&base, &noisy])), "memory")["speed_change"], "unclear");
}

#[test]
fn a_new_driver_is_compared_even_beside_the_old_run() {
    let both = crate::sheet::saved(gpu("Card").text() + &halved(gpu("Card")).set("driver", "next").text());
    run(&mut on("compare", &[&gpu("Card").file(), &both]), 1);
}

#[test]
fn compare_lists_one_sided_cells_and_warns_of_other_conditions() {
    let new = Sheet::new()
        .keep("workload", |name| name != "gelu")
        .set("shader_hash", "s0")
        .set("max_memory_bytes", "9999");
    let ran = run(&mut on("compare --format json", &[&Sheet::new().file(), &new.file()]), 0);
    assert!(ran.stderr.contains("shader_hash") && ran.stderr.contains("--max-memory"), "{}", ran.stderr);
    let found = ran.json();
    let changes = ["gelu", "memory", "layer"].map(|workload| &of(&found, workload)["ceiling_change"]);
    assert_eq!(changes, ["only_base", "same", "unclear"]);

    let [gelu, memory] =
        ["gelu", "memory"].map(|only| Sheet::new().keep("workload", |name| name == only).file());
    assert!(run(&mut on("compare", &[&gelu, &memory]), 2).stderr.contains("no workload in common"));
}

#[test]
fn a_files_text_stays_text_in_every_output() {
    let file = gpu("=cmd|<script>*a*\u{1b}[2J").file();
    let printed = |words| run(&mut on(words, &[&file]), 0).stdout;
    assert!(printed("table --format csv").lines().skip(1).all(|line| line.starts_with("'=cmd")));
    assert!(printed("table --format markdown").contains(r"=cmd\|\<script\>\*a\* \[2J"));
    assert!(!printed("table").contains('\u{1b}'));

    let folder = tempfile::tempdir().unwrap();
    run(on("report --svg charts", &[&file]).current_dir(&folder), 0);
    let charts: Vec<_> =
        folder.path().join("charts").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(charts.len() >= 4);
    for page in charts.iter().chain([&folder.path().join("report.html")]) {
        let text = std::fs::read_to_string(page).unwrap();
        assert!(text.contains("&lt;script&gt;") && !text.contains("<script"), "{page:?}");
    }
}

#[test]
fn a_report_never_replaces_results() {
    let file = Sheet::new().file();
    assert!(run(&mut on("report --out", &[&file, &file]), 2).stderr.contains(".html"));
    assert_eq!(std::fs::read_to_string(&file).unwrap(), Sheet::new().text());
}
