//! Naming, ordering and ranking the cards of a table or a report.

use tempfile::NamedTempFile;

use crate::common::{rows, run, unwrapped};
use crate::sheet::{Sheet, on};

/// A GPU that holds `1 / divisor` of the fixture's memory, and reads it `divisor` times as slowly.
fn gpu(name: &str, divisor: u64) -> NamedTempFile {
    let sheet = Sheet::new().keep("workload", |name| name == "memory").set("adapter_kind", "discrete");
    let divided = |cell: &str| (cell.parse::<f64>().unwrap() / divisor as f64).to_string();
    let sheet =
        ["bytes", "planned_bytes", "gbps"].iter().fold(sheet, |sheet, name| sheet.change(name, divided));
    sheet.set("adapter", name).set("run_id", &format!("{name}{divisor}")).file()
}

fn printed(words: &str, files: &[&NamedTempFile]) -> String {
    unwrapped(&run(&mut on(words, files), 0).stdout)
}

#[test]
fn cards_keep_the_order_of_their_files_and_have_a_ratio_to_the_best() {
    let (small, large) = (gpu("Zeta", 2), gpu("Alpha", 1));
    let table = printed("table --format markdown", &[&small, &large]);
    assert!(table.contains("| workload | Zeta | Alpha | what it does |"), "{table}");
    assert!(table.contains("| memory | 46 MiB (0.50×) | 92 MiB (best) | Fills memory"), "{table}");
    assert!(printed("table", &[&large, &small]).contains("Alpha 92 MiB best"));
    assert_eq!(rows(&mut on("table", &[&large, &small]))[0]["adapter"], "Alpha");
}

