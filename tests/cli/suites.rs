//! Choosing what `run` runs.

use serde_json::Value;
use tempfile::TempDir;

use crate::common::{path, read_csv, rows, run, unwrapped, vramceil};
use crate::sheet::{Sheet, on};

const SUITE: &str = "# Two searches, of which the second has two lengths.
[[search]]
workload = \"memory\"

[[search]]
workload = \"ffn\"
pass = \"train\"
hidden = 32
ffn = 64
seq = [128, \"1k\"]
checkpoint = false
";
const SMALL: &str = "--adapter 0 --max-memory 8MiB --no-tune --step-limit 0.000001";

fn folder_with(suite: impl AsRef<[u8]>) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("own.toml"), suite).unwrap();
    folder
}

fn listed(folder: &TempDir) -> Vec<Value> {
    rows(vramceil("run --list --suite").arg(folder.path().join("own.toml")))
}

#[test]
fn a_suite_from_a_file_runs_shows_its_progress_and_resumes() {
    let folder = folder_with(SUITE);
    let here = |words: &str, code| run(vramceil(words).current_dir(&folder), code);
    let first = here(&format!("run --suite own.toml --out rows.csv --label =Mine --format json {SMALL}"), 0);
    let seqs: Vec<_> = first.json().iter().map(|search| search["seq"].as_u64()).collect();
    assert_eq!(seqs, [None, Some(128), Some(1024)]);
    assert!(
        first.stderr.contains("[1/3] memory") && first.stderr.contains("[3/3] ffn train"),
        "{}",
        first.stderr
    );

    assert!(here("run --resume rows.csv", 2).stderr.contains("add --suite FILE"));
    assert!(
        here("run --resume rows.csv --suite own.toml --label Other", 2).stderr.contains("keeps the label")
    );
    std::fs::write(folder.path().join("other.toml"), "[[bench]]\nworkload = 'gelu'").unwrap();
    assert!(
        here("run --resume rows.csv --suite other.toml", 2).stderr.contains("none of this suite's tests")
    );
    let resumed = here("run --resume rows.csv --suite own.toml --max-memory 12MiB --format json", 0).json();
    assert_eq!(resumed[0]["ceiling"], 12 << 20);
    let probes = read_csv(&folder.path().join("rows.csv"));
    assert!(probes.iter().all(|row| row["label"] == "'=Mine" && row["command"] == "run --suite"));
    assert!(here("table rows.csv", 0).stdout.contains("\n  =Mine "));
}

#[test]
fn part_of_a_suite_resumes_as_that_part() {
    let folder = tempfile::tempdir().unwrap();
    let workloads = |words: &str| {
        let searches = rows(vramceil(&format!("run {words} {SMALL}")).current_dir(&folder));
        searches.iter().map(|search| search["workload"].as_str().unwrap().to_string()).collect::<Vec<_>>()
    };
    assert_eq!(workloads("--quick --only gelu,memory --out rows.csv"), ["memory", "gelu"]);
    assert_eq!(workloads("--resume rows.csv"), ["memory", "gelu"]);
}

#[test]
fn a_run_resumes_on_a_heap_that_differs_by_a_page_and_not_on_one_of_half_the_size() {
    let folder = tempfile::tempdir().unwrap();
    run(vramceil(&format!("run --quick --only memory --out rows.csv {SMALL}")).current_dir(&folder), 0);
    let resume = |change: fn(u64) -> u64, code| {
        let sheet = Sheet::of(folder.path().join("rows.csv").to_str().unwrap());
        let file = sheet.change("heap_bytes", |heap| change(heap.parse().unwrap()).to_string()).file();
        run(&mut on("run --no-tune --resume", &[&file]), code).stderr
    };
    resume(|heap| heap + 4096, 0);
    assert!(resume(|heap| heap / 2, 2).contains("that run had a card of"));
}

