//! Criterion benches of each block, verified and timed as `vramceil bench` does it.
//!
//! `VRAMCEIL_ADAPTER` takes what `--adapter` takes. `VRAMCEIL_SUITE` names a suite's file, whose shapes then run in
//! place of these.

use std::cell::LazyCell;
use std::ffi::OsString;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use vramceil::{Activation, Attention, Block, Gpu, Pass, Suite, Weights, Workload};

mod common;

fn shape(block: Block, batch: u64, seq: u64, change: impl FnOnce(&mut Workload)) -> Workload {
    let mut workload = Workload::new(block);
    (workload.batch, workload.seq) = (batch, seq);
    change(&mut workload);
    workload
}

/// An element is a FLOP, so criterion's Gelem/s is GFLOP/s. In serving, an element is a token.
fn group(criterion: &mut Criterion, gpu: &Gpu, name: &str, shapes: &[(&str, Workload)]) {
    let mut group = criterion.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat);
    for (label, workload) in shapes {
        group.throughput(match workload.flops() {
            _ if workload.pass == Pass::Decode => Throughput::Elements(workload.batch),
            _ if workload.pass == Pass::Prefill => Throughput::Elements(workload.chunk.min(workload.seq)),
            Some(flops) => Throughput::Elements(flops as u64),
            None => {
                Throughput::BytesDecimal(workload.moved_bytes().expect("a block is rated by FLOPs or bytes"))
            }
        });
        // A shape that the filter leaves out is never loaded.
        let named = |error| format!("{name} cannot run, so leave it out with a filter: {error}");
        let loaded = LazyCell::new(|| common::or_exit(gpu.load(workload).map_err(named)));
        let size = match workload.block {
            Block::Memory => format!("{} bytes", workload.bytes),
            _ => format!("{}x{}", workload.batch, workload.seq),
        };
        let id = BenchmarkId::new(gpu.name(), format!("{size} {label}").trim_end());
        group.bench_function(id, |bencher| {
            // Criterion sizes its samples by the wall clock of `iter_custom`, so loading comes before that.
            let loaded = &*loaded;
            bencher.iter_custom(|steps| common::or_exit(loaded.time(steps)));
        });
    }
    group.finish();
}

fn blocks(criterion: &mut Criterion) {
    let gpu = common::open_gpu();
    let gelu = [
        ("exact", shape(Block::Gelu, 1, 512, |_| ())),
        ("exact", shape(Block::Gelu, 32, 128, |_| ())),
        ("tanh", shape(Block::Gelu, 32, 128, |w| w.activation = Activation::GeluTanh)),
    ];
    group(criterion, &gpu, "gelu", &gelu);

    let ffn = [
        ("plain", shape(Block::Ffn, 1, 128, |_| ())),
        ("plain", shape(Block::Ffn, 1, 1024, |_| ())),
        ("width 770", shape(Block::Ffn, 1, 1000, |w| (w.hidden, w.ffn) = (770, 3080))),
        ("swiglu", shape(Block::Ffn, 1, 512, |w| (w.activation, w.ffn) = (Activation::Swiglu, 2048))),
    ];
    group(criterion, &gpu, "ffn", &ffn);

    let attention = [
        ("naive", shape(Block::Attention, 1, 1024, |w| w.attention = Attention::Naive)),
        ("fused", shape(Block::Attention, 8, 128, |_| ())),
        ("fused", shape(Block::Attention, 1, 1024, |_| ())),
        (
            "fused, causal, 4 kv heads",
            shape(Block::Attention, 1, 2048, |w| (w.causal, w.kv_heads) = (true, Some(4))),
        ),
        ("latent", shape(Block::Attention, 1, 1024, |w| w.attention = Attention::Latent)),
        ("delta", shape(Block::Attention, 1, 1024, |w| w.attention = Attention::Delta)),
    ];
    group(criterion, &gpu, "attention", &attention);

    let train = |(label, mut workload): (&'static str, Workload)| {
        workload.pass = Pass::Train;
        (label, workload)
    };
    let ([_, gelu, _], [_, ffn, ..], [naive, _, fused, ..]) = (gelu, ffn, attention);
    group(criterion, &gpu, "gelu-train", &[train(gelu)]);
    group(criterion, &gpu, "ffn-train", &[train(ffn)]);
    group(criterion, &gpu, "attention-train", &[naive, fused].map(train));

    group(criterion, &gpu, "layer-train", &[train(("fused", shape(Block::Layer, 1, 512, |_| ())))]);

    // Two layers of each, so that a step takes seconds even on a CPU.
    let bert = ["bert-base, 2 layers, naive", "bert-base, 2 layers, fused"];
    let gpt2 = ["gpt2-medium, 2 layers, naive", "gpt2-medium, 2 layers, fused"];
    let mut models = Vec::new();
    for (name, batch, seq, labels) in [
        ("bert-base", 1, 128, bert),
        ("bert-base", 4, 128, bert),
        ("gpt2-medium", 1, 128, gpt2),
        ("gpt2-medium", 1, 256, gpt2),
    ] {
        for (label, attention) in labels.into_iter().zip([Attention::Naive, Attention::Fused]) {
            let mut model = common::or_exit(Workload::named(name));
            (model.batch, model.seq, model.layers, model.attention) = (batch, seq, 2, attention);
            models.push(train((label, model)));
        }
    }
    group(criterion, &gpu, "model-train", &models);
}

