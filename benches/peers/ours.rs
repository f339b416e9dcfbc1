//! vramceil as a contender. contender.py describes what it is told and answers.
//!
//! It makes its own inputs, and loading verifies a step against the f64 references.

use std::error::Error;
use std::time::Instant;

use vramceil::{Gpu, Optimizer, Pass, Workload};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [adapter, block, pass, batch, seq] = &arguments[..] else {
        return Err("give an adapter, a block, a pass, a batch and a sequence length".into());
    };
    let mut workload = Workload::named(block)?;
    (workload.batch, workload.seq) = (batch.parse()?, seq.parse()?);
    if pass == "train" {
        (workload.pass, workload.optimizer) = (Pass::Train, Optimizer::Sgd);
    }
    let gpu = Gpu::open(Some(adapter.as_str()).filter(|selector| !selector.is_empty()))?;
    let loaded = gpu.load(&workload)?;
    println!("answer {}", gpu.name());
    for line in std::io::stdin().lines() {
        // The peers' times include building their commands, so this is the wall's time too.
        let (steps, start) = (line?.parse()?, Instant::now());
        loaded.time(steps)?;
        println!("answer {}", start.elapsed().as_secs_f64());
    }
    Ok(())
}
