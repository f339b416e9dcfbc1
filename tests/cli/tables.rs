//! `table`, `compare` and `report`.

use serde_json::Value;

use crate::common::{path, rows, run, unwrapped, vramceil};
use crate::sheet::{Sheet, on, saved};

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
fn the_charts_of_the_readme_are_those_of_the_published_rows() {
    let folder = tempfile::tempdir().unwrap();
    run(vramceil("report --svg .").arg(path("results/published")).current_dir(&folder), 0);
    let readme = std::fs::read_to_string(path("README.md")).unwrap();
    let names: Vec<_> = readme
        .split("(results/published/charts/")
        .skip(1)
        .map(|rest| rest.split(')').next().unwrap())
        .collect();
    assert!(!names.is_empty());
    for name in names {
        let [made, kept] = [folder.path(), &path("results/published/charts")]
            .map(|folder| std::fs::read_to_string(folder.join(name)).unwrap());
        assert!(made.lines().eq(kept.lines()), "results/published/README.md says how to make {name} again");
    }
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
    assert!(
        table.contains("≥ ")
            && table.contains(r"\~ sampled: the speed is that of a sample")
            && table.contains("but spills"),
        "{table}"
    );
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
    let steady = || Sheet::with_rounds().keep("workload", |name| name == "memory");
    let slowed = |sheet: Sheet| sheet.set("driver", "next").faster(0.8);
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
    let mut noisy = slowed(steady());
    *noisy.0.last_mut().unwrap() = steady().set("driver", "next").0.pop().unwrap();
    assert_eq!(of(&rows(&mut on("compare", &[&base, &noisy.file()])), "memory")["speed_change"], "unclear");
    run(&mut on("compare --fail-on-unclear", &[&base, &noisy.file()]), 1);
}