#[test]
fn a_mistake_in_a_suite_is_named_by_its_line_before_any_work() {
    for (right, wrong, message) in [
        ("hidden = 32", "hiden = 32", "line 8: a search has no key `hiden` the keys are workload, grow,"),
        ("hidden = 32", "hidden = -1", "line 8: `hidden` cannot be \"-1\" give a whole number"),
        ("hidden = 32", "hidden = 1,024", "line 8: "),
        ("\"train\"", "\"trian\"", "line 7: `pass` cannot be \"trian\" choose from infer, train"),
        ("\"train\"", "“train”", "line 7: "),
        ("\"ffn\"", "\"absent.json\"", "line 6: absent.json: no such file"),
        ("\"train\"", "[\"train\"]", "line 7: `pass` takes no list"),
        ("false", "\"no\"", "line 11: `checkpoint` is a switch"),
        ("ffn = 64", "grow = \"layers\"", "line 5: ffn has no axis layers"),
        ("workload = \"memory\"", "", "line 2: this search has no `workload`"),
        ("# Two", "[[search]]\nworkload = 'memory'\n#", "line 4: this repeats the search on line 1"),
        ("[[search]]\nworkload = \"memory\"", "[[serch]]", "line 2: unknown field `serch`"),
        (SUITE, "", "line 1: the file has no search"),
        ("[[search]]\nworkload = \"ffn\"", "[[bench]]\ngrow = 'seq'", "line 6: a bench has no key `grow`"),
        (
            "checkpoint = false",
            "[[bench]]\nworkload = 'gelu'\nname = 'Memory'",
            "line 11: this repeats the name",
        ),
        ("[[search]]\n", "[[search]]\nname = ''\n", "line 3: `name` cannot be"),
        (
            SUITE,
            "[[bench]]\nworkload = 'gelu'\nname = 'A'\n[[bench]]\nworkload = 'ffn'\nname = 'a'",
            "line 4: this repeats the name",
        ),
    ] {
        let folder = folder_with(SUITE.replace(right, wrong));
        let ran = run(vramceil("run --suite own.toml").current_dir(&folder), 2);
        assert!(unwrapped(&ran.stderr).starts_with(&format!("error: own.toml, {message}")), "{}", ran.stderr);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}

#[test]
fn a_key_that_has_no_effect_or_may_be_misread_is_named_and_the_suite_still_runs() {
    let folder = folder_with(
        "[[search]]\nworkload = 'bert-base'\noptimizer = 'sgd'\ngrow = 'seq'\nseq = 9999\n\
         [[search]]\nworkload = 'ffn'\nlayers = 40\nwindow = 128\nseq = 1.000\nhidden = 64.0",
    );
    let ran = run(vramceil("run --list --suite own.toml").current_dir(&folder), 0);
    let expected = [
        "line 3: `optimizer` has no effect",
        "line 5: `seq` is 9999, which is no size of this search, so the speed is measured at 512",
        "line 8: `layers` has no effect",
        "line 9: `window` has no effect",
        "line 10: `seq` has 1.000, which is read as 1",
    ];
    assert_eq!(ran.stderr.lines().count(), expected.len(), "{}", ran.stderr);
    assert!(ran.stderr.lines().zip(expected).all(|(line, part)| line.contains(part)), "{}", ran.stderr);
    assert!(
        run(&mut vramceil("bench gelu --layers 2 --max-memory 1KiB"), 1)
            .stderr
            .contains("--layers has no effect")
    );
}

/// This test keeps a promise to users: the fixture never changes, and every later version runs all of it.
#[test]
fn a_released_suite_has_all_its_searches_and_each_gets_a_reference_size() {
    let ran =
        run(vramceil("run --list --format json --suite").arg(path("tests/fixtures/released-suite.toml")), 0);
    assert_eq!((ran.json().len(), ran.stderr.as_str()), (19, ""));
    assert!(ran.json().iter().all(|search| search["axis"].is_string() && search["speed_at"].is_u64()));
}

#[test]
fn a_name_with_a_comma_can_be_chosen() {
    let folder =
        folder_with("[[bench]]\nworkload = 'gelu'\nname = 'GELU, small'\n[[search]]\nworkload = 'memory'");
    let found = rows(vramceil("run --list --suite own.toml --only").arg("GELU, small").current_dir(&folder));
    assert_eq!((found.len(), &found[0]["test"]), (1, &"GELU, small".into()));
}

#[test]
fn a_suite_saved_on_windows_has_the_same_searches() {
    let text = format!("\u{feff}{}", SUITE.replace('\n', "\r\n"));
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into_bytes(), utf16] {
        assert_eq!(listed(&folder_with(bytes)), listed(&folder_with(SUITE)));
    }
}

#[test]
fn a_suite_finds_a_model_beside_it() {
    let folder = folder_with("[[search]]\nworkload = 'mine.json'\nkv_dtype = 'q8_0'\npass = 'decode'");
    std::fs::copy(path("models/presets/qwen3-0.6b.json"), folder.path().join("mine.json")).unwrap();
    let search = listed(&folder).remove(0);
    assert_eq!([&search["workload"], &search["kv_dtype"], &search["axis"]], ["mine", "q8_0", "seq"]);
}

#[test]
fn the_suite_in_the_manual_is_valid() {
    let manual = std::fs::read_to_string(path("docs/suites.md")).unwrap();
    let example = manual.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(listed(&folder_with(example)).len(), 7);
}

#[cfg(target_os = "linux")]
#[test]
fn the_quick_suite_finds_exact_ceilings_on_a_small_card() {
    let folder = tempfile::tempdir().unwrap();
    let mut quick = crate::linux::on_card("run --quick --no-tune --step-limit 0.000001", 120, "refuse");
    let searches = rows(quick.current_dir(&folder));
    assert!(
        searches[..5].iter().all(|search| search["bound"] == "exact" && search["ceiling"].as_u64() > Some(0))
    );
    let table = unwrapped(&run(vramceil("table results").current_dir(&folder), 0).stdout);
    assert!(table.contains("llvmpipe 0 tokens needs 4."), "{table}");
    assert_eq!(searches.len(), 7);
    let read_back = rows(vramceil("table results").current_dir(&folder));
    for model in &searches[5..] {
        assert!(read_back.contains(model), "{model}");
        assert_eq!((&model["ceiling"], &model["bound"]), (&0.into(), &"exact".into()));
    }

    // The guard kept the model from being tried, but the card's measured memory shows that it cannot fit.
    let mut compare = vramceil("compare");
    compare
        .arg(path("tests/fixtures/results/method-2/lavapipe-22-vulkan.csv"))
        .arg("results")
        .current_dir(&folder);
    let changes = unwrapped(&run(&mut compare, 1).stdout);
    assert!(changes.contains(" 0 tokens 0.00 REGRESSED") && !changes.contains("untried"), "{changes}");
}
