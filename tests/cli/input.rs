//! Bad input gets a message with the fix, before any work starts.

use crate::common::{run, vramceil};

#[test]
fn bad_input_exits_with_2_names_the_fix_and_writes_nothing() {
    let cases = [
        ("bench ffn --batch 0", "from 1 to"),
        ("bench ffn --seq -4", "from 1 to"),
        ("bench ffn --seq 99999999999999999999999", "from 1 to"),
        ("bench ffn --batch 2000000000 --seq 2000000000 --hidden 2000000000", "make the shape smaller"),
        ("bench gelu --seq 4 --ffn 2000000000", "at or below"),
        ("bench gelu --batch 4000 --shard-size 1KiB", "raise --shard-size"),
        ("bench attention --hidden 770", "try --hidden 768, or --heads 11"),
        ("bench attention --kv-heads 5", "try --kv-heads 4"),
        ("bench attention --heads 2", "--attention naive"),
        ("bench gelu --activation swiglu", "`ffn`"),
        ("bench gelu --adapter no-such-card", "0: "),
        ("bench gelu --kernel matmul-plain", "try one of stream-"),
        ("bench gelu --kernel stream-128x8,rows-32", "join several names with +"),
        ("bench gelu --kernel linear-dot-8x4-8", "weights in a block format"),
        ("bench ./no/such/model", "bert-base"),
        ("bench gpt2 --seq 2000", "try --seq 1024"),
        ("bench ffn --checkpoint", "--pass train"),
        ("bench ffn --seq 64,128", "try --seq 64"),
        ("ceiling ffn --seq 1,024", "without one"),
        ("ceiling ffn --grow seq --seq 64,128", "takes one number"),
        ("ceiling gpt2 --seq 64,2048", "try --seq 1024"),
        ("ceiling gelu --grow hidden", "--grow batch"),
        ("ceiling ffn --grow layers", "--grow seq"),
        ("ceiling memory --max-memory 8", "8GiB"),
        ("ceiling memory --time-limit 0", "above 0"),
        ("ceiling memory --host-share 0.9", "from 1 to 95"),
        ("run --adapter 77", "matches no adapter"),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (words, fix) in cases {
        let ran = run(vramceil(words).args(["--out", "rows.csv"]).current_dir(&folder), 2);
        assert!(ran.stderr.contains(fix), "{words}: {}", ran.stderr);
        assert_eq!(ran.stdout, "");
    }
    assert!(run(vramceil("run --resume gone.csv").current_dir(&folder), 2).stderr.contains("no file"));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_file_that_cannot_be_written_exits_with_3_before_measuring() {
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path().join("missing/rows.csv"), folder.path().into()] {
        let ran = run(vramceil("ceiling memory --out").arg(path), 3);
        assert!(ran.stderr.contains("--out") && !ran.stderr.contains("Measuring"), "{}", ran.stderr);
    }
}

#[test]
fn having_no_adapter_exits_with_3_and_says_what_to_install() {
    let ran = run(vramceil("bench gelu").env("WGPU_BACKEND", "noop"), 3);
    assert!(ran.stderr.contains("mesa-vulkan-drivers"), "{}", ran.stderr);
}
