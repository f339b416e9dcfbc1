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
fn speeds_are_compared_at_a_size_that_every_card_ran() {
    let (small, large) = (gpu("Small", 2), gpu("Large", 1));
    let table = printed("table --format markdown", &[&small, &large]);
    assert!(table.contains("GB/s (best) | at 16 MiB to 32 MiB |"), "{table}");
}

#[test]
fn one_disturbed_probe_does_not_decide_a_speed() {
    let steady = || Sheet::new().keep("workload", |name| name == "memory").set("gbps", "10");
    let mut disturbed = steady().set("run_id", "disturbed");
    let at_ceiling = disturbed.0.iter().position(|row| row.contains(&(92 << 20).to_string())).unwrap();
    disturbed.0[at_ceiling] = disturbed.clone().set("gbps", "1").0.remove(at_ceiling);
    let table =
        printed("table --format markdown --label A --label B", &[&steady().file(), &disturbed.file()]);
    assert!(table.contains("| 10.0 GB/s (equal) | 10.0 GB/s (equal) |"), "{table}");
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
    assert!(printed(&format!("table --format csv {names}"), &[&file]).ends_with(r#","'=a|<b>*""c""&""#));
    let markdown = printed(&format!("table --format markdown {names}"), &[&file]);
    assert!(markdown.starts_with(r#"## =a\|\<b\>\*"c"\&"#) && !markdown.contains("<b>"), "{markdown}");

    let folder = tempfile::tempdir().unwrap();
    run(on(&format!("report --svg . {names}"), &[&file]).current_dir(&folder), 0);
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