#[test]
fn a_baseline_takes_the_place_of_the_best_and_must_name_one_rival() {
    let (small, large, software) = (gpu("Zeta-8GB", 2), gpu("Alpha-16GB", 1), Sheet::new().file());
    let table = printed("table --format markdown --baseline zeta", &[&small, &large]);
    assert!(table.contains("| memory | 46 MiB (baseline) | 92 MiB (2.00×) |"), "{table}");
    assert!(table.contains("Ratios are to Zeta-8GB."), "{table}");
    for (wanted, cause) in [("Beta", "names none"), ("GB", "more than one"), ("llvmpipe", "never ranked")] {
        let said =
            run(&mut on(&format!("table --baseline {wanted}"), &[&small, &large, &software]), 2).stderr;
        assert!(said.contains(cause) && said.contains(r#"one of "Zeta-8GB", "Alpha-16GB""#), "{said}");
    }
    let mut two_software =
        on("table --label GPU --label CPU1 --label CPU2 --baseline CPU", &[&small, &software, &software]);
    assert!(unwrapped(&run(&mut two_software, 2).stderr).contains("only without the GPUs' files"));
    assert!(!printed("table --baseline zeta", &[&small, &software]).contains("Ratios are to Zeta"));
}

#[test]
fn speeds_at_different_sizes_have_no_ratio_and_no_winner() {
    let (small, large) = (gpu("Small", 2), gpu("Large", 1));
    let table = printed("table --format markdown", &[&small, &large]);
    assert!(table.contains("GB/s (at 64 MiB) | at 32 MiB; not the card's bandwidth |"), "{table}");
    assert!(rows(&mut on("compare --threshold 100%", &[&small, &large]))[0]["speed_ratio"].is_null());
}

#[test]
fn a_speed_is_the_best_only_if_its_interval_lies_above_the_others() {
    let gelu = |factor| {
        Sheet::with_rounds()
            .keep("axis", |axis| axis == "batch")
            .keep("workload", |name| name == "gelu")
            .faster(factor)
    };
    let has_best = |sheets: [Sheet; 2]| {
        let table = printed(
            "table --format markdown --label A --label B",
            &sheets.each_ref().map(Sheet::file).each_ref(),
        );
        table.contains("; best)") || table.contains("/s (best)")
    };
    assert!(has_best([gelu(1.0), gelu(0.8)]) && !has_best([gelu(1.0), gelu(0.95)]));
    assert!(!has_best(
        [1.0, 0.5].map(|factor| gelu(factor).keep("round", |round| ["", "1"].contains(&round)))
    ));
}

#[test]
fn labels_tell_cards_of_one_model_apart() {
    let (small, large) = (gpu("Card", 2), gpu("Card", 1));
    assert_eq!(rows(&mut on("table", &[&small, &large])).len(), 1);
    let labelled = rows(&mut on("table --label Stock --label Tuned", &[&small, &large]));
    assert_eq!([&labelled[0]["label"], &labelled[1]["label"]], ["Stock", "Tuned"]);
    assert_eq!(labelled[0]["adapter"], "Card");
    for (words, fix) in
        [("table --label One", "once for each file"), ("table --label= --label=b", "from 1 to 60")]
    {
        assert!(run(&mut on(words, &[&small, &large]), 2).stderr.contains(fix));
    }
}

#[test]
fn labels_and_titles_stay_text() {
    const TEXT: &str = "=a|<b>*\"c\"&";
    let (file, names) = (gpu("Card", 1), format!("--label {TEXT} --title {TEXT}"));
    assert!(
        printed(&format!("table --format csv {names}"), &[&file]).contains(r#" "'=a|<b>*""c""&",memory,"#)
    );
    let command = rows(&mut on(&format!("table {names}"), &[&file])).remove(0)["reproduce"].take();
    assert!(shlex::split(command.as_str().unwrap()).unwrap().contains(&TEXT.into()), "{command}");
    let markdown = printed(&format!("table --format markdown {names}"), &[&file]);
    assert!(markdown.starts_with(r#"## =a\|\<b\>\*"c"\&"#) && !markdown.contains("<b>"), "{markdown}");

    let folder = tempfile::tempdir().unwrap();
    run(on(&format!("report --svg . {names}"), &[&Sheet::new().file()]).current_dir(&folder), 0);
    let written: Vec<_> = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(written.len() >= 4);
    for path in written {
        let text = std::fs::read_to_string(&path).unwrap();
        assert!(text.contains("=a|&lt;b&gt;*&quot;c&quot;&amp;") && !text.contains("<b>"), "{path:?}");
    }
}

#[test]
fn a_report_never_ranks_a_software_adapter_against_a_gpu() {
    let (folder, software) = (tempfile::tempdir().unwrap(), Sheet::new().file());
    run(on("report --svg .", &[&software, &gpu("Small", 4), &gpu("Large", 2)]).current_dir(&folder), 0);
    let chart = std::fs::read_to_string(folder.path().join("usable-memory-memory.svg")).unwrap();
    for text in [">23 MiB (0.50×)<", ">46 MiB (best)<", ">llvmpipe (software)<", ">92 MiB<"] {
        assert!(chart.contains(text), "{text}: {chart}");
    }
}

#[test]
fn the_speed_in_a_headline_is_of_a_test_that_most_cards_were_timed_on() {
    let speeds_in_headline = |second: Sheet| {
        let (folder, files) = (tempfile::tempdir().unwrap(), [Sheet::with_rounds().file(), second.file()]);
        run(on("report --out page.html --label A --label B", &files.each_ref()).current_dir(&folder), 0);
        let page = std::fs::read_to_string(folder.path().join("page.html")).unwrap();
        let subjects = page.split("<dt>Speed <small>").skip(1);
        Vec::from_iter(subjects.map(|rest| rest.split_once("</small>").unwrap().0.to_lowercase()))
    };
    let without_attention = Sheet::with_rounds().keep("workload", |name| name != "attention");
    for (second, test) in [(Sheet::with_rounds(), "attention"), (without_attention, "feed-forward")] {
        let subjects = speeds_in_headline(second);
        assert!(subjects.len() == 2 && subjects.iter().all(|subject| subject.contains(test)), "{subjects:?}");
    }
}
