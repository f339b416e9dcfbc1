//! What a run may not do to the machine or to its results, however it ends.

use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::common::{Ran, read_csv, rows, run, unwrapped, vramceil};
use crate::linux::{Family, adapter, on_card, row_count, start, under_ulimit, wait_until};
use crate::sheet::Sheet;

const SUITE: &str = "run --adapter 0 --max-memory 70MiB --step-limit 0.1 --no-tune";

/// Starts a run that hangs in its third probe, and waits for the two before it.
fn start_hanging(command: &mut Command, file: &Path) -> Child {
    let child = start(command.args(["--probe-timeout", "600", "--out"]).arg(file));
    wait_until("two probes are done", || row_count(file) == 2);
    child
}

#[test]
fn a_hung_worker_is_expendable_and_dies_with_its_parent() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut command = on_card(SUITE, 60, "hang");
    let family = Family::mark(&mut command);
    let mut parent = start_hanging(&mut command, file.path());

    let workers: Vec<_> =
        family.members().into_iter().filter(|p| !p.ends_with(parent.id().to_string())).collect();
    assert_eq!(workers.len(), 1);
    let read = |name| std::fs::read_to_string(workers[0].join(name)).unwrap();
    assert_eq!(read("oom_score_adj").trim(), "1000");
    let limits = read("limits");
    let core_limit = limits.lines().find(|line| line.starts_with("Max core file size")).unwrap();
    assert_eq!(core_limit.split_whitespace().nth(4), Some("0"));

    parent.kill().unwrap();
    parent.wait().unwrap();
    wait_until("the worker is gone", || family.members().is_empty());
}

#[test]
fn ctrl_c_prints_the_table_so_far_and_a_second_run_is_told_of_the_first() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("my rows.csv");
    std::fs::write(&file, "").unwrap();
    let mut command = on_card(SUITE, 60, "hang");
    let family = Family::mark(command.env("TMPDIR", folder.path()));
    let first = start_hanging(&mut command, &file);

    let second = || {
        run(on_card("bench memory --bytes 1MiB --format json", 60, "never").env("TMPDIR", folder.path()), 0)
    };
    let beside = second();
    assert!(beside.stderr.contains("another vramceil run"), "{}", beside.stderr);
    assert_eq!(beside.json()[0]["shared_adapter"], true);

    kill_process(Pid::from_child(&first), Signal::INT).unwrap();
    let ran = Ran::expect(first.wait_with_output().unwrap(), 130);
    assert!(ran.stdout.contains("≥ 32 MiB") && ran.stdout.contains("unfinished"), "{}", ran.stdout);
    assert!(ran.stderr.contains(&format!("run --resume '{}'", file.display())), "{}", ran.stderr);
    assert_eq!(read_csv(&file).len(), 2);
    assert!(family.members().is_empty());
    assert_eq!(second().json()[0]["shared_adapter"], false);
}

