//! Pauses and stray signals, which say nothing of the card.

use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::common::{Ran, read_csv, run};
use crate::linux::{Family, on_card, row_count, start, wait_until};

const MIB: u64 = 1 << 20;
/// What a card of 100 MiB holds beside the harness's own buffers.
const CEILING: u64 = 92 * MIB;

fn search(flags: &str) -> Command {
    on_card(&format!("ceiling memory --max-memory 512MiB --format json {flags}"), 100, "refuse")
}

/// Runs the search, and after each of its first rows hands `disturb` the parent and a worker.
fn disturbed(mut command: Command, file: &Path, disturb: impl Fn(usize, Pid, Pid)) -> Value {
    let family = Family::mark(command.arg("--out").arg(file));
    let child = start(&mut command);
    let parent = Pid::from_child(&child);
    for rows_before in [1, 2] {
        let mut worker = None;
        wait_until("a worker is at work", || {
            worker = family.pids().into_iter().find(|&pid| pid != parent);
            worker.is_some() && row_count(file) >= rows_before
        });
        disturb(rows_before, parent, worker.unwrap());
    }
    Ran::expect(child.wait_with_output().unwrap(), 0).json().remove(0)
}

fn signal(pids: &[Pid], signal: Signal) {
    // A worker may have ended meanwhile.
    pids.iter().for_each(|&pid| _ = kill_process(pid, signal));
}

#[test]
fn a_pause_longer_than_the_timeout_is_neither_a_hang_nor_slowness() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let found = disturbed(search("--probe-timeout 4"), file.path(), |turn, parent, worker| {
        let stopped = if turn == 1 { vec![parent, worker] } else { vec![worker] };
        signal(&stopped, Signal::STOP);
        sleep(Duration::from_secs(5));
        signal(&stopped, Signal::CONT);
    });
    assert_eq!((&found["ceiling"], &found["stopped_by"]), (&json!(CEILING), &json!("driver_oom")));
    let slowest_ns = read_csv(file.path()).iter().filter_map(|row| row["p75_ns"].parse::<u64>().ok()).max();
    assert!(slowest_ns < Some(5_000_000_000));
}

#[test]
fn a_stray_signal_is_on_record_and_sets_no_ceiling() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let found = disturbed(search(""), file.path(), |turn, _, worker| {
        signal(&[worker], if turn == 1 { Signal::KILL } else { Signal::TERM });
    });
    assert_eq!((&found["ceiling"], &found["bound"]), (&json!(CEILING), &json!("exact")));
    assert!(read_csv(file.path()).iter().any(|row| row["status"] == "killed"));
}

#[test]
fn a_longer_timeout_reopens_a_hung_search_and_lifts_its_cap() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let suite = "run --adapter 0 --max-memory 13MiB --step-limit 0.01 --no-tune --probe-timeout 2 --out";
    let hung = run(on_card(suite, 20, "hang").arg(file.path()).args(["--format", "json"]), 1).json();
    assert_eq!([&hung[0]["stopped_by"], &hung[1]["stopped_by"]], ["hung", "budget"]);

    let resume = |flags, code| {
        run(
            on_card(&format!("run --adapter 0 --format json {flags} --resume"), 20, "never").arg(file.path()),
            code,
        )
        .json()
    };
    assert_eq!(resume("", 1)[0]["stopped_by"], "hung");
    let reopened = resume("--probe-timeout 600", 0);
    assert_eq!(
        (&reopened[0]["ceiling"], &reopened[0]["stopped_by"]),
        (&json!(13 * MIB), &json!("max_memory"))
    );
    assert_eq!((&reopened[1]["ceiling"], &reopened[1]["stopped_by"]), (&json!(1), &json!("max_memory")));
}
