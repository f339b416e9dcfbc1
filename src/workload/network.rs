//! The one builder from which every block and model is made.

use std::ops::Range;

use super::{Attention, Pass, Workload};
use crate::graph::{Contents, Function, Graph, Lookup, Map, Masking, Matmul, Norm, Role, Rotary, TensorId};
use crate::model::{Model, PositionKind};

/// The workload has the widths, which flags may have changed, and the model has the rest. Weights are
/// named `layer.module.weight`, or without the layer, by the modules of models/families.json.
pub struct Network<'a> {
    pub graph: Graph,
    /// The nodes of each layer.
    pub layers: Vec<Range<usize>>,
    workload: &'a Workload,
    model: &'a Model,
    prefix: String,
}

impl<'a> Network<'a> {
    pub fn new(workload: &'a Workload, model: &'a Model) -> Self {
        Self { graph: Graph::new(workload.dtype), layers: Vec::new(), workload, model, prefix: String::new() }
    }

    fn trains(&self) -> bool {
        self.workload.pass == Pass::Train
    }

    fn weight(&mut self, module: &str, kind: &str, shape: [u64; 2], fan_in: u64) -> TensorId {
        self.graph.weight(&format!("{}{module}.{kind}", self.prefix), shape, fan_in)
    }

    /// `gate` multiplies the result, and needs `fused` to have a bias.
    fn linear_with(
        &mut self,
        module: &str,
        x: TensorId,
        cols: u64,
        fused: Matmul,
        gate: Option<TensorId>,
    ) -> TensorId {
        let depth = self.graph[x].cols();
        let mut inputs = vec![x, self.weight(module, "weight", [depth, cols], depth)];
        inputs.extend(fused.bias.then(|| self.weight(module, "bias", [1, cols], depth)));
        inputs.extend(gate);
        self.graph.matmul(
            &format!("{}{module}", self.prefix),
            Matmul { gated: gate.is_some(), ..fused },
            &inputs,
        )
    }

    fn linear(&mut self, module: &str, x: TensorId, cols: u64, bias: bool) -> TensorId {
        self.linear_with(module, x, cols, Matmul { bias, ..Matmul::PLAIN }, None)
    }

    /// Training needs the values before the activation, so only inference fuses it.
    fn activated(
        &mut self,
        module: &str,
        x: TensorId,
        cols: u64,
        bias: bool,
        function: Function,
    ) -> TensorId {
        if self.trains() {
            let linear = self.linear(module, x, cols, bias);
            return self.graph.map("activated", Map::Activate(function), &[linear]);
        }
        self.linear_with(module, x, cols, Matmul { bias, activation: Some(function), ..Matmul::PLAIN }, None)
    }

    pub fn norm(&mut self, module: &str, x: TensorId) -> TensorId {
        let Model { rms_norm, eps, norm_weight_offset, .. } = *self.model;
        let shape = [1, self.graph[x].cols()];
        let mut parameters = vec![self.weight(module, "weight", shape, 1)];
        parameters.extend((!rms_norm).then(|| self.weight(module, "bias", shape, shape[1])));
        self.graph.norm(Norm { centered: !rms_norm, eps, weight_offset: norm_weight_offset }, x, &parameters)
    }

    fn add(&mut self, a: TensorId, b: TensorId) -> TensorId {
        self.graph.map("sum", Map::Add, &[a, b])
    }

    /// `[.., hidden]` to `[.., ffn]` and back.
    pub fn feed_forward(&mut self, x: TensorId) -> TensorId {
        let (ffn, bias, function) =
            (self.workload.ffn, self.model.ffn_bias, self.workload.activation.function());
        let inner = if !self.workload.is_gated() {
            self.activated("up", x, ffn, bias, function)
        } else if bias && !self.trains() {
            let gate = self.activated("gate", x, ffn, bias, function);
            self.linear_with("up", x, ffn, Matmul { bias, ..Matmul::PLAIN }, Some(gate))
        } else {
            let halves = ["gate", "up"].map(|module| self.linear(module, x, ffn, bias));
            self.graph.map("gated", Map::Gate(function), &halves)
        };
        self.linear("down", inner, self.workload.hidden, bias)
    }

    /// `inputs` are q, k and v by head, and the key lengths.
    pub fn attend(&mut self, inputs: [TensorId; 4]) -> TensorId {
        let [q, k, v, key_lengths] = inputs;
        let (causal, scale) = (self.workload.causal, (self.workload.head_dim() as f32).sqrt().recip());
        match self.workload.attention {
            Attention::Fused => self.graph.attention(Masking { causal, scale }, inputs),
            Attention::Naive => {
                let scaled = Matmul { transposed_b: true, scale, ..Matmul::PLAIN };
                let scores = self.graph.matmul("scores", scaled, &[q, k]); // [batch, kv_heads, group, seq, seq]
                let probabilities = self.graph.softmax(causal, scores, key_lengths);
                self.graph.matmul("attended", Matmul::PLAIN, &[probabilities, v])
            }
        }
    }