#[test]
fn a_suite_killed_at_random_moments_resumes_to_the_same_rows() {
    const SMALL_SUITE: &str = "run --adapter 0 --max-memory 30MiB --step-limit 0.1 --no-tune";
    let (killed, whole) = (tempfile::NamedTempFile::new().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let expected = rows(vramceil(SMALL_SUITE).arg("--out").arg(whole.path()));
    for _ in 0..8 {
        let mut child = start(vramceil(SMALL_SUITE).arg("--resume").arg(killed.path()));
        std::thread::sleep(Duration::from_millis(fastrand::u64(..2500)));
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(read_csv(killed.path()).len(), row_count(killed.path()));
    }
    // With no flags, the limits come from the file.
    let words = if row_count(killed.path()) > 0 { "run --adapter 0" } else { SMALL_SUITE };
    let resumed = rows(vramceil(words).arg("--resume").arg(killed.path()));
    let ceilings =
        |found: &[serde_json::Value]| found.iter().map(|row| row["ceiling"].clone()).collect::<Vec<_>>();
    assert_eq!(ceilings(&resumed), ceilings(&expected));

    let probes = read_csv(killed.path());
    assert!(probes.iter().all(|row| row["run_id"] == probes[0]["run_id"]));
    run(vramceil(words).arg("--resume").arg(killed.path()), 0);
    assert_eq!(read_csv(killed.path()), probes, "a finished run has nothing to add");

    let raised = rows(vramceil("run --adapter 0 --max-memory 31MiB --resume").arg(killed.path()));
    assert_eq!(raised[0]["ceiling"], 31 << 20);
    let table = unwrapped(&run(vramceil("table").arg(killed.path()), 0).stdout);
    assert!(table.contains("capped at 30.0 MiB or 31.0 MiB"), "{table}");
}

#[test]
fn a_run_that_is_joined_midway_warns_and_marks_its_rows() {
    let (folder, file) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let mut search = on_card("ceiling memory --max-memory 70MiB --out", 60, "kill");
    let first = start(search.arg(file.path()).env("TMPDIR", folder.path()));
    wait_until("a probe is done", || row_count(file.path()) > 0);
    kill_process(Pid::from_child(&first), Signal::STOP).unwrap();

    let other_rows = tempfile::NamedTempFile::new().unwrap();
    let mut second =
        start_hanging(on_card(SUITE, 60, "hang").env("TMPDIR", folder.path()), other_rows.path());
    kill_process(Pid::from_child(&first), Signal::CONT).unwrap();
    let ran = Ran::expect(first.wait_with_output().unwrap(), 0);
    second.kill().and_then(|()| second.wait()).unwrap();
    assert_eq!(ran.stderr.matches("another vramceil run").count(), 1, "{}", ran.stderr);
    let rows = read_csv(file.path());
    assert_eq!([&rows[0], &rows[rows.len() - 1]].map(|row| &row["shared_adapter"]), ["false", "true"]);
}

#[test]
fn a_released_file_loses_no_row_when_its_rewriting_is_killed_or_finds_the_disk_full() {
    let released = Sheet::new().text();
    let long = released.clone() + &released.split_once('\n').unwrap().1.repeat(200);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("rows.csv");
    let mut add = vramceil("bench memory --bytes 2MiB --max-memory 1MiB --out");
    std::fs::write(&file, &long).unwrap();

    run(&mut under_ulimit("-f 100", add.arg(&file)), 3);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    let mut child = start(&mut add);
    wait_until("the rewriting has begun", || {
        folder.path().read_dir().unwrap().count() > 1 || child.try_wait().unwrap().is_some()
    });
    child.kill().and_then(|()| child.wait()).unwrap();
    let rows_after_kill = read_csv(&file).len();
    assert!(rows_after_kill >= long.lines().count() - 1);

    run(&mut add, 1);
    assert_eq!(read_csv(&file).len(), rows_after_kill + 1);
}

#[test]
fn a_host_share_sets_the_guard_and_is_recorded() {
    let row = |share| {
        run(&mut on_card(&format!("bench memory --bytes 7TiB --format json {share}"), 0, "never"), 1)
            .json()
            .remove(0)
    };
    let (small, usual) = (row("--host-share 20%"), row(""));
    assert_eq!((small["host_share"].as_f64(), usual["host_share"].as_f64()), (Some(0.2), None));
    assert!(2 * small["host_guard_bytes"].as_u64().unwrap() < usual["host_guard_bytes"].as_u64().unwrap());
}

#[test]
fn a_full_disk_is_an_error_that_loses_no_earlier_row() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut command = vramceil("ceiling memory --max-memory 512MiB --out");
    let mut limited = under_ulimit("-f 3", command.arg(file.path()));
    let ran = run(limited.env("MESA_SHADER_CACHE_DISABLE", "true"), 3);
    assert!(ran.stderr.contains("the rows so far are intact"), "{}", ran.stderr);
    assert!(ran.stdout.contains("unfinished"), "{}", ran.stdout);
    assert!(!read_csv(file.path()).is_empty());
    assert!(std::fs::read_to_string(file.path()).unwrap().ends_with('\n'));
}

#[test]
fn a_software_adapter_is_never_asked_for_more_than_the_host_has() {
    let adapter = adapter("a software adapter", |adapter| adapter["adapter_kind"] == "software");
    let ran = run(
        &mut vramceil(&format!("bench memory --bytes 7TiB --max-memory 8TiB --format json {adapter}")),
        1,
    );
    assert_eq!(ran.json()[0]["status"], "host_guard");
}

#[test]
fn a_run_that_is_interrupted_before_its_first_row_offers_no_command_that_would_run_something_else() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = on_card("run --only memory --label mine --probe-timeout 600 --out rows.csv", 0, "hang");
    let child = start(command.current_dir(&folder));
    wait_until("the file is there", || folder.path().join("rows.csv").exists());
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let ran = Ran::expect(child.wait_with_output().unwrap(), 130);
    assert!(
        ran.stderr.contains("Nothing was measured") && !ran.stderr.contains("--resume"),
        "{}",
        ran.stderr
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_run_is_not_resumed_on_a_card_of_another_size() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let on = |mib, flag: &str, code| {
        let mut command = on_card(&format!("run --only memory --max-memory 1KiB {flag}"), mib, "refuse");
        run(command.arg(file.path()).env("VIRTUAL_CARD_DISCRETE", "1"), code).stderr
    };
    on(100, "--out", 1);
    let begun = row_count(file.path());
    assert!(on(200, "--resume", 2).contains("a card of 100 MiB"));
    assert!(on(100, "--resume", 1).contains("Measuring") && row_count(file.path()) == begun);
}
