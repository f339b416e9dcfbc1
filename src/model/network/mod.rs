//! The one builder from which every block and model is made.

mod attention;
mod ends;
mod feed_forward;
mod modules;

use std::collections::HashMap;
use std::ops::Range;

use super::{Layer, Model, Storage};
use crate::graph::Graph;
use crate::ops::sort::Sorted;
use crate::tensor::{Dtype, Span, TensorId};

/// How a model is run.
#[derive(Clone)]
pub struct StepShape {
    pub batch: u64,
    pub seq: u64,
    pub dtype: Dtype,
    pub trains: bool,
    pub fuses_attention: bool,
    /// Every layer's keys and values last to the end of the step.
    pub keeps_kv_cache: bool,
    /// If this is given, the matrices have types of their own and lie as `[out, in]`, which suits inference.
    /// Otherwise they are in `dtype`, and lie as `[in, out]`.
    pub storage: Option<Storage>,
    /// In serving, the cache that lasts from step to step.
    pub cache: Option<CacheShape>,
}

#[derive(Clone, Copy)]
pub struct CacheShape {
    pub dtype: Dtype,
    /// The most tokens that a step adds to one sequence.
    pub chunk: u64,
}

/// The tokens that go through the layers together.
#[derive(Clone, Copy)]
pub struct Tokens {
    pub sequences: Span,
    pub positions: Span,
}

impl Tokens {
    pub fn shape(self) -> [u64; 2] {
        [self.sequences.len(), self.positions.len()]
    }
}

/// Builds a model's graph. Weights are named `layer.module.weight`, or `module.weight` outside the layers,
/// with the module names of models/families.json.
pub struct Network<'a> {
    pub graph: Graph,
    /// The nodes of each layer.
    pub layers: Vec<Range<usize>>,
    model: &'a Model,
    step: StepShape,
    tokens: Tokens,
    /// The number of the layer that is being built.
    layer: Option<u64>,
    /// The weights and caches by name, so that later tokens find those of earlier ones.
    lasting: HashMap<String, TensorId>,
    /// The room for the tokens' choices of experts, which the layers use in turn.
    choices: Option<(TensorId, Option<Sorted>)>,
}

impl<'a> Network<'a> {
    /// Starts with all tokens of all sequences.
    pub fn new(model: &'a Model, step: StepShape) -> Self {
        Self {
            graph: Graph::new(step.dtype),
            layers: Vec::new(),
            model,
            tokens: Tokens { sequences: Span::new(0, step.batch), positions: Span::new(0, step.seq) },
            step,
            layer: None,
            lasting: HashMap::new(),
            choices: None,
        }
    }

    /// In serving, makes what is built next work on other tokens, with the same weights and caches.
    pub fn turn_to(&mut self, tokens: Tokens) {
        (self.tokens, self.choices) = (tokens, None);
    }

    fn named(&self, name: &str) -> String {
        self.layer.map_or(name.into(), |layer| format!("{layer}.{name}"))
    }

    /// The weight or cache of this name, which `make` adds to the graph when it is first asked for.
    fn lasting(&mut self, name: &str, make: impl FnOnce(&mut Graph, &str) -> TensorId) -> TensorId {
        *self.lasting.entry(self.named(name)).or_insert_with_key(|name| make(&mut self.graph, name))
    }

    /// Runs all layers on `[sequences, tokens, hidden]`.
    pub fn stack(&mut self, mut x: TensorId) -> TensorId {
        let key_lengths = self.graph.key_lengths(self.tokens.sequences.len());
        for (number, layer) in (0..).zip(self.model.layer_list()) {
            self.layer = Some(number);
            let first = self.graph.nodes.len();
            x = self.one_layer(layer, x, key_lengths);
            self.layers.push(first..self.graph.nodes.len());
        }
        self.layer = None;
        x
    }

    fn one_layer(&mut self, layer: Layer, x: TensorId, key_lengths: TensorId) -> TensorId {
        let attended = self.residual("attention", layer.norms_input, [x, x], |network, x, residual| {
            network.self_attention(layer, x, key_lengths, residual)
        });
        let ffn_input = if self.model.parallel { x } else { attended };
        self.residual("ffn", true, [ffn_input, attended], Self::feed_forward)
    }

    /// `stream + branch(input)`, with the norm before the branch or after the sum. If the branch is given the
    /// stream, it adds that itself.
    fn residual(
        &mut self,
        name: &str,
        norms_input: bool,
        [input, stream]: [TensorId; 2],
        branch: impl FnOnce(&mut Self, TensorId, Option<TensorId>) -> TensorId,
    ) -> TensorId {
        let norm = format!("{name}_norm");
        let input = if self.model.pre_norm && norms_input { self.norm(&norm, input) } else { input };
        let sum = if self.model.branch_norms {
            let output = branch(self, input, None);
            let normed = self.norm(&format!("{name}_out_norm"), output);
            self.graph.plus("sum", [stream, normed])
        } else {
            branch(self, input, Some(stream))
        };
        if self.model.pre_norm { sum } else { self.norm(&norm, sum) }
    }
}
