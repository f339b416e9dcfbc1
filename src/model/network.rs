//! The one builder from which every block and model is made.

use std::ops::Range;

use super::{Layer, Model, PositionKind};
use crate::graph::Graph;
use crate::ops::Function;
use crate::ops::attention::{FusedAttention, Qkv};
use crate::ops::embed::Embed;
use crate::ops::heads::Rotary;
use crate::ops::matmul::{Factors, Matmul};
use crate::ops::norm::Norm;
use crate::tensor::{Contents, Dtype, Lookup, Mask, Role, TensorId};

/// How a model is run.
#[derive(Clone, Copy)]
pub struct StepShape {
    pub batch: u64,
    pub seq: u64,
    pub dtype: Dtype,
    pub trains: bool,
    pub fuses_attention: bool,
    /// Every layer's keys and values last to the end of the step.
    pub keeps_kv_cache: bool,
}

/// Builds a model's graph. Weights are named `layer.module.weight`, or `module.weight` outside the layers,
/// with the module names of models/families.json.
pub struct Network<'a> {
    pub graph: Graph,
    /// The nodes of each layer.
    pub layers: Vec<Range<usize>>,
    model: &'a Model,
    step: StepShape,
    prefix: String,
}

impl<'a> Network<'a> {
    pub fn new(model: &'a Model, step: StepShape) -> Self {
        Self { graph: Graph::new(step.dtype), layers: Vec::new(), model, step, prefix: String::new() }
    }

    fn weight(&mut self, module: &str, kind: &str, shape: [u64; 2], fan_in: u64) -> TensorId {
        self.graph.weight(&format!("{}{module}.{kind}", self.prefix), shape, fan_in)
    }

    /// Adds the weights of a linear module that takes `x` to `cols` columns.
    fn factors(&mut self, module: &str, x: TensorId, cols: u64, has_bias: bool) -> Factors {
        let depth = self.graph[x].cols();
        let weight = self.weight(module, "weight", [depth, cols], depth);
        Factors {
            bias: has_bias.then(|| self.weight(module, "bias", [1, cols], depth)),
            ..Factors::of(x, weight)
        }
    }

    fn matmul(&mut self, module: &str, matmul: Matmul, factors: Factors) -> TensorId {
        self.graph.matmul(&format!("{}{module}", self.prefix), matmul, factors)
    }

    fn linear(&mut self, module: &str, x: TensorId, cols: u64, has_bias: bool) -> TensorId {
        let factors = self.factors(module, x, cols, has_bias);
        self.matmul(module, Matmul::PLAIN, factors)
    }

    /// A linear module followed by an activation. Training needs the values before the activation, so only
    /// inference fuses it into the matmul.
    fn activated(
        &mut self,
        module: &str,
        x: TensorId,
        cols: u64,
        has_bias: bool,
        function: Function,
    ) -> TensorId {
        if self.step.trains {
            let linear = self.linear(module, x, cols, has_bias);
            return self.graph.activate("activated", function, linear);
        }
        let factors = self.factors(module, x, cols, has_bias);
        self.matmul(module, Matmul { activation: Some(function), ..Matmul::PLAIN }, factors)
    }

    pub fn norm(&mut self, module: &str, x: TensorId) -> TensorId {
        let Model { rms_norm, eps, norm_weight_offset, .. } = *self.model;
        let shape = [1, self.graph[x].cols()];
        let weight = self.weight(module, "weight", shape, 1);
        let bias = (!rms_norm).then(|| self.weight(module, "bias", shape, shape[1]));
        self.graph.norm(Norm { centered: !rms_norm, eps, weight_offset: norm_weight_offset }, x, weight, bias)
    }

    /// Takes `[.., hidden]` to `[.., ffn]` and back.
    pub fn feed_forward(&mut self, x: TensorId) -> TensorId {
        let (ffn, bias, function) = (self.model.ffn_width(), self.model.ffn_bias, self.model.activation);
        let inner = if !self.model.gated {
            self.activated("up", x, ffn, bias, function)
        } else if bias && !self.step.trains {
            let gate = Some(self.activated("gate", x, ffn, bias, function));
            let up = self.factors("up", x, ffn, bias);
            self.matmul("up", Matmul::PLAIN, Factors { gate, ..up })
        } else {
            let halves = ["gate", "up"].map(|module| self.linear(module, x, ffn, bias));
            self.graph.gate("gated", function, halves)
        };
        self.linear("down", inner, self.model.hidden, bias)
    }

    pub fn attend(&mut self, mask: Mask, inputs: Qkv) -> TensorId {
        let scale = (self.model.head_size() as f32).sqrt().recip();
        if self.step.fuses_attention {
            return self.graph.attention(FusedAttention { mask, scale }, inputs);
        }
        let masked = Matmul { mask: Some(mask), ..Matmul::PLAIN };
        let scaled = Matmul { transposed_b: true, scale, ..masked };
        // [batch, kv_heads, group, seq, seq]
        let scores = self.graph.matmul("scores", scaled, Factors::of(inputs.q, inputs.k));
        let probabilities = self.graph.softmax(mask, scores, inputs.key_lengths);
        self.graph.matmul("attended", masked, Factors::of(probabilities, inputs.v))
    }