    fn self_attention(&mut self, x: TensorId, key_lengths: TensorId) -> TensorId {
        let (model, workload) = (self.model, self.workload);
        let (kv_heads, head) = (workload.kv_head_count(), workload.head_dim());
        let rotary = (model.position_kind == PositionKind::Rotary).then(|| Rotary {
            width: (head as f64 * model.rotary_share) as u64 / 2 * 2,
            base: model.rotary_base,
        });
        let [q, k, v] = [("q", workload.heads / kv_heads), ("k", 1), ("v", 1)].map(|(module, group)| {
            let mut projected = self.linear(module, x, kv_heads * group * head, model.qkv_bias);
            if module != "v" && model.qk_norm {
                let by_head = self.graph.split_heads(projected, kv_heads, group, None);
                let normed = self.norm(&format!("{module}_norm"), by_head);
                projected = self.graph.merge_heads(normed, None);
            }
            self.graph.split_heads(projected, kv_heads, group, rotary.filter(|_| module != "v"))
        });
        if workload.model.is_some() && model.classifier.is_none() && !self.trains() {
            for cached in [k, v] {
                self.graph.keep(cached, "kv_cache");
                self.graph.tensors[cached.0].role = Role::KvCache;
            }
        }
        let attended = self.attend([q, k, v, key_lengths]);
        let merged = self.graph.merge_heads(attended, None);
        self.linear("out", merged, workload.hidden, model.out_bias)
    }

    /// All layers, on `[batch, seq, hidden]`.
    pub fn stack(&mut self, mut x: TensorId) -> TensorId {
        let key_lengths = self.graph.key_lengths(self.workload.batch);
        for layer in 0..self.workload.layers {
            self.prefix = format!("{layer}.");
            let first = self.graph.nodes.len();
            let attended =
                self.residual("attention_norm", x, x, |network, x| network.self_attention(x, key_lengths));
            x = self.residual(
                "ffn_norm",
                if self.model.parallel { x } else { attended },
                attended,
                Self::feed_forward,
            );
            self.layers.push(first..self.graph.nodes.len());
        }
        self.prefix.clear();
        x
    }

    /// `stream + branch(input)`, with the norm before the branch or after the sum.
    fn residual(
        &mut self,
        norm: &str,
        input: TensorId,
        stream: TensorId,
        branch: impl FnOnce(&mut Self, TensorId) -> TensorId,
    ) -> TensorId {
        let input = if self.model.pre_norm { self.norm(norm, input) } else { input };
        let output = branch(self, input);
        let sum = self.add(stream, output);
        if self.model.pre_norm { sum } else { self.norm(norm, sum) }
    }

    /// From token ids to logits: `[batch, labels]` for an encoder, and `[batch, seq, vocab]` for a decoder.
    pub fn logits(&mut self) -> TensorId {
        let (model, &Workload { batch, seq, hidden, .. }) = (self.model, self.workload);
        let width = model.embedding_width.unwrap_or(hidden);
        let tokens = self.weight("tokens", "weight", [model.vocab, width], width);
        let embedded = self.embeddings(tokens);
        let mut x = self.stack(embedded);
        if model.pre_norm && !model.no_final_norm {
            x = self.norm("final_norm", x);
        }
        if let Some(function) = model.classifier {
            let first_tokens = self.graph.embed(
                Lookup { period: batch, stride: seq, ..Lookup::FIRST_ROW },
                x,
                None,
                &[batch],
            );
            let pooled = self.activated("pooler", first_tokens, hidden, true, function);
            return self.linear("classifier", pooled, model.labels, true);
        }
        if model.embedding_width.is_some() {
            x = self.linear("project_out", x, width, false);
        }
        let mut inputs = vec![
            x,
            if model.tied { tokens } else { self.weight("head", "weight", [model.vocab, width], width) },
        ];
        inputs.extend(model.head_bias.then(|| self.weight("head", "bias", [1, model.vocab], width)));
        self.graph.matmul(
            "logits",
            Matmul { transposed_b: true, bias: model.head_bias, ..Matmul::PLAIN },
            &inputs,
        )
    }

    fn embeddings(&mut self, table: TensorId) -> TensorId {
        let (model, &Workload { batch, seq, hidden, .. }) = (self.model, self.workload);
        let ids = self.graph.integers("input_ids", batch * seq, Contents::Random(model.vocab as f32));
        let lookup = Lookup {
            scale: if model.scales_embeddings { (hidden as f32).sqrt() } else { 1.0 },
            sinusoidal: model.position_kind == PositionKind::Sinusoidal,
            period: seq,
            ..Lookup::GIVEN
        };
        let mut x = self.graph.embed(lookup, table, Some(ids), &[batch, seq]);
        if model.embedding_width.is_some() {
            x = self.linear("project_in", x, hidden, false);
        }
        let learned = if model.position_kind == PositionKind::Learned {
            model.positions + model.extra_positions
        } else {
            0
        };
        let by_position = Lookup { period: seq, offset: model.position_offset, ..Lookup::FIRST_ROW };
        for (module, rows, lookup) in
            [("positions", learned, by_position), ("token_types", model.token_types, Lookup::FIRST_ROW)]
        {
            if rows > 0 {
                let table = self.weight(module, "weight", [rows, hidden], hidden);
                let embedded = self.graph.embed(lookup, table, None, &[batch, seq]);
                x = self.add(x, embedded);
            }
        }
        if model.embedding_norm { self.norm("embedding_norm", x) } else { x }
    }
}
