//! Machines on which the default adapter is not the right one.

use crate::common::run;
use crate::linux::on_card;

const BENCH: &str = "bench memory --bytes 2MiB --max-memory 1MiB";

#[test]
fn a_gpu_that_vulkan_does_not_see_is_named_with_its_remedy() {
    let folder = tempfile::tempdir().unwrap();
    let tool = folder.path().join("nvidia-smi");
    std::os::unix::fs::symlink("/bin/true", &tool).unwrap();
    for (words, code) in [("adapters", 0), (BENCH, 1)] {
        let ran = run(on_card(words, 100, "never").env("PATH", folder.path()), code);
        assert!(ran.stderr.contains("NVIDIA_DRIVER_CAPABILITIES"), "{}", ran.stderr);
    }
    let mut reached = on_card("adapters", 100, "never");
    assert!(
        !run(reached.env("PATH", folder.path()).env("VIRTUAL_CARD_VENDOR", "10de"), 0)
            .stderr
            .contains("NVIDIA")
    );
}

#[test]
fn a_card_that_the_scheduler_gave_to_another_job_is_left_alone() {
    let on_nvidia = |words: &str, visible, code| {
        let mut command = on_card(words, 100, "never");
        command.env("VIRTUAL_CARD_DISCRETE", "1").env("VIRTUAL_CARD_VENDOR", "10de");
        run(command.env("CUDA_VISIBLE_DEVICES", visible), code).stderr
    };
    let refusal = on_nvidia("run", "", 3);
    assert!(refusal.contains("CUDA_VISIBLE_DEVICES") && !refusal.contains("Measuring"), "{refusal}");
    assert!(on_nvidia(BENCH, "0,1", 1).contains("Measuring"));
    assert!(on_nvidia(&format!("{BENCH} --adapter 0"), "", 1).contains("Measuring"));
}
