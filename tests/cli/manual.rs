//! The examples of the README and the manual, and those in `--help`.

use crate::common::{path, run, vramceil};

/// A `console` block is a command, and then its output, in which a line of `...` stands for any lines.
fn console_blocks(page: &str) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(path(page)).unwrap().replace('\r', "");
    let blocks =
        text.split("```console\n$ vramceil ").skip(1).map(|block| block.split_once("```").unwrap().0);
    blocks
        .map(|block| block.split_once('\n').unwrap())
        .map(|(words, shown)| (words.into(), shown.into()))
        .collect()
}

#[test]
fn the_output_that_the_manual_shows_is_real() {
    let blocks = ["README.md", "docs/fit.md", "docs/explain.md"].map(console_blocks);
    assert!(blocks.iter().all(|blocks| !blocks.is_empty()));
    for (words, shown) in blocks.iter().flatten() {
        let code = i32::from(words.starts_with("fit") && shown.starts_with("Does not fit"));
        let printed = run(vramceil(words).current_dir(path("")), code).stdout;
        shown.split("...\n").fold(printed.as_str(), |rest, part| {
            rest.split_once(part)
                .unwrap_or_else(|| panic!("`{words}` prints\n{printed}\nwhich lacks\n{part}"))
                .1
        });
    }
}

/// Those that measure are run with a small cap, and a model is cut down to fit under it.
#[test]
fn the_commands_of_the_readme_run() {
    let readme = std::fs::read_to_string(path("README.md")).unwrap();
    let commands: Vec<_> = readme
        .split("```sh")
        .skip(1)
        .flat_map(|block| block.split("```").next().unwrap().lines())
        .filter_map(|line| line.strip_prefix("vramceil "))
        .collect();
    assert!(commands.len() >= 5);
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(path("tests/fixtures/oom-logs/tf-gpt2-345m.log"), folder.path().join("train.log")).unwrap();
    for line in commands {
        let words = line.split(['#', '>']).next().unwrap();
        let (flags, code) = match words.split(' ').next().unwrap() {
            "run" => ("--max-memory 1MiB --no-tune", 0),
            "ceiling" if words.contains("--pass decode") => (
                "--layers 1 --hidden 256 --ffn 256 --chunk 8 --max-memory 56MiB --step-limit 0.000001 --no-tune",
                0,
            ),
            "ceiling" => (
                "--layers 1 --hidden 12 --ffn 12 --attention naive --max-memory 16MiB --step-limit 0.000001 --no-tune",
                0,
            ),
            "bench" => ("--hidden 8 --ffn 8 --sustain 1 --max-memory 1MiB --no-tune", 0),
            // The examples with a memory are of steps that do not fit.
            "fit" => ("", i32::from(words.contains("--memory"))),
            // On a busy machine, two runs can differ by any speed.
            "compare" => ("--threshold 100%", 0),
            _ => ("", 0),
        };
        let words = format!("{} {flags}", words.replace("--adapter 1", "--adapter 0"));
        let ran = run(vramceil(&words).current_dir(&folder), code);
        assert!(!ran.stdout.is_empty() || words.starts_with("report"), "{line}");
    }
    assert!(folder.path().join("report.html").is_file() && folder.path().join("charts").is_dir());
}

#[test]
fn every_command_has_an_example_and_completes() {
    let (help, script) =
        (run(&mut vramceil("--help"), 0).stdout, run(&mut vramceil("completions bash"), 0).stdout);
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .collect();
    assert_eq!(commands.len(), 12, "{help}");
    for command in commands {
        assert!(
            run(vramceil(command).arg("--help"), 0).stdout.contains(&format!("\n  vramceil {command} ")),
            "{command}"
        );
        assert!(script.contains(&format!("vramceil,{command})")), "{command}");
    }
}
