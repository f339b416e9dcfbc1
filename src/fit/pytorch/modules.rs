//! The modules that transformers builds its models from, under a setup's precision and LoRA.

use super::autograd::{F32, HALF, Rule, Tape, Tensor};
use crate::fit::{Precision, Setup};
use crate::model::{Family, Habits, Model};
use crate::workload::{Pass, Workload};

pub struct Network<'a> {
    pub tape: Tape,
    pub setup: &'a Setup,
    pub workload: &'a Workload,
    pub model: &'a Model,
    pub family: &'static Family,
    pub habits: Habits,
    pub weights: Weights,
    /// False while a layer runs for the second time.
    pub counts_weights: bool,
    /// What the forward pass holds to its end: the KV cache, and autocast's copies of the weights.
    pub held: Vec<Tensor>,
    /// What all layers share.
    pub angles: Option<Tensor>,
    pub mask: Option<Tensor>,
}

#[derive(Clone, Copy, Default)]
pub struct Weights {
    pub count: f64,
    pub bytes: f64,
    pub trained_bytes: f64,
}

impl<'a> Network<'a> {
    pub fn new(setup: &'a Setup, model: &'a Model) -> Self {
        let family = Family::named(&model.family).expect("a model was read by its family's rules");
        Self {
            tape: Tape::new(setup.workload.pass == Pass::Train),
            workload: &setup.workload,
            habits: family.pytorch.unwrap_or_default(),
            weights: Weights::default(),
            counts_weights: true,
            held: Vec::new(),
            angles: None,
            mask: None,
            setup,
            model,
            family,
        }
    }

    pub fn trains(&self) -> bool {
        self.workload.pass == Pass::Train
    }

    pub fn tokens(&self) -> f64 {
        self.workload.batch as f64 * self.workload.seq as f64
    }

    /// The bytes of one weight.
    pub fn width(&self) -> f64 {
        if self.setup.precision == Precision::F32 { F32 } else { HALF }
    }

    pub fn weight_as(&mut self, len: f64, width: f64, is_trained: bool) -> Tensor {
        let weight = Tensor { storage: None, len, width, strided: false, node: None };
        let is_trained = is_trained && self.trains();
        if self.counts_weights {
            self.weights.count += len;
            self.weights.bytes += weight.bytes();
            self.weights.trained_bytes += if is_trained { weight.bytes() } else { 0.0 };
        }
        if is_trained { self.tape.leaf(weight) } else { weight }
    }

    /// One of the model's own, which LoRA freezes.
    pub fn weight(&mut self, len: f64) -> Tensor {
        self.weight_as(len, self.width(), self.setup.lora.is_none())
    }

    /// `x` as a matmul takes it.
    pub fn autocast(&mut self, x: &Tensor) -> Tensor {
        if self.setup.amp { self.tape.cast(x, HALF) } else { x.clone() }
    }

    /// The width of an operator that autocast keeps in f32.
    pub fn promoted(&self, x: &Tensor) -> f64 {
        if self.setup.amp { F32 } else { x.width }
    }

    /// `x` times `weight`, into `len` values.
    pub fn project(&mut self, x: &Tensor, weight: &Tensor, len: f64) -> Tensor {
        let (cast, x) = (self.autocast(weight), self.autocast(x));
        if self.setup.lora.is_none() && cast.storage.is_some() {
            self.held.push(cast.clone());
        }
        self.tape.matmul(&x, &cast, len)
    }

    pub fn linear(&mut self, x: &Tensor, [depth, cols]: [u64; 2], bias: bool) -> Tensor {
        let weight = self.weight((depth + u64::from(bias)) as f64 * cols as f64);
        self.project(x, &weight, x.len / depth as f64 * cols as f64)
    }

    /// A linear layer that LoRA gives an adapter, which is in f32 whatever the model is in.
    pub fn adapted(&mut self, x: &Tensor, shape @ [depth, cols]: [u64; 2], bias: bool) -> Tensor {
        let base = self.linear(x, shape, bias);
        let Some(rank) = self.setup.lora.map(|rank| rank as f64) else { return base };
        let [down, up] = [depth, cols].map(|side| self.weight_as(side as f64 * rank, F32, true));
        let x = self.tape.cast(x, F32);
        let mut update = self.project(&x, &down, x.len / depth as f64 * rank);
        update = self.project(&update, &up, base.len);
        update = self.tape.scale(&update);
        update = self.tape.add(&base, &update);
        self.tape.cast(&update, base.width)
    }

    /// `len` values looked up in `table`.
    pub fn embed(&mut self, table: &Tensor, len: f64) -> Tensor {
        self.tape.record(self.tape.empty(len, table.width), Rule::Compute(0.0), &[table], &[])
    }

    pub fn dropout(&mut self, x: Tensor, rate: f32) -> Tensor {
        let applies = self.trains() && rate > 0.0;
        self.tape.dropout(x, applies)
    }

    pub fn norm(&mut self, x: &Tensor, cols: u64) -> Tensor {
        let (cols, rows) = (cols as f64, x.len / cols as f64);
        if !self.model.rms_norm {
            let (parameters, x) = (self.weight(2.0 * cols), self.tape.cast(x, self.promoted(x)));
            return self.tape.layer_norm(&x, &parameters, rows);
        }
        let (weight, mut normal) = (self.weight(cols), self.tape.rms_normalise(x, rows));
        if self.habits.weights_norm_in_f32 {
            normal = self.tape.multiply(&normal, &weight);
            return self.tape.cast(&normal, x.width);
        }
        let narrowed = self.tape.cast(&normal, x.width);
        self.tape.multiply(&narrowed, &weight)
    }
}
