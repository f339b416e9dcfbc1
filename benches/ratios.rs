//! What an odd shape, small shards, a mask or ten times the tokens cost, and how long planning takes.
//!
//! The two sides of a ratio take turns, since only neighbouring runs compare on a busy machine. An
//! argument keeps only the lines that contain it.

use std::time::Instant;

use vramceil::{Block, Dtype, Gpu, Loaded, Options, Pass, Workload};

mod common;
use common::or_exit;

type Change = fn(&mut Workload, &mut Options);

/// Each is a block, a multiple of the usual tokens, and a change to compare with that.
const PAIRS: &[(&str, Block, u64, Change)] = &[
    ("ffn, odd shape", Block::Ffn, 1, odd),
    ("attention, odd shape", Block::Attention, 1, odd),
    ("ffn, 16 MiB shards", Block::Ffn, 4, shard),
    ("attention, 16 MiB shards", Block::Attention, 6, shard),
    ("attention, causal", Block::Attention, 2, |workload, _| workload.causal = true),
    ("ffn, ten times the tokens", Block::Ffn, 1, |workload, _| workload.seq *= 10),
    ("attention, ten times the tokens", Block::Attention, 1, |workload, _| workload.seq *= 10),
    ("ffn, f16", Block::Ffn, 1, |workload, _| workload.dtype = Dtype::F16),
    ("ffn, one output per invocation", Block::Ffn, 1, |_, options| {
        options.kernels.push("matmul-plain".into())
    }),
];

fn odd(workload: &mut Workload, _: &mut Options) {
    (workload.seq, workload.hidden, workload.ffn, workload.heads) =
        (workload.seq * 1000 / 1024, 770, 3080, 10);
}

fn shard(_: &mut Workload, options: &mut Options) {
    options.shard_bytes = Some(16 << 20);
}

/// The median, the least and the most.
fn spread(mut samples: Vec<f64>) -> [f64; 3] {
    samples.sort_by(f64::total_cmp);
    [samples[samples.len() / 2], samples[0], samples[samples.len() - 1]]
}

fn step_seconds(loaded: &Loaded, least_seconds: f64) -> f64 {
    let one = or_exit(loaded.time(1)).as_secs_f64();
    let steps = (least_seconds / one) as u64;
    if steps < 2 { one } else { or_exit(loaded.time(steps)).as_secs_f64() / steps as f64 }
}

fn compare(gpu: &Gpu, base: Workload, change: Change, rounds: usize) -> Result<String, vramceil::Error> {
    let (mut changed, mut options) = (base.clone(), Options::default());
    change(&mut changed, &mut options);
    let plans = [gpu.plan(&base, &Options::default())?, gpu.plan(&changed, &options)?];
    let memory = plans[1].planned_bytes() as f64 / plans[0].planned_bytes() as f64;
    let pair = plans.map(|plan| or_exit(plan.load()));
    let times = (0..rounds).map(|_| pair.each_ref().map(|loaded| step_seconds(loaded, 0.1 * rounds as f64)));
    let [time, least, most] = spread(times.map(|[base, changed]| changed / base).collect());
    let [base_flops, flops] =
        [base, changed].map(|workload| workload.flops().expect("these have FLOPs") as f64);
    let speed = flops / base_flops / time;
    Ok(format!("speed {speed:.3}, time {time:.2} ({least:.2} to {most:.2}), memory {memory:.2}"))
}

fn planning(gpu: &Gpu, model: &str, rounds: usize) -> String {
    let mut workload = or_exit(Workload::named(model));
    workload.pass = Pass::Train;
    let plan = || {
        let start = Instant::now();
        or_exit(gpu.plan(&workload, &Options::default()));
        start.elapsed().as_secs_f64() * 1e3
    };
    // The first may have to tune.
    plan();
    let [median, least, most] = spread((0..rounds).map(|_| plan()).collect());
    format!("{median:.1} ms ({least:.1} to {most:.1})")
}

fn main() {
    // `cargo bench` passes --bench. Without it, or with --test, this is only a smoke test.
    let has = |flag| std::env::args().any(|argument| argument == flag);
    let (tokens, rounds, model) =
        if has("--bench") && !has("--test") { (1024, 7, "llama-3-8b") } else { (32, 1, "gelu") };
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let gpu = common::open_gpu();
    println!("{}", gpu.name());
    for &(name, block, multiple, change) in PAIRS.iter().filter(|(name, ..)| name.contains(&filter)) {
        let mut base = Workload::new(block);
        base.seq = multiple * tokens;
        println!(
            "{name:<32} {}",
            compare(&gpu, base, change, rounds).unwrap_or_else(|error| error.to_string())
        );
    }
    let name = format!("planning {model} training");
    if name.contains(&filter) {
        println!("{name:<32} {}", planning(&gpu, model, rounds));
    }
}
