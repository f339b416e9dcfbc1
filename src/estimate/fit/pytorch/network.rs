//! A whole model's passes: forward, backward, and the calls that `generate` makes.

use super::autograd::{F32, HALF, Pause, Rule, TorchTensor};
use super::modules::TorchModel;
use super::options::Loss;
use crate::compute::tensor::Role;
use crate::model::{Classifier, Head, Norms, Pooling, Positions, Projection};
use crate::workload::Attention;

const IN_LAYERS: &str = "in the backward pass, among the layers";
/// The tokens and the words in a tile of TRL's chunked loss.
const LOSS_TILE: [f64; 2] = [4096.0, 32_768.0];

impl TorchModel<'_> {
    /// Simulates the calls that can be the peak of `generate`: the prompt, the first new token and the last.
    pub fn generate(&mut self) {
        let (total, batch) = (self.workload.seq, self.workload.batch as f64);
        let prompt = self.options.prompt.unwrap_or(total);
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
            _scores = Some(self.tape.empty(batch * self.model.embedding.vocab as f64, F32));
            self.counts_weights = false;
        }
    }

    /// Leaves the caches as the steps up to `past` tokens leave them.
    fn skip_to(&mut self, past: u64) {
        self.caches.clear();
        self.tape.role = Role::KvCache;
        for own in self.model.attentions() {
            let tokens =
                self.workload.batch as f64 * own.window.map_or(past, |window| window.min(past)) as f64;
            let len = tokens * own.cache().values_per_token() as f64 / 2.0;
            self.caches.push([(); 2].map(|()| Some(self.tape.empty(len, self.width()))));
        }
        self.tape.role = Role::Activation;
    }

    /// Simulates the forward pass. In training, it returns the loss.
    pub fn forward(&mut self) -> Option<TorchTensor> {
        let [vocab, width] = self.model.table_shape().map(|length| length as f64);
        self.tape.moment = "at the end of the backward pass";
        let table = self.weight(vocab * width);
        let x = self.body(&table);

        self.tape.moment = "at the start of the backward pass";
        let logits = match self.model.head {
            Head::Classifier(classifier) => self.classify(&classifier, &x),
            Head::Vocabulary { is_tied, has_bias, cap } => {
                let head = if is_tied { table } else { self.weight(table.len) };
                let rows = if self.workload.serves() { self.workload.batch as f64 } else { self.tokens() };
                let bias = self.weight(if has_bias { vocab } else { 0.0 });
                let is_chunked = self.options.loss == Some(Loss::Chunked);
                let mut logits = if is_chunked {
                    self.log_probabilities(&x, &head)
                } else {
                    self.project(&x, &head, rows * vocab)
                };
                logits = self.tape.record(logits.clone(), Rule::Pass, &[&logits, &bias], &[]);
                if cap.is_some() { self.tape.soft_cap(logits) } else { logits }
            }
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

    /// The log-probability of each token's label, from one tile of logits at a time. The gradients are summed in f32.
    fn log_probabilities(&mut self, x: &TorchTensor, head: &TorchTensor) -> TorchTensor {
        let width = if self.options.amp { HALF } else { x.width };
        let cast = if width == head.width { 0.0 } else { self.model.table_shape()[1] as f64 };
        let tile = self.tape.empty((self.tokens().min(LOSS_TILE[0]) + cast) * LOSS_TILE[1], width);
        let sums = [x, head].into_iter().filter(|input| input.needs_gradient() && input.width < F32);
        let temporaries = tile.bytes() + sums.map(|input| input.len * F32).sum::<f64>();
        self.tape.record(self.tape.empty(self.tokens(), F32), Rule::Compute(temporaries), &[x, head], &[x])
    }

    /// Simulates the model from the token ids to the last hidden states.
    fn body(&mut self, table: &TorchTensor) -> TorchTensor {
        let (model, workload) = (self.model, self.workload);
        let (mut x, _embeddings) = self.embeddings(table);
        self.masks = [false, true].map(|is_windowed| self.mask(is_windowed, x.width));
        if let Some(rope) = model.attentions().find_map(|own| own.rope) {
            let len = (self.config.rope_tables * self.seq) as f64 * model.head_len() as f64 * rope.share;
            self.angles = Some(TorchTensor { len: 1.0, ..self.tape.empty(2.0 * len, x.width) });
        }
        self.tape.moment = IN_LAYERS;
        x = self.pause_for_fsdp(Pause::Leave, x);
        for number in 0..model.depth() {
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
        x = self.norm_if(model.has_final_norm, x);
        if let Some([_, outward]) = model.embedding_projections() {
            x = self.linear(outward, &x);
        }
        if !workload.checkpoint {
            self.masks = [None, None];
        }
        x
    }

    /// The mask of the layers with or without a window, if there are such layers and they need one.
    fn mask(&self, is_windowed: bool, width: f64) -> Option<TorchTensor> {
        let mut windows = self.model.attentions().map(|own| own.window);
        let window = windows.find(|window| window.is_some() == is_windowed)?;
        let keys = self.key_count(window);
        let (pairs, hides_keys) =
            (self.seq as f64 * keys as f64, window.is_some_and(|window| keys >= window));
        match self.workload.attention {
            Attention::Naive => (self.model.is_causal() || hides_keys)
                .then(|| self.tape.empty(self.workload.batch as f64 * pairs, width)),
            _ => (hides_keys && !self.behaviour.lacks_sdpa).then(|| self.tape.empty(pairs, 1.0)),
        }
    }

    fn pause_for_fsdp(&mut self, pause: Pause, x: TorchTensor) -> TorchTensor {
        if self.fsdp.is_some() { self.tape.record(x.clone(), Rule::Pause(pause), &[&x], &[]) } else { x }
    }

    /// Returns the first layer's input, and the tensors that the model's own variables keep alive while the
    /// layers run.
    fn embeddings(&mut self, table: &TorchTensor) -> (TorchTensor, Vec<TorchTensor>) {
        let (model, workload) = (self.model, self.workload);
        let (hidden, width) = (model.hidden as f64, model.table_shape()[1]);
        let mut x = self.embed(table, self.tokens() * width as f64);
        if workload.checkpoint && !x.needs_gradient() {
            x = self.tape.leaf(x);
        }
        if let Some([inward, _]) = model.embedding_projections() {
            x = self.linear(inward, &x);
        }
        let mut parts = vec![x.clone()];
        match model.embedding.positions {
            Positions::Learned { rows, is_frozen, .. } => {
                let table = self.weight_as(
                    rows as f64 * hidden,
                    self.width(),
                    !is_frozen && self.options.lora.is_none(),
                );
                let rows = if self.behaviour.positions_by_sequence { self.tokens() } else { self.seq as f64 };
                parts.push(self.embed(&table, rows * hidden));
            }
            Positions::Sinusoidal => parts.push(self.tape.empty(self.seq as f64 * hidden, x.width)),
            Positions::Rotary => {}
        }
        if model.embedding.token_types > 0 {
            let table = self.weight(model.embedding.token_types as f64 * hidden);
            parts.push(self.embed(&table, x.len));
        }
        for part in &parts[1..] {
            x = self.tape.add(&x, part);
        }
        x = self.norm_if(model.embedding.is_normed, x);
        x = self.dropout(x, self.config.embedding_dropout);
        // An encoder computes its embeddings in a module of their own, so only the result stays alive.
        (x.clone(), if model.is_decoder() { parts } else { vec![x] })
    }

    fn classify(&mut self, own: &Classifier, x: &TorchTensor) -> TorchTensor {
        let (model, batch) = (self.model, self.workload.batch as f64);
        let _masked = (own.pooling == Pooling::Mean).then(|| self.tape.empty(x.len, x.width));
        let mut x = self.tape.slice(x, batch * model.hidden as f64);
        for projection @ Projection { module, inputs: depth, outputs: cols, has_bias } in
            own.projections(model.hidden)
        {
            // peft trains a copy of any module with `classifier` in its name.
            if self.options.lora.is_some() && self.family.tensors[module].contains("classifier") {
                let frozen = self.weight((depth + u64::from(has_bias)) as f64 * cols as f64);
                let copy = self.weight_as(frozen.len, frozen.width, true);
                x = self.project(&x, &copy, batch * cols as f64);
            } else {
                x = self.linear(projection, &x);
            }
            x = self.norm_if(own.is_normed && module == "pooler", x);
        }
        x
    }

    /// A layer is run again only when a saved tensor is first needed. If the layer ends in an adapter, that is after
    /// its gradient has been scaled in f32.
    fn recompute(&mut self, number: u64, x: &TorchTensor) -> TorchTensor {
        let ends_in_norm = matches!(self.model.layers[number as usize].norms, Norms::After | Norms::Around);
        let ends_in_adapter = self.adapts("down") && !ends_in_norm && self.config.residual_dropout == 0.0;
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
