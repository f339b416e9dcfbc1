//! The two ends of a whole model: the embeddings before its layers, and the head after them.

use std::f32::consts::FRAC_1_SQRT_2;

use super::Network;
use super::modules::{Input, Linear};
use crate::compute::ops::embed::Embed;
use crate::compute::ops::linear::Terms;
use crate::compute::ops::matmul::{Factors, Matmul};
use crate::compute::ops::norm::{Ending, Norm};
use crate::compute::tensor::{Contents, Lookup, TensorId};
use crate::model::{Classifier, Embedding, Head, Pooling, Positions, Projection};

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
        let x = if model.has_final_norm { self.norm_for_modules("final_norm", x) } else { x.into() };
        match model.head {
            Head::Classifier(classifier) => {
                let x = self.computed(x);
                self.classify(&classifier, x)
            }
            Head::Vocabulary { has_bias, cap, .. } => self.predict(has_bias, cap, x),
        }
    }

    /// A table with a row for each token of the vocabulary.
    fn vocabulary(&mut self, module: &str) -> TensorId {
        let shape = self.model.table_shape();
        self.matrix(module, &shape, shape[1])
    }

    fn embeddings(&mut self) -> TensorId {
        let (own, hidden, shape, positions) =
            (&self.model.embedding, self.model.hidden, self.tokens.shape(), self.tokens.positions);
        let table = self.vocabulary("tokens");
        let ids = self.graph.integers("input_ids", shape[0] * shape[1], Contents::Random(own.vocab as f32));
        let embed = Embed {
            lookup: Lookup::Given,
            scale: if own.is_scaled { (hidden as f32).sqrt() } else { 1.0 },
            sinusoids: (own.positions == Positions::Sinusoidal).then_some(positions),
        };
        let mut x = self.graph.embed(embed, table, Some(ids), &shape);
        if let Some([inward, _]) = self.model.embedding_projections() {
            x = self.linear(Linear::of(inward), x);
        }
        let (learned, offset) = match own.positions {
            Positions::Learned { rows, first, .. } => (rows, first + positions.start),
            Positions::Sinusoidal | Positions::Rotary => (0, 0),
        };
        let by_position = Lookup::ByPosition { period: positions.len(), stride: 1, offset };
        for (module, rows, lookup) in
            [("positions", learned, by_position), ("token_types", own.token_types, Lookup::FIRST_ROW)]
        {
            if rows > 0 {
                let table = self.matrix(module, &[rows, hidden], hidden);
                let embedded = self.graph.embed(Embed::plain(lookup), table, None, &shape);
                x = self.graph.plus("sum", [x, embedded]);
            }
        }
        self.layer_inputs =
            self.model.layer_projections().map(|[all, ..]| self.inputs_of_layers(all, ids, x));
        if own.is_normed { self.norm("embedding_norm", x) } else { x }
    }

    /// Each layer's own embedding of a token, together with a normed projection of the usual one.
    fn inputs_of_layers(&mut self, projection: Projection, ids: TensorId, x: TensorId) -> TensorId {
        let Embedding { vocab, layer_width: width, .. } = self.model.embedding;
        let table = self.matrix("layer_tokens", &[vocab, projection.outputs], width);
        let embed = Embed { scale: (width as f32).sqrt(), ..Embed::plain(Lookup::Given) };
        let residual = Some(self.graph.embed(embed, table, Some(ids), &self.tokens.shape()));
        let projected = self.linear(Linear::of(projection), x);
        // This has the same effect as dividing by the root of the width before the norm.
        let norm = Norm { eps: self.model.norm.eps * projection.inputs as f32, ..self.norm_options() };
        let weight = self.vector("layer_project_norm.weight", &[1, width], 1);
        let scalar = Some(self.graph.input("root_of_half", &[1, 1], Contents::Constant(FRAC_1_SQRT_2)));
        self.graph.norm_with(norm, projected, (weight, None), Ending { gate: None, residual, scalar })
    }

    fn classify(&mut self, own: &Classifier, x: TensorId) -> TensorId {
        let [batch, seq] = self.tokens.shape();
        let every = |stride| Embed::plain(Lookup::ByPosition { period: batch, stride, offset: 0 });
        let (embed, rows) = match own.pooling {
            Pooling::Cls => (every(seq), x),
            Pooling::Mean => (Embed { scale: (seq as f32).recip(), ..every(1) }, self.graph.sum_tokens(x)),
        };
        let pooled = self.graph.embed(embed, rows, None, &[batch]);
        let [pooler, labels] = own.projections(self.model.hidden).map(Linear::of);
        let pooled = self.linear(Linear { activation: Some(own.activation), ..pooler }, pooled);
        let pooled = if own.is_normed { self.norm("pooler_norm", pooled) } else { pooled };
        self.linear(labels, pooled)
    }

    fn predict(&mut self, has_bias: bool, cap: Option<f32>, x: Input) -> TensorId {
        let x = self
            .model
            .embedding_projections()
            .map_or(x, |[_, outward]| self.linear(Linear::of(outward), x).into());
        let (head, [vocab, width]) =
            (self.vocabulary(if self.model.is_tied() { "tokens" } else { "head" }), self.model.table_shape());
        let bias = has_bias.then(|| self.vector("head.bias", &[1, vocab], width));
        let logits = if self.step.storage.is_some() {
            self.graph.linear("logits", Terms { bias, ..x.terms(head) })
        } else {
            let (matmul, x) = (Matmul { transposed_b: true, ..Matmul::PLAIN }, self.computed(x));
            self.graph.matmul("logits", matmul, Factors { bias, ..Factors::of(x, head) })
        };
        let Some(cap) = cap else { return logits };
        self.graph.tensors[logits.0].name = "uncapped_logits".into();
        self.graph.cap("logits", cap, logits)
    }
}
