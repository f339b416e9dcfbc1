//! Estimates a training step in TensorFlow, for models that are written with elementary operators, as the scripts of
//! BERT's and GPT-2's authors are. docs/runtimes.md says how the counts were measured and calibrated.

use super::remedy::Remedy::{self, *};
use super::runtime::{Rules, Setting};
use super::{Advice, Estimate, MemoryBudget, Overhead, Runtime, Setup};
use crate::Error;
use crate::base::units::GIB;
use crate::compute::tensor::Role;
use crate::model::{Format, Model, Positions};
use crate::workload::{Attention, Optimizer, Pass, Request};

const F32: f64 = 4.0;

/// How many tensors of each size are alive at the peak.
struct Copies {
    /// These three are for each layer.
    hidden: f64,
    ffn: f64,
    scores: f64,
    logits: f64,
    /// The gradients of all weights, beside the activations.
    gradients: f64,
}

/// As measured in graph mode.
const GPT2: Copies = Copies { hidden: 14.0, ffn: 4.0, scores: 4.0, logits: 3.0, gradients: 0.0 };
/// Between the measurements of graph mode and of eager mode, where BERT's authors' largest batches lie. Clipping makes a
/// second copy of the gradients.
const BERT: Copies = Copies { hidden: 28.0, ffn: 6.0, scores: 4.5, logits: 0.0, gradients: 2.0 };

pub struct Tensorflow;

impl Rules for Tensorflow {
    fn title(&self) -> &'static str {
        "TensorFlow"
    }

    fn settings(&self) -> &'static [Setting] {
        &[Setting::NaiveAttention]
    }

    fn start(&self, workload: &mut Request) {
        (workload.pass, workload.attention) = (Pass::Train, Attention::Naive);
    }

    fn overhead(&self, _: &Setup) -> Overhead {
        Overhead::new(GIB, 0.05)
    }

    fn estimate(&self, setup: &Setup, model: &Model) -> Result<Estimate, Error> {
        let (_, workload) = (setup.checked_file(model)?, &setup.workload);
        workload.validate_tokens()?;
        if !setup.trains() || model.embedding.positions == Positions::Rotary || model.experts().is_some() {
            let cause =
                "TensorFlow's memory is estimated for training BERT, GPT-2 and models built like them";
            return Err(Error::input(cause, "use --runtime pytorch"));
        }
        setup.check_weights()?;
        if workload.attention == Attention::Fused
            || workload.dtype().is_16_bit()
            || workload.weights.is_some_and(|format| format != Format::F32)
        {
            let cause = "TensorFlow's memory is estimated with naive attention, in f32";
            return Err(Error::input(cause, "leave --attention and --dtype out, or use --runtime pytorch"));
        }
        Ok(estimate(setup, model))
    }

    fn describe(&self, _: &Setup) -> Vec<Option<String>> {
        vec![Some("f32".into())]
    }

    fn remedies(&self, _: &Setup) -> Vec<Remedy> {
        vec![Checkpoint, SmallerBatch, ShorterSeq]
    }

    fn wording(&self, setup: &Setup, remedy: Remedy, _: u64) -> Option<String> {
        let Request { batch, seq, .. } = setup.workload;
        Some(match (remedy, setup.workload.is_decoder()) {
            (Checkpoint, _) => "tf.recompute_grad on each layer".into(),
            (SmallerBatch, true) => format!("batch_size={batch}"),
            (SmallerBatch, false) => format!("train_batch_size={batch}"),
            (ShorterSeq, true) => format!("samples of {seq} tokens, or n_ctx={seq}"),
            (ShorterSeq, false) => format!("max_seq_length={seq}"),
            _ => return None,
        })
    }

    /// The same step in PyTorch, whose fused operators keep far less.
    fn alternative(&self, setup: &Setup, budget: &MemoryBudget) -> Option<Advice> {
        let mut ported = Setup { runtime: Runtime::Pytorch, ..setup.clone() };
        ported.workload.attention = Attention::Fused;
        let is_usual = budget.overhead == self.overhead(setup);
        let budget = MemoryBudget {
            overhead: if is_usual { Overhead::of(&ported) } else { budget.overhead },
            ..budget.clone()
        };
        Some(Advice {
            flags: "--runtime pytorch --pass train --attention fused".into(),
            peak_bytes: budget.holds(&ported)?.peak_bytes,
            settings: vec!["the same step in PyTorch, with sdpa".into()],
            ..Advice::default()
        })
    }
}