    /// Self-attention, whose input and output are both `[batch, seq, hidden]`.
    fn self_attention(&mut self, layer: Layer, x: TensorId, key_lengths: TensorId) -> TensorId {
        let model = self.model;
        let (kv_heads, head) = (model.kv_head_count(), model.head_size());
        let rotary = (model.position_kind == PositionKind::Rotary).then(|| Rotary {
            width: (head as f64 * model.rotary_share) as u64 / 2 * 2,
            base: model.rotary_base,
        });
        // [batch, kv_heads, group, seq, head]
        let [q, k, v] = [("q", model.heads / kv_heads), ("k", 1), ("v", 1)].map(|(module, group)| {
            let mut projected = self.linear(module, x, kv_heads * group * head, model.qkv_bias);
            if module != "v" && model.qk_norm {
                let by_head = self.graph.split_heads(projected, kv_heads, group, None);
                let normed = self.norm(&format!("{module}_norm"), by_head);
                projected = self.graph.merge_heads(normed, None);
            }
            self.graph.split_heads(projected, kv_heads, group, rotary.filter(|_| module != "v"))
        });
        if self.step.keeps_kv_cache {
            for cached in [k, v] {
                self.graph.keep(cached, "kv_cache");
                self.graph.tensors[cached.0].role = Role::KvCache;
            }
        }
        let attended = self.attend(layer.mask, Qkv { q, k, v, key_lengths });
        let merged = self.graph.merge_heads(attended, None);
        self.linear("out", merged, model.hidden, model.out_bias)
    }

    /// Runs all layers on `[batch, seq, hidden]`.
    pub fn stack(&mut self, mut x: TensorId) -> TensorId {
        let key_lengths = self.graph.key_lengths(self.step.batch);
        for (number, layer) in self.model.layer_list().enumerate() {
            self.prefix = format!("{number}.");
            let first = self.graph.nodes.len();
            let attended = self
                .residual("attention_norm", x, x, |network, x| network.self_attention(layer, x, key_lengths));
            let ffn_input = if self.model.parallel { x } else { attended };
            x = self.residual("ffn_norm", ffn_input, attended, Self::feed_forward);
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
        let sum = self.graph.plus("sum", [stream, output]);
        if self.model.pre_norm { sum } else { self.norm(norm, sum) }
    }

    /// Builds the whole model, from token ids to logits. The logits are `[batch, labels]` for an encoder, and
    /// `[batch, seq, vocab]` for a decoder.
    pub fn logits(&mut self) -> TensorId {
        let (model, hidden, StepShape { batch, seq, .. }) = (self.model, self.model.hidden, self.step);
        let width = model.embedding_width.unwrap_or(hidden);
        let tokens = self.weight("tokens", "weight", [model.vocab, width], width);
        let embedded = self.embeddings(tokens);
        let mut x = self.stack(embedded);
        if model.pre_norm && !model.no_final_norm {
            x = self.norm("final_norm", x);
        }
        if let Some(function) = model.classifier {
            let lookup = Lookup::ByPosition { period: batch, stride: seq, offset: 0 };
            let first_tokens = self.graph.embed(Embed::plain(lookup), x, None, &[batch]);
            let pooled = self.activated("pooler", first_tokens, hidden, true, function);
            return self.linear("classifier", pooled, model.labels, true);
        }
        if model.embedding_width.is_some() {
            x = self.linear("project_out", x, width, false);
        }
        let head =
            if model.tied { tokens } else { self.weight("head", "weight", [model.vocab, width], width) };
        let bias = model.head_bias.then(|| self.weight("head", "bias", [1, model.vocab], width));
        let matmul = Matmul { transposed_b: true, ..Matmul::PLAIN };
        self.graph.matmul("logits", matmul, Factors { bias, ..Factors::of(x, head) })
    }

    fn embeddings(&mut self, table: TensorId) -> TensorId {
        let (model, hidden, StepShape { batch, seq, .. }) = (self.model, self.model.hidden, self.step);
        let ids = self.graph.integers("input_ids", batch * seq, Contents::Random(model.vocab as f32));
        let embed = Embed {
            lookup: Lookup::Given,
            scale: if model.scales_embeddings { (hidden as f32).sqrt() } else { 1.0 },
            sinusoid_period: (model.position_kind == PositionKind::Sinusoidal).then_some(seq),
        };
        let mut x = self.graph.embed(embed, table, Some(ids), &[batch, seq]);
        if model.embedding_width.is_some() {
            x = self.linear("project_in", x, hidden, false);
        }
        let learned = if model.position_kind == PositionKind::Learned {
            model.positions + model.extra_positions
        } else {
            0
        };
        let by_position = Lookup::ByPosition { period: seq, stride: 1, offset: model.position_offset };
        for (module, rows, lookup) in
            [("positions", learned, by_position), ("token_types", model.token_types, Lookup::FIRST_ROW)]
        {
            if rows > 0 {
                let table = self.weight(module, "weight", [rows, hidden], hidden);
                let embedded = self.graph.embed(Embed::plain(lookup), table, None, &[batch, seq]);
                x = self.graph.plus("sum", [x, embedded]);
            }
        }
        if model.embedding_norm { self.norm("embedding_norm", x) } else { x }
    }
}