#[test]
fn a_new_driver_is_compared_even_beside_the_old_run() {
    let both = saved(gpu("Card").text() + &halved(gpu("Card")).set("driver", "next").text());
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
fn a_report_replaces_only_a_report() {
    let folder = tempfile::tempdir().unwrap();
    let report =
        |words: &str, code| run(vramceil(&format!("report {words}")).current_dir(&folder), code).stderr;
    let (write, read) = (
        |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap(),
        |name: &str| std::fs::read_to_string(folder.path().join(name)).unwrap(),
    );
    write("rows.txt", &Sheet::new().text());
    write("index.html", "<!DOCTYPE html><p>Measured by vramceil.</p>");
    for out in ["./rows.txt", "new.csv"] {
        assert!(report(&format!("rows.txt --out {out}"), 2).contains("in the place of results"));
    }
    assert!(report("rows.txt --out index.html", 2).contains("did not make it"));
    assert_eq!((read("rows.txt"), read("index.html").len()), (Sheet::new().text(), 43));

    for _ in 0..2 {
        report("rows.txt --svg charts", 0);
    }
    let chart = folder.path().join("charts").read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::write(&chart, "<svg/>").unwrap();
    report("rows.txt --svg charts", 2);
    assert_eq!(std::fs::read_to_string(&chart).unwrap(), "<svg/>");

    report("rows.txt --out mine.html", 0);
    let comparison = read("mine.html");
    for _ in 0..2 {
        let ran = run(vramceil("run --quick --max-memory 1KiB --out mine.csv").current_dir(&folder), 1);
        assert!(ran.stderr.contains("The report is mine.report.html") && read("mine.html") == comparison);
    }

    let suite = "run --adapter 0 --max-memory 1KiB --no-tune --out index.csv";
    assert!(run(vramceil(suite).current_dir(&folder), 1).stderr.contains("The report is index.report.html"));
    assert_eq!(read("index.html").len(), 43);
}

fn memory(sheet: Sheet) -> Sheet {
    sheet.keep("workload", |name| name == "memory")
}

fn printed(words: &str, sheets: &[Sheet], code: i32) -> String {
    let files: Vec<_> = sheets.iter().map(Sheet::file).collect();
    unwrapped(&run(&mut on(words, &files.iter().collect::<Vec<_>>()), code).stdout)
}

#[test]
fn a_run_that_shared_its_card_for_any_probe_gives_way_to_a_clean_one() {
    let gelu = || gpu("Card").keep("workload", |name| name == "gelu");
    let clean = printed("table --format csv", &[gelu()], 0);
    for shared_row in 1..gelu().0.len() {
        let mut shared = halved(gpu("Card")).set("run_id", "shared");
        shared.0[shared_row] = shared.clone().set("shared_adapter", "true").0.remove(shared_row);
        assert_eq!(printed("table --format csv", &[shared, gelu()], 0), clean, "row {shared_row}");
    }
}

#[test]
fn a_lone_kill_or_hang_does_not_outrank_a_run_that_went_past_it() {
    let clean = printed("table --format csv", &[memory(gpu("Card"))], 0);
    for (status, remark) in [("killed", "92 MiB"), ("hung", "another run hung or was reset at 32 MiB")] {
        let mut stopped = memory(gpu("Card")).set("run_id", "stopped");
        stopped.0.truncate(3);
        stopped.0[2] = stopped.clone().set("status", status).set("evidence", "").0.remove(2);
        let both = [stopped, memory(gpu("Card"))];
        assert_eq!(printed("table --format csv", &both, 0), clean);
        assert!(printed("table", &both, 0).contains(remark));
    }
}

#[test]
fn a_spill_that_was_not_narrowed_is_shown_with_its_bracket() {
    let cut_short = gpu("Card")
        .keep("workload", |name| name == "gelu")
        .keep("planned_bytes", |bytes| !(49 << 20..96 << 20).contains(&bytes.parse::<u64>().unwrap()));
    let found = rows(&mut on("table", &[&cut_short.file()])).remove(0);
    assert_eq!([&found["stopped_by"], &found["bound"]], ["spill", "at_least"]);
    let bracket = format!(
        "lies between {} sequences and {} sequences",
        found["full_speed_ceiling"], found["first_spilled"]
    );
    assert!(printed("table", &[cut_short], 0).contains(&bracket));
}

#[test]
fn macs_of_one_chip_and_two_sizes_are_two_cards() {
    let mac = |gib: u64| {
        let sheet = memory(gpu("Apple M2")).set("backend", "metal").set("heap_bytes", "");
        sheet.fill("budget_bytes", &(gib << 30).to_string()).set("run_id", &gib.to_string())
    };
    let table = printed("table --format markdown", &[mac(5), mac(16)], 0);
    assert!(table.contains("| Apple M2 5.00 GiB | Apple M2 16.0 GiB |"), "{table}");
}

#[test]
fn a_heap_that_a_reboot_changes_by_some_pages_is_the_same_card() {
    let cards = |heaps: [u64; 2]| {
        let run_with = |heap: u64| {
            memory(gpu("Card")).set("heap_bytes", &heap.to_string()).set("run_id", &heap.to_string()).file()
        };
        rows(&mut on("table", &heaps.map(run_with).each_ref())).len()
    };
    assert_eq!(cards([25_273_536_512, 25_273_532_416]), 1);
    assert_eq!(cards([(8 << 30) + 4096, (8 << 30) - 4096]), 1);
    assert_eq!(cards([8192 << 20, 8160 << 20]), 2);
}

#[test]
fn the_safe_column_says_why_it_has_no_size() {
    let mut command = vramceil("table --safe --format markdown");
    let table = unwrapped(&run(command.arg(path("tests/fixtures/results/capped")), 0).stdout);
    assert!(
        table.contains("| untried (needs 5.67 GiB) | untried | Trains") && table.contains("| n/a | n/a |")
    );
    assert!(!table.contains("| 0 "), "{table}");
}

#[test]
fn a_gate_can_fail_on_cells_that_are_missing_or_unfinished() {
    let mut died_early = memory(gpu("Card"));
    died_early.0.truncate(3);
    let sides = [gpu("Card"), died_early];
    assert!(printed("compare", &sides, 0).contains("has 6 missing and 1 unfinished"));
    printed("compare --fail-on-missing", &sides, 1);
    printed("compare --fail-on-missing", &[memory(gpu("Card")), gpu("Card")], 0);
}

#[test]
fn a_ratio_with_a_lower_bound_is_a_bound_too() {
    let mut capped = memory(gpu("Card"));
    capped.0.truncate(4);
    let (exact, ratio) = (memory(gpu("Card")), |base: &Sheet, new: &Sheet| {
        printed("compare", &[base.clone(), new.clone()], 0)
    });
    assert!(ratio(&exact, &capped).contains("≥ 64 MiB ≥ 0.69 unclear"));
    assert!(ratio(&capped, &exact).contains("92 MiB ≤ 1.44 unclear"));
    assert!(ratio(&capped, &capped).contains("≥ 64 MiB ≥ 64 MiB unclear"));
}

#[test]
fn a_fleet_is_paired_card_by_card_or_refused() {
    let fleet = |driver: &dyn Fn(usize) -> String, heap: &dyn Fn(usize) -> usize| {
        let card = memory(gpu("Card"));
        let nth = |at| {
            card.clone()
                .set("driver", &driver(at))
                .set("heap_bytes", &heap(at).to_string())
                .set("run_id", &format!("r{at}"))
        };
        saved((0..500).map(|at| nth(at).text()).collect::<String>())
    };
    let [base, new] = ["old", "new"].map(|driver| fleet(&|_| driver.into(), &|at| at + 1));
    assert_eq!(rows(&mut on("compare", &[&base, &new])).len(), 500);
    let [base, new] = ["old", "new"].map(|driver| fleet(&|at| format!("{driver} {at}"), &|_| 1));
    assert!(run(&mut on("compare", &[&base, &new]), 2).stderr.contains("250000 pairs"));
}

#[test]
fn released_rows_of_two_models_with_one_hash_stay_apart() {
    let table = rows(vramceil("table").arg(path("tests/fixtures/results/one-hash.csv")));
    let found = Vec::from_iter(table.iter().map(|row| row["ceiling"].as_u64().unwrap()));
    assert_eq!(found, [4096, 18_353]);
}