/// Two layers of each model, so that a step takes seconds even on a CPU.
fn serving(criterion: &mut Criterion) {
    let gpu = common::open_gpu();
    let served = |name, pass, weights, batch, seq| {
        let mut model = common::or_exit(Workload::named(name));
        (model.pass, model.weights, model.batch, model.seq) = (pass, Some(weights), batch, seq);
        (model.layers, model.chunk) = (2, 128);
        model
    };
    let decode = [
        ("llama-3.1-8b, 2 layers, q4_k_m", served("llama-3.1-8b", Pass::Decode, Weights::Q4KM, 1, 8192)),
        ("smollm2-135m, 2 layers, q8_0", served("smollm2-135m", Pass::Decode, Weights::Q8_0, 1, 512)),
        ("smollm2-135m, 2 layers, q8_0", served("smollm2-135m", Pass::Decode, Weights::Q8_0, 8, 512)),
        ("attention", shape(Block::Attention, 1, 32_768, |w| (w.pass, w.kv_heads) = (Pass::Decode, Some(4)))),
        (
            "latent attention",
            shape(Block::Attention, 1, 32_768, |w| (w.pass, w.attention) = (Pass::Decode, Attention::Latent)),
        ),
        (
            "delta attention",
            shape(Block::Attention, 1, 32_768, |w| (w.pass, w.attention) = (Pass::Decode, Attention::Delta)),
        ),
        (
            "layer, 2 of 8 experts",
            shape(Block::Layer, 1, 512, |w| (w.pass, w.experts) = (Pass::Decode, Some(8))),
        ),
    ];
    group(criterion, &gpu, "decode", &decode);
    let prefill = served("smollm2-135m", Pass::Prefill, Weights::Q8_0, 1, 512);
    group(criterion, &gpu, "prefill", &[("smollm2-135m, 2 layers, q8_0", prefill)]);
}

/// Each of the suite's tests is a group, under the name that tables give it.
fn own_suite(criterion: &mut Criterion, path: OsString) {
    let (suite, gpu) = (common::or_exit(Suite::read(path)), common::open_gpu());
    suite.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
    for (name, workload) in suite.shapes() {
        group(criterion, &gpu, name, &[("", workload.clone())]);
    }
}

fn all(criterion: &mut Criterion) {
    match std::env::var_os("VRAMCEIL_SUITE").filter(|path| !path.is_empty()) {
        Some(path) => own_suite(criterion, path),
        None => {
            blocks(criterion);
            serving(criterion);
        }
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_secs(1));
    targets = all
}
criterion_main!(benches);
