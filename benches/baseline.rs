//! The tuned FFN against the same FFN with one output per invocation.
//!
//! The two take turns, since only a ratio of neighbouring runs means anything on a busy machine.

use vramceil::{Block, Workload};

mod common;

fn main() {
    // `cargo bench` passes --bench. Without it, or with --test, this is only a smoke test.
    let has = |flag| std::env::args().any(|argument| argument == flag);
    let (seq, rounds) = if has("--bench") && !has("--test") { (1024, 5) } else { (16, 1) };
    let mut workload = Workload::new(Block::Ffn);
    workload.seq = seq;

    let gpu = common::open_gpu();
    let pair =
        [gpu.load(&workload), gpu.load_with_kernels(&workload, &["matmul-plain"])].map(common::or_exit);
    let flops = workload.flops().expect("an FFN has FLOPs") as f64;
    println!("FFN on {seq} tokens, {}", gpu.name());

    let mut ratios = Vec::new();
    for _ in 0..rounds {
        let [tuned, plain] = pair.each_ref().map(|loaded| {
            let one_step = common::or_exit(loaded.time(1)).as_secs_f64();
            let steps = (0.1 / one_step) as u64;
            let step = if steps < 2 {
                one_step
            } else {
                common::or_exit(loaded.time(steps)).as_secs_f64() / steps as f64
            };
            flops / step / 1e9
        });
        println!("  {} {tuned:.2} GFLOP/s, {} {plain:.2} GFLOP/s", pair[0].kernels(), pair[1].kernels());
        ratios.push(tuned / plain);
    }
    ratios.sort_by(f64::total_cmp);
    println!("ratio: median {:.1}, from {:.1} to {:.1}", ratios[rounds / 2], ratios[0], ratios[rounds - 1]);
}
