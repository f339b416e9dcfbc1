//! A driver that cannot compile a kernel, or compiles it wrongly. On these cards that is every kernel of 256 lanes.

use std::process::Command;

use crate::common::{rows, run, unwrapped};
use crate::linux::on_card;

const FAULTS: [&str; 3] = ["refuse-kernel", "crash-kernel", "miscompile-kernel"];
/// The cap leaves no room for the roofline's copy, which would be tuned too. Exact GELU has only FMAs, which
/// these cards get right.
const GELU: &str = "bench gelu --activation gelu-tanh --seq 8 --max-memory 64MiB";

fn with_cache(mut command: Command, cache: &tempfile::TempDir) -> Command {
    command.env("VRAMCEIL_CACHE_DIR", cache.path());
    command
}

#[test]
fn the_next_variant_gives_a_right_result_with_or_without_tuning_and_the_row_says_so() {
    for fault in FAULTS {
        let cache = tempfile::tempdir().unwrap();
        // The second tuned run finds the first one's winners.
        for flag in ["--no-tune", "", ""] {
            let row = rows(&mut with_cache(on_card(&format!("{GELU} {flag}"), 0, fault), &cache)).remove(0);
            assert_eq!(
                [&row["status"], &row["failed_kernels"]],
                ["ok", "map:stream-256x16"],
                "{fault} {flag}"
            );
            assert!(row["kernel"].as_str().unwrap().starts_with("stream-128"), "{row}");
        }
    }
}

/// Only the gradient of GELU has a third buffer, so the tuner's trial passes.
#[test]
fn a_kernel_that_passes_its_trial_and_fails_in_the_workload_is_replaced_too() {
    for fault in FAULTS {
        let mut search =
            on_card("ceiling gelu --pass train --seq 8 --batch 1 --max-memory 1MiB --no-tune", 0, fault);
        let row = rows(search.env("VIRTUAL_CARD_BINDING", "3")).remove(0);
        assert!(row["ceiling"].as_u64() > Some(0) && row["speed"].is_f64(), "{row}");
        assert!(row["caveats"].as_str().unwrap().contains("kernel_failed"), "{row}");
    }
}

#[test]
fn a_kernel_that_the_user_named_is_never_replaced() {
    for (fault, status) in FAULTS.into_iter().zip(["device_lost", "crashed", "wrong_result"]) {
        let ran = run(&mut on_card(&format!("{GELU} --kernel stream-256x16 --format json"), 0, fault), 1);
        assert_eq!(ran.json()[0]["status"], status);
        assert!(!unwrapped(&ran.stderr).contains("is not used"), "{}", ran.stderr);
    }
}
