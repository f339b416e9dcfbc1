//! Runs that went wrong in some way, and what tables make of them.

use serde_json::Value;

use crate::common::{rows, run, unwrapped};
use crate::sheet::{Sheet, on};

fn case(name: &str) -> Sheet {
    Sheet::of(&format!("tests/fixtures/results/edge-cases/{name}.csv"))
}

fn table(words: &str, sheets: &[&Sheet]) -> Vec<Value> {
    let files: Vec<_> = sheets.iter().map(|sheet| sheet.file()).collect();
    rows(&mut on(&format!("table {words}"), &files.iter().collect::<Vec<_>>()))
}

fn mib(row: &Value) -> u64 {
    row["ceiling"].as_u64().unwrap() >> 20
}

#[test]
fn rows_of_two_heaps_never_form_one_search() {
    let found = table("", &[&case("resumed-on-another-card")]);
    assert_eq!(
        found.iter().map(|row| (mib(row), row["bound"].as_str().unwrap())).collect::<Vec<_>>(),
        [(176, "exact"), (40, "at_least")]
    );
}

#[test]
fn a_crowded_run_gives_way_to_a_clean_one_and_says_that_it_was_crowded() {
    let (clean, crowded) = (case("crowded-clean"), case("crowded"));
    assert_eq!(table("", &[&crowded, &clean]), table("", &[&clean]));
    assert!(table("", &[&crowded])[0]["caveats"].as_str().unwrap().contains("crowded"));
    let ran = run(&mut on("compare", &[&clean.file(), &crowded.file()]), 0);
    assert!(
        ran.stdout.contains("0.43 unclear") && ran.stdout.contains("crowded (new)"),
        "{}{}",
        ran.stderr,
        ran.stdout
    );
}

#[test]
fn a_hang_that_was_not_narrowed_is_a_lower_bound() {
    let found = table("--label a --label b", &[&case("hang"), &case("late")]);
    let by_seq: Vec<_> = found.iter().filter(|row| row["axis"] == "seq").collect();
    assert_eq!([&by_seq[0]["ceiling"], &by_seq[1]["ceiling"]], [16_384, 22_486]);
    assert_eq!([&by_seq[0]["bound"], &by_seq[1]["bound"]], ["at_least", "exact"]);
    assert!(by_seq[0]["caveats"].as_str().unwrap().contains("reset"));
}

#[test]
fn labels_that_look_alike_are_one_card_and_every_chart_is_valid_xml() {
    let mut sheet = Sheet::with_rounds().fill("label", "My card\u{ffff}");
    sheet.0[2] = sheet.clone().fill("label", "My\u{a0}card").0.remove(2);
    assert_eq!(table("", &[&sheet]), table("", &[&Sheet::with_rounds().fill("label", "My card")]));

    let (folder, file) =
        (tempfile::tempdir().unwrap(), sheet.set("adapter", "A\u{fffe}B").fill("label", "").file());
    for words in ["report --svg .", "report --svg . --label A\u{ffff}B"] {
        run(on(words, &[&file]).current_dir(&folder), 0);
        for entry in folder.path().read_dir().unwrap() {
            assert!(
                !std::fs::read_to_string(entry.unwrap().path()).unwrap().contains(['\u{fffe}', '\u{ffff}'])
            );
        }
    }
}

#[test]
fn a_fall_of_a_third_is_a_regression_with_rounds_and_cannot_be_judged_without() {
    let compared = |words: &str, sheet: Sheet, code| {
        unwrapped(&run(&mut on(words, &[&sheet.file(), &sheet.clone().faster(0.65).file()]), code).stdout)
    };
    assert!(
        compared("compare", Sheet::with_rounds(), 1)
            .contains("7 of 8 regressed. In 0 of 8, a figure could not be judged.")
    );
    let old = || Sheet::of("tests/fixtures/results/method-2/lavapipe-22-vulkan.csv");
    let summary = compared("compare", old(), 0);
    assert!(
        summary.contains("0 of 7 regressed. In 7 of 7, a figure could not be judged")
            && summary.contains("0.65 unclear"),
        "{summary}"
    );
    compared("compare --fail-on-unclear", old(), 1);
}

