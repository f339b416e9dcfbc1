//! The two ends of a whole model: the embeddings before its layers, and the head after them.

use super::Network;
use super::modules::Linear;
use crate::model::{Pooling, PositionKind};
use crate::ops::Function;
use crate::ops::embed::Embed;
use crate::ops::linear::Terms;
use crate::ops::matmul::{Factors, Matmul};
use crate::tensor::{Contents, Lookup, TensorId};

impl Network<'_> {
    /// Builds the whole model, from token ids to logits. The logits are `[batch, labels]` for an encoder, and
    /// `[sequences, tokens, vocab]` for a decoder. In serving only each sequence's last token gets them.
    pub fn logits(&mut self) -> TensorId {
        let (model, [sequences, tokens]) = (self.model, self.tokens.shape());
        let embedded = self.embeddings();
        let mut x = self.stack(embedded);
        if self.step.cache.is_some() && tokens > 1 {
            let last = Lookup::ByPosition { period: sequences, stride: tokens, offset: tokens - 1 };
            x = self.graph.embed(Embed::plain(last), x, None, &[sequences, 1]);
        }
        if model.pre_norm && !model.no_final_norm {
            x = self.norm("final_norm", x);
        }
        match model.classifier {
            Some(function) => self.classify(function, x),
            None => self.predict(x),
        }
    }

    /// A table with a row for each token of the vocabulary.
    fn vocabulary(&mut self, module: &str) -> TensorId {
        let width = self.model.embedding_width.unwrap_or(self.model.hidden);
        self.matrix(module, &[self.model.vocab, width], width)
    }

    fn embeddings(&mut self) -> TensorId {
        let (model, hidden, shape, positions) =
            (self.model, self.model.hidden, self.tokens.shape(), self.tokens.positions);
        let table = self.vocabulary("tokens");
        let ids = self.graph.integers("input_ids", shape[0] * shape[1], Contents::Random(model.vocab as f32));
        let embed = Embed {
            lookup: Lookup::Given,
            scale: if model.scales_embeddings { (hidden as f32).sqrt() } else { 1.0 },
            sinusoids: (model.position_kind == PositionKind::Sinusoidal).then_some(positions),
        };
        let mut x = self.graph.embed(embed, table, Some(ids), &shape);
        if model.embedding_width.is_some() {
            x = self.linear(Linear::new("project_in", hidden, false), x);
        }
        let is_learned = model.position_kind == PositionKind::Learned;
        let learned = if is_learned { model.positions + model.extra_positions } else { 0 };
        let offset = model.position_offset + positions.start;
        let by_position = Lookup::ByPosition { period: positions.len(), stride: 1, offset };
        for (module, rows, lookup) in
            [("positions", learned, by_position), ("token_types", model.token_types, Lookup::FIRST_ROW)]
        {
            if rows > 0 {
                let table = self.matrix(module, &[rows, hidden], hidden);
                let embedded = self.graph.embed(Embed::plain(lookup), table, None, &shape);
                x = self.graph.plus("sum", [x, embedded]);
            }
        }
        if model.embedding_norm { self.norm("embedding_norm", x) } else { x }
    }

    fn classify(&mut self, function: Function, x: TensorId) -> TensorId {
        let (model, [batch, seq]) = (self.model, self.tokens.shape());
        let every = |stride| Embed::plain(Lookup::ByPosition { period: batch, stride, offset: 0 });
        let (embed, rows) = match model.pooling {
            Pooling::Cls => (every(seq), x),
            Pooling::Mean => (Embed { scale: (seq as f32).recip(), ..every(1) }, self.graph.sum_tokens(x)),
        };
        let pooled = self.graph.embed(embed, rows, None, &[batch]);
        let pooler =
            Linear { activation: Some(function), ..Linear::new("pooler", model.hidden, model.pooler_bias) };
        let pooled = self.linear(pooler, pooled);
        let pooled = if model.pooler_norm { self.norm("pooler_norm", pooled) } else { pooled };
        self.linear(Linear::new("classifier", model.labels, true), pooled)
    }

    fn predict(&mut self, x: TensorId) -> TensorId {
        let model = self.model;
        let x =
            model.embedding_width.map_or(x, |width| self.linear(Linear::new("project_out", width, false), x));
        let (head, width) =
            (self.vocabulary(if model.tied { "tokens" } else { "head" }), self.graph[x].cols());
        let bias = model.head_bias.then(|| self.vector("head.bias", &[1, model.vocab], width));
        let logits = if self.step.storage.is_some() {
            self.graph.linear("logits", Terms { bias, ..Terms::of(x, head) })
        } else {
            let matmul = Matmul { transposed_b: true, ..Matmul::PLAIN };
            self.graph.matmul("logits", matmul, Factors { bias, ..Factors::of(x, head) })
        };
        let Some(cap) = model.logit_cap else { return logits };
        self.graph.tensors[logits.0].name = "uncapped_logits".into();
        self.graph.cap("logits", cap, logits)
    }
}
