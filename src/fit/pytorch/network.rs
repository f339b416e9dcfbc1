//! A whole model's passes: forward, backward, and the calls that `generate` makes.

use super::autograd::{F32, Pause, Rule, TorchTensor};
use super::modules::{Matrix, TorchModel};
use crate::model::{Pooling, PositionKind};
use crate::tensor::Role;
use crate::workload::Attention;

const IN_LAYERS: &str = "in the backward pass, among the layers";

impl TorchModel<'_> {
    /// Simulates the calls that can be the peak of `generate`: the prompt, the first new token and the last.
    pub fn generate(&mut self) {
        let (total, batch) = (self.workload.seq, self.workload.batch as f64);
        let prompt = self.setup.prompt.unwrap_or(total);
        let calls =
            [(0, prompt), (prompt, 1), (total - 1, 1)].into_iter().take(1 + (total - prompt).min(2) as usize);
        let mut _scores = None;
        for (past, seq) in calls {
            if past > prompt {
                self.skip_to(past);
            }
            (self.past, self.seq) = (past, seq);
            self.tape.ledger.moment.set(if past == 0 { "on the prompt" } else { "among the new tokens" });
            self.forward();
            _scores = Some(self.tape.empty(batch * self.model.vocab as f64, F32));
            self.counts_weights = false;
        }
    }

    /// Leaves the caches as the steps up to `past` tokens leave them.
    fn skip_to(&mut self, past: u64) {
        let model = self.model;
        let per_token = (self.workload.batch * model.kv_head_count()) as f64 * model.head_size() as f64;
        self.caches.clear();
        self.tape.role = Role::KvCache;
        for layer in model.layer_list() {
            let len = per_token * layer.mask.window.map_or(past, |window| window.min(past)) as f64;
            self.caches.push([(); 2].map(|()| Some(self.tape.empty(len, self.width()))));
        }
        self.tape.role = Role::Activation;
    }

    /// Simulates the forward pass. In training, it returns the loss.
    pub fn forward(&mut self) -> Option<TorchTensor> {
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
            let rows = if self.workload.serves() { self.workload.batch as f64 } else { self.tokens() };
            let mut logits = self.project(&x, &head, rows * model.vocab as f64);
            let bias = self.weight(if model.head_bias { model.vocab as f64 } else { 0.0 });
            logits = self.tape.record(logits.clone(), Rule::Pass, &[&logits, &bias], &[]);
            if model.logit_cap.is_some() { self.tape.soft_cap(logits) } else { logits }
        };
        let loss = self.trains().then(|| {
            let logits = self.tape.cast(&logits, F32);
            self.tape.cross_entropy(&logits)
        });
        self.held.clear();
        if !self.workload.serves() {
            self.caches.fill([None, None]);
        }
        loss
    }

    /// Simulates the model from the token ids to the last hidden states.
    fn body(&mut self, table: &TorchTensor) -> TorchTensor {
        let (model, workload) = (self.model, self.workload);
        let (mut x, _embeddings) = self.embeddings(table);
        self.masks = [false, true].map(|is_windowed| self.mask(is_windowed, x.width));
        if model.position_kind == PositionKind::Rotary {
            let tables = 1.0 + f64::from(model.local_rotary_base.is_some());
            let len = tables * self.seq as f64 * model.head_size() as f64 * model.rotary_share;
            self.angles = Some(TorchTensor { len: 1.0, ..self.tape.empty(2.0 * len, x.width) });
        }
        self.tape.moment = IN_LAYERS;
        x = self.pause_for_fsdp(Pause::Leave, x);
        for number in 0..model.layers {
            self.fsdp.iter_mut().for_each(|fsdp| fsdp.before_forward());
            self.tape.records = self.trains() && !workload.checkpoint;
            let output = self.layer(number, &x);
            self.tape.records = self.trains();
            x = if workload.checkpoint {
                self.tape.record(output, Rule::Pause(Pause::Recompute(number)), &[], &[&x])
            } else {
                output
            };
            x = self.pause_for_fsdp(Pause::Enter(number), x);
        }
        self.fsdp.iter_mut().for_each(|fsdp| fsdp.after_layers());
        if model.pre_norm && !model.no_final_norm {
            x = self.norm(&x, model.hidden);
        }
        if let Some(width) = model.embedding_width {
            x = self.linear(Matrix::new(&["project_out"], [model.hidden, width], false), &x);
        }
        if !workload.checkpoint {
            self.masks = [None, None];
        }
        x
    }

    /// The mask of the layers with or without a window, if there are such layers and they need one.
    fn mask(&self, is_windowed: bool, width: f64) -> Option<TorchTensor> {
        let mut windows = self.model.layer_list().map(|layer| layer.mask.window);
        let window = windows.find(|window| window.is_some() == is_windowed)?;
        let keys = self.key_count(window);
        let (pairs, hides_keys) =
            (self.seq as f64 * keys as f64, window.is_some_and(|window| keys >= window));
        match self.workload.attention {
            Attention::Naive => (self.model.is_causal() || hides_keys)
                .then(|| self.tape.empty(self.workload.batch as f64 * pairs, width)),
            Attention::Fused => {
                (hides_keys && !self.behaviour.lacks_sdpa).then(|| self.tape.empty(pairs, 1.0))
            }
        }
    }

    fn pause_for_fsdp(&mut self, pause: Pause, x: TorchTensor) -> TorchTensor {
        if self.fsdp.is_some() { self.tape.record(x.clone(), Rule::Pause(pause), &[&x], &[]) } else { x }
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
            x = self.linear(Matrix::new(&["project_in"], [width, model.hidden], false), &x);
        }
        let mut parts = vec![x.clone()];
        if model.position_kind == PositionKind::Learned {
            let len = (model.positions + model.extra_positions) as f64 * hidden;
            let table = if model.frozen_positions {
                self.weight_as(len, self.width(), false)
            } else {
                self.weight(len)
            };
            let rows = if self.behaviour.positions_by_sequence { self.tokens() } else { self.seq as f64 };
            parts.push(self.embed(&table, rows * hidden));
        } else if model.position_kind == PositionKind::Sinusoidal {
            parts.push(self.tape.empty(self.seq as f64 * hidden, x.width));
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
        let (model, batch) = (self.model, self.workload.batch as f64);
        let _masked = (model.pooling == Pooling::Mean).then(|| self.tape.empty(x.len, x.width));
        let mut x = self.tape.slice(x, batch * model.hidden as f64);
        let matrices = [
            Matrix::new(&["pooler"], [model.hidden; 2], model.pooler_bias),
            Matrix::new(&["classifier"], [model.hidden, model.labels], true),
        ];
        for matrix @ Matrix { modules, shape: [depth, cols], has_bias, .. } in matrices {
            // peft trains a copy of any module with `classifier` in its name.
            if self.setup.lora.is_some() && self.family.tensors[modules[0]].contains("classifier") {
                let frozen = self.weight((depth + u64::from(has_bias)) as f64 * cols as f64);
                let copy = self.weight_as(frozen.len, frozen.width, true);
                x = self.project(&x, &copy, batch * cols as f64);
            } else {
                x = self.linear(matrix, &x);
            }
            if model.pooler_norm && modules == ["pooler"] {
                x = self.norm(&x, model.hidden);
            }
        }
        x
    }

    /// A layer is run again only when a saved tensor is first needed. If the layer ends in an adapter, that is after
    /// its gradient has been scaled in f32.
    fn recompute(&mut self, number: u64, x: &TorchTensor) -> TorchTensor {
        let model = self.model;
        let ends_in_adapter =
            self.adapts("down") && model.pre_norm && !model.branch_norms && model.residual_dropout == 0.0;
        let _scaled = ends_in_adapter.then(|| self.tape.empty(x.len, F32));
        self.layer(number, x)
    }

    pub fn backward(&mut self, loss: &TorchTensor) {
        (self.counts_weights, self.tape.moment) = (false, IN_LAYERS);
        let mut fsdp = self.fsdp.take();
        fsdp.iter_mut().for_each(|fsdp| fsdp.start_backward());
        self.tape.send(loss, self.tape.empty(1.0, F32));
        while let Some((pause, mut x, gradient)) = self.tape.backward() {
            match pause {
                Pause::Recompute(number) => x = self.recompute(number, &x),
                Pause::Enter(number) => {
                    fsdp.iter_mut().for_each(|fsdp| fsdp.before_backward(&mut self.tape, number))
                }
                Pause::Leave => fsdp.iter_mut().for_each(|fsdp| fsdp.after_backward(&mut self.tape)),
            }
            self.held.clear();
            self.tape.send(&x, gradient);
        }
        fsdp.iter_mut().for_each(|fsdp| fsdp.finish(&mut self.tape));
        (self.masks, self.fsdp) = ([None, None], fsdp);
    }
}