#[test]
fn a_run_that_shared_its_card_can_show_a_rise_but_not_a_fall() {
    let clean = Sheet::with_rounds();
    for (factor, verdict) in [(0.65, "0.65 unclear"), (1.5, "1.50 improved")] {
        let shared = clean.clone().faster(factor).set("shared_adapter", "true");
        let printed = run(&mut on("compare", &[&clean.file(), &shared.file()]), 0).stdout;
        assert!(printed.contains(verdict), "{printed}");
    }
}

#[test]
fn a_speed_with_rounds_is_not_hidden_by_an_older_run_with_a_lower_ceiling() {
    let memory = || Sheet::with_rounds().keep("workload", |name| name == "memory");
    let lowered = |bytes: &str| {
        bytes
            .parse::<u64>()
            .map(|bytes| if bytes > 100 << 20 { bytes - (2 << 20) } else { bytes })
            .unwrap()
            .to_string()
    };
    let older = memory()
        .keep("round", str::is_empty)
        .fill("speed_at", "")
        .set("run_id", "2001")
        .change("bytes", lowered);
    let [both, new] =
        [table("", &[&older, &memory()]), table("", &[&memory()])].map(|mut rows| rows.remove(0));
    assert_eq!((mib(&both) + 2, &both["run_id"]), (mib(&new), &"2001".into()));
    for column in ["speed", "speed_low", "speed_at", "speed_run_id", "caveats"] {
        assert_eq!(both[column], new[column], "{column}");
    }
}

#[test]
fn a_run_without_a_name_for_a_test_leaves_it_the_name_that_it_has() {
    let unnamed = Sheet::with_rounds().fill("test_name", "").set("run_id", "9999");
    assert!(table("", &[&Sheet::with_rounds(), &unnamed]).iter().any(|row| row["test"] == "small prompt"));
}

#[test]
fn a_driver_that_goes_wrong_past_its_ceiling_has_a_caveat_in_the_table_and_the_gate() {
    let clean = || Sheet::with_rounds().keep("workload", |name| name == "memory");
    let mut wrong = clean();
    let (status, attempt) =
        ["status", "attempt"].map(|name| wrong.0[0].iter().position(|column| column == name).unwrap()).into();
    for mut row in clean().keep("status", |status| status == "driver_oom").0.into_iter().skip(1) {
        row[attempt] = "2".into();
        wrong.0.push(row);
    }
    wrong
        .0
        .iter_mut()
        .filter(|row| row[status] == "driver_oom")
        .for_each(|row| row[status] = "wrong_result".into());
    assert_eq!(table("", &[&wrong])[0]["caveats"].as_str().unwrap().split('+').next(), Some("wrong_past"));
    assert!(
        run(&mut on("compare", &[&clean().file(), &wrong.file()]), 0).stdout.contains("wrong_past (new)")
    );
}

#[test]
fn a_run_that_cannot_be_resumed_is_left_as_it_was() {
    let old = Sheet::of("tests/fixtures/results/method-2/lavapipe-22-vulkan.csv");
    let file = old.file();
    assert!(run(&mut on("run --resume", &[&file]), 2).stderr.contains("earlier"));
    assert_eq!(std::fs::read_to_string(&file).unwrap(), old.text());
}

#[test]
fn a_search_that_ran_out_of_time_says_so_in_print_and_fails_a_gate_on_missing_cells() {
    let whole = Sheet::new().keep("workload", |name| name == "memory");
    let mut short = whole.clone();
    short.0.truncate(3);
    short.0[2] = short.clone().set("status", "time_limit").set("evidence", "").0.remove(2);
    let (whole, short) = (whole.file(), short.file());
    let table = run(&mut on("table --format markdown", &[&short]), 0).stdout;
    assert!(table.contains("out_of_time: --time-limit ended the search"), "{table}");
    let gate = run(&mut on("compare --fail-on-missing", &[&whole, &short]), 1).stdout;
    assert!(unwrapped(&gate).contains("The new side has 1 unfinished"), "{gate}");
    run(&mut on("compare --fail-on-missing", &[&short, &short]), 0);
}
