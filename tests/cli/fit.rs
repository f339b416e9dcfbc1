//! `fit`, which must work with no driver.

use std::process::Command;

use crate::common::{path, run, unwrapped, vramceil};
use crate::sheet::FIXTURE;

fn fit(words: &str) -> Command {
    let mut command = vramceil(&format!("fit {words}"));
    command.env("WGPU_BACKEND", "noop");
    command
}

#[test]
fn each_piece_of_advice_added_to_the_command_fits() {
    let cases = [
        "gpt2-medium --pass train --attention eager --seq 1024 --batch 4 --memory 12GiB",
        "llama-3-8b --pass train --batch 4 --seq 2048 --memory 24GiB",
        "mistral-7b --batch 8 --seq 8192 --dtype f32 --memory 40GiB",
        "bert-base --pass train --attention naive --batch 64 --memory 4GiB --runtime wgpu",
    ];
    for words in cases {
        let found = run(&mut fit(&format!("{words} --format json")), 1).object();
        let advice = found["advice"].as_array().unwrap();
        assert!(!advice.is_empty(), "{words}");
        for advice in advice {
            let again =
                run(&mut fit(&format!("{words} {} --format json", advice["flags"].as_str().unwrap())), 0);
            assert_eq!(again.object()["peak_bytes"], advice["peak_bytes"], "{words}: {advice}");
        }
    }
}

#[test]
fn the_answer_names_its_runtime_and_fits_80_columns() {
    for (runtime, label) in [("pytorch", "PyTorch, estimated"), ("wgpu", "wgpu, as vramceil plans it")] {
        let ran = run(
            &mut fit(&format!(
                "bert-base --optimizer adamw --batch 256 --memory 8G --table --runtime {runtime}"
            )),
            1,
        );
        assert!(
            unwrapped(&ran.stdout).contains(label) && ran.stdout.contains("largest batch"),
            "{}",
            ran.stdout
        );
        assert!(ran.stdout.lines().all(|line| line.chars().count() <= 80), "{}", ran.stdout);
    }
}

#[test]
fn the_memory_can_come_from_results() {
    let found = run(fit("gelu --runtime wgpu --format json --results").arg(path(FIXTURE)), 0).object();
    let table = run(vramceil("table --format json").arg(path(FIXTURE)), 0).json();
    assert_eq!(found["capacity_bytes"], table[0]["full_speed_ceiling"]);
    for (selector, code) in [("lavapipe", 0), ("vulkan", 0), ("gl", 2)] {
        run(fit(&format!("gelu --runtime wgpu --adapter {selector} --results")).arg(path(FIXTURE)), code);
    }
}

#[test]
fn bad_input_names_the_fix() {
    let cases = [
        ("gpt2", "--memory 8GiB"),
        ("gpt2 --memory 8", "8GiB"),
        ("gpt2 --memory 8G --seq 512,4096", "try --seq 1024"),
        ("llama-3-8b --memory 24G --seq 8,192", "write 8192"),
        ("gpt2 --memory 8G --batch 1,128", "--batch 1128"),
        ("ffn --memory 8G", "--runtime wgpu"),
        ("gpt2 --memory 8G --runtime wgpu --lora 8", "--runtime pytorch"),
        ("gpt2 --memory 8G --pass infer --amp", "--pass train"),
        ("ctrl --memory 8G --checkpoint", "leave --checkpoint out"),
        ("gpt2 --memory 8G --overhead lots", "512MiB"),
    ];
    for (words, fix) in cases {
        let ran = run(&mut fit(words), 2);
        assert!(ran.stderr.contains(fix), "{words}: {}", ran.stderr);
    }
}
