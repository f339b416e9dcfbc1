//! Estimates the live tensors of one step of a model in PyTorch and transformers, by simulating the step.

mod attention;
mod autograd;
mod layer;
mod ledger;
mod modules;
mod ops;
#[cfg(test)]
mod tests;

use self::autograd::{F32, Rule, TorchTensor};
use self::modules::TorchModel;
use super::{Estimate, Setup};
use crate::model::{Model, PositionKind};
use crate::tensor::Role;
use crate::workload::{Attention, Optimizer};

const IN_LAYERS: &str = "in the backward pass, among the layers";

pub fn estimate(setup: &Setup, model: &Model) -> Estimate {
    let mut network = TorchModel::new(setup, model);
    let ledger = network.tape.ledger.clone();
    network.tape.accumulates = setup.accumulates;
    let _ids = network.tape.empty(network.tokens(), 8.0);
    let sines = if model.position_kind == PositionKind::Sinusoidal { model.positions as f64 } else { 0.0 };
    let _sines = ledger.allocate(Role::Activation, sines * model.hidden as f64 * network.width());
    ledger.moment.set("in the forward pass");
    let loss = network.forward();
    if let Some(loss) = loss {
        network.backward(&loss);
    }
    let (weights, has_moments) =
        (network.weights, network.trains() && setup.workload.optimizer == Optimizer::Adamw);
    if has_moments && !setup.fused_adamw {
        // The default AdamW takes the square root of all second moments at once, into a temporary.
        ledger.moment.set("in the optimizer's update");
        ledger.allocate(Role::Scratch, weights.trained_bytes);
    }
    let (mut bytes, moment) = ledger.peak.get();
    bytes[Role::Weight as usize] = weights.bytes;
    bytes[Role::OptimizerState as usize] = if has_moments { 2.0 * weights.trained_bytes } else { 0.0 };
    bytes[Role::Gradient as usize] += if setup.accumulates { weights.trained_bytes } else { 0.0 };
    Estimate::new(weights.count as u64, bytes.map(|bytes| bytes as u64), moment)
}

impl TorchModel<'_> {
    /// Simulates the forward pass. In training, it returns the loss.
    fn forward(&mut self) -> Option<TorchTensor> {
        let (model, hidden) = (self.model, self.model.hidden);
        let width = model.embedding_width.unwrap_or(hidden);
        self.tape.moment = "at the end of the backward pass";
        let table = self.weight(model.vocab as f64 * width as f64);
        let x = self.body(&table);

        self.tape.moment = "at the start of the backward pass";
        let logits = if model.classifier.is_some() {
            self.classify(&x)
        } else {
            let head = if model.tied { table } else { self.weight(table.len) };
            let (logits, bias) = (
                self.project(&x, &head, self.tokens() * model.vocab as f64),
                self.weight(if model.head_bias { model.vocab as f64 } else { 0.0 }),
            );
            self.tape.record(logits.clone(), Rule::Pass, &[&logits, &bias], &[])
        };
        let loss = self.trains().then(|| {
            let logits = self.tape.cast(&logits, F32);
            self.tape.cross_entropy(&logits)
        });
        self.held.clear();
        loss
    }

    /// Simulates the model from the token ids to the last hidden states.
    fn body(&mut self, table: &TorchTensor) -> TorchTensor {
        let (model, workload) = (self.model, self.workload);
        let (mut x, _embeddings) = self.embeddings(table);
        let is_windowed = model.uses_window && model.window.is_some_and(|window| workload.seq >= window);
        let pairs = workload.seq as f64 * workload.seq as f64;
        self.mask = match workload.attention {
            Attention::Naive => {
                model.is_causal().then(|| self.tape.empty(workload.batch as f64 * pairs, x.width))
            }
            Attention::Fused => is_windowed.then(|| self.tape.empty(pairs, 1.0)),
        };
        if model.position_kind == PositionKind::Rotary {
            let len = workload.seq as f64 * model.head_size() as f64 * model.rotary_share;
            self.angles = Some(TorchTensor { len: 1.0, ..self.tape.empty(2.0 * len, x.width) });
        }
        self.tape.moment = IN_LAYERS;
        for _ in 0..model.layers {
            self.tape.records = self.trains() && !workload.checkpoint;
            let output = self.layer(&x);
            self.tape.records = self.trains();
            x = if workload.checkpoint {
                self.tape.record(output, Rule::Recompute, &[], &[&x])
            } else {
                output
            };
        }
        if model.pre_norm && !model.no_final_norm {
            x = self.norm(&x, model.hidden);
        }
        if let Some(width) = model.embedding_width {
            x = self.linear(&x, [model.hidden, width], false);
        }
        if !workload.checkpoint {
            self.mask = None;
        }
        x
    }

    /// Returns the first layer's input, and the tensors that the model's own variables keep alive while the
    /// layers run.
    fn embeddings(&mut self, table: &TorchTensor) -> (TorchTensor, Vec<TorchTensor>) {
        let (model, workload) = (self.model, self.workload);
        let (hidden, width) = (model.hidden as f64, model.embedding_width.unwrap_or(model.hidden));
        let mut x = self.embed(table, self.tokens() * width as f64);
        if workload.checkpoint && !x.needs_gradient() {
            x = self.tape.leaf(x);
        }
        if model.embedding_width.is_some() {
            x = self.linear(&x, [width, model.hidden], false);
        }
        let mut parts = vec![x.clone()];
        if model.position_kind == PositionKind::Learned {
            let len = (model.positions + model.extra_positions) as f64 * hidden;
            let table = if model.frozen_positions {
                self.weight_as(len, self.width(), false)
            } else {
                self.weight(len)
            };
            let rows = if self.behaviour.positions_by_sequence { self.tokens() } else { workload.seq as f64 };
            parts.push(self.embed(&table, rows * hidden));
        } else if model.position_kind == PositionKind::Sinusoidal {
            parts.push(self.tape.empty(workload.seq as f64 * hidden, x.width));
        }
        if model.token_types > 0 {
            let table = self.weight(model.token_types as f64 * hidden);
            parts.push(self.embed(&table, x.len));
        }
        for part in &parts[1..] {
            x = self.tape.add(&x, part);
        }
        if model.embedding_norm {
            x = self.norm(&x, model.hidden);
        }
        x = self.dropout(x, model.embedding_dropout);
        // An encoder computes its embeddings in a module of their own, so only the result stays alive.
        (x.clone(), if model.classifier.is_some() { vec![x] } else { parts })
    }

    fn classify(&mut self, x: &TorchTensor) -> TorchTensor {
        let (batch, hidden) = (self.workload.batch as f64, self.model.hidden as f64);
        let mut x = self.tape.slice(x, batch * hidden);
        for (module, cols) in [("pooler", hidden), ("classifier", self.model.labels as f64)] {
            let mut weight = self.weight((hidden + 1.0) * cols);
            // peft trains a copy of any module with `classifier` in its name.
            if self.setup.lora.is_some() && self.family.tensors[module].contains("classifier") {
                weight = self.weight_as(weight.len, weight.width, true);
            }
            x = self.project(&x, &weight, batch * cols);
        }
        x
    }

    fn backward(&mut self, loss: &TorchTensor) {
        (self.counts_weights, self.tape.moment) = (false, IN_LAYERS);
        self.tape.send(loss, self.tape.empty(1.0, F32));
        while let Some((input, gradient)) = self.tape.backward() {
            let output = self.layer(&input);
            self.held.clear();
            self.tape.send(&output, gradient);
        }
        self.mask = None;
    }
}