fn estimate(setup: &Setup, model: &Model) -> Estimate {
    let (workload, copies) = (&setup.workload, if model.is_decoder() { GPT2 } else { BERT });
    let params = super::pytorch::params(setup, model);
    let [hidden, ffn, heads, layers, vocab, seq] =
        [model.hidden, model.ffn().width, model.heads(), model.depth(), model.embedding.vocab, workload.seq]
            .map(|size| size as f64);
    let (weights, tokens) = (F32 * params as f64, F32 * workload.batch as f64 * seq);
    let layer = tokens * (copies.hidden * hidden + copies.ffn * ffn + copies.scores * heads * seq);
    let kept = if workload.checkpoint { layers * tokens * hidden } else { (layers - 1.0) * layer };
    let activations = kept + layer + copies.logits * tokens * vocab;
    // By the end of the backward pass, the gradients have taken the activations' place.
    let gradients = (copies.gradients * weights).max(weights + layer - activations);

    let moments = if workload.optimizer == Optimizer::Adamw { 2.0 * weights } else { 0.0 };
    let roles = [
        (Role::Weight, weights),
        (Role::Gradient, gradients),
        (Role::OptimizerState, moments),
        (Role::Activation, activations),
    ];
    Estimate::of_roles(params, &roles, "in the backward pass")
}

#[cfg(test)]
mod tests {
    use crate::base::units::GIB;
    use crate::estimate::fit::{MemoryBudget, Overhead, Runtime, Setup};
    use crate::workload::{Optimizer, Request};

    type Measured = (String, String, String, u64, u64, u64, u64, f64);

    fn training(model: &str) -> Setup {
        Setup::new(Runtime::Tensorflow, Request::named(model).unwrap())
    }

    /// Prints the ratios that docs/runtimes.md gives.
    #[test]
    fn gpt2_is_as_measured_in_graph_mode_and_bert_lies_between_the_modes() {
        let table = include_bytes!("../../../tests/fixtures/tensorflow/peak_memory.csv");
        let rows: Vec<Measured> =
            csv::Reader::from_reader(&table[..]).deserialize().map(Result::unwrap).collect();
        assert_eq!(rows.len(), 19);
        for (model, mode, optimizer, layers, batch, seq, params, peak_bytes) in rows {
            let mut setup = training(&model).resized(batch, seq);
            setup.workload.sizes.layers = Some(layers);
            setup.workload.optimizer = if optimizer == "sgd" { Optimizer::Sgd } else { Optimizer::Adamw };
            let estimate = setup.estimate().unwrap();
            let ratio = estimate.peak_bytes as f64 / peak_bytes;
            println!("{model} {mode} {layers} x {batch} x {seq}: {ratio:.2}");
            let expected = match (model.starts_with("bert"), &mode[..]) {
                (false, "graph") => 0.95..1.05,
                (false, _) => 0.4..1.0,
                (true, "graph") => 1.0..1.7,
                (true, _) => 0.7..1.2,
            };
            assert!(estimate.params == params && expected.contains(&ratio), "{model} {mode}: {ratio}");
        }
    }

    #[test]
    fn the_largest_batches_are_near_those_of_berts_authors() {
        for (model, theirs) in [("bert-base", [64, 32, 16, 14, 12, 6]), ("bert-large", [12, 6, 2, 1, 0, 0])] {
            let setup = training(model);
            let budget = MemoryBudget { bytes: 12 * GIB, source: None, overhead: Overhead::of(&setup) };
            let ours = [64, 128, 256, 320, 384, 512].map(|seq| budget.max_batch(&setup, seq));
            println!("{model}: {ours:?}");
            let is_near = |(ours, theirs): (u64, u64)| match theirs {
                0..3 => ours.abs_diff(theirs) <= 1,
                _ => (60 * theirs..=115 * theirs).contains(&(100 * ours)),
            };
            assert!(ours.into_iter().zip(theirs).all(is_near), "{model}: {ours:?}");
        }
    }
}
