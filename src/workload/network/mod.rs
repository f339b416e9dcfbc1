//! The one builder from which every block and model is made.

mod attention;
mod delta_net;
mod ends;
mod feed_forward;
mod latent;
mod modules;
mod parts;

use std::collections::HashMap;
use std::ops::Range;

pub use self::parts::{inference_only_part, missing_part};

use self::modules::{Input, Linear};
use crate::compute::graph::Graph;
use crate::compute::ops::UNIT_NOISE;
use crate::compute::ops::linear::Terms;
use crate::compute::ops::sort::Sorted;
use crate::compute::tensor::{Dtype, Lifetime, Role, Span, TensorId};
use crate::model::{Ffn, Layer, Mixer, Model, Norms, Projection, Storage};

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
    /// The tokens' embeddings for each layer, side by side.
    layer_inputs: Option<TensorId>,
    /// That of the step. Some parts have only the ops of serving, and so take the whole sequence as one chunk in inference.
    cache: Option<CacheShape>,
}

impl<'a> Network<'a> {
    /// Starts with all tokens of all sequences.
    pub fn new(model: &'a Model, step: StepShape) -> Self {
        let whole = inference_only_part(model).map(|_| CacheShape { dtype: step.dtype, chunk: step.seq });
        Self {
            cache: step.cache.or(whole),
            layer_inputs: None,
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

    /// A cache of `[sequences, kv_heads, 1, capacity, head]`, by its whole name.
    fn cache_tensor(&mut self, name: String, [kv_heads, capacity, head]: [u64; 3]) -> TensorId {
        let (dims, dtype) = ([self.step.batch, kv_heads, 1, capacity, head], self.cache.map(|own| own.dtype));
        *self.lasting.entry(name).or_insert_with_key(|name| {
            let cache = self.graph.add(name, &dims, Role::KvCache, Lifetime::Always, UNIT_NOISE);
            self.graph.stored_as(dtype.unwrap_or(self.step.dtype), cache)
        })
    }

    /// The first layer's mixer against its cache, with noise in place of what its projections would make.
    pub fn bare_mixer(&mut self) -> TensorId {
        let (hidden, shape) = (self.model.hidden, self.tokens.shape());
        let mut input = |own: Projection| self.graph.noise(own.module, &[shape[0], shape[1], own.outputs]);
        match &self.model.layers[0].mixer {
            Mixer::Latent(own) => {
                let [_, q, latent, _] = own.projections(hidden);
                let inputs = [q, latent].map(input);
                self.attend_to_latent(own, inputs)
            }
            Mixer::DeltaNet(own) => {
                let [qkv, _, gates, _] = own.projections(hidden);
                let [qkv, gates] = [qkv, gates].map(input);
                self.recall(own, (qkv, 0), gates)
            }
            _ => {
                let own = self.model.attentions().next().expect("a block has one of three mixers");
                let [q, k, v, _] = own.projections(hidden);
                let projected = [q, k, v].map(|projection| (input(projection), 0));
                self.attend_to_cache(own, projected)
            }
        }
    }

    /// Runs all layers on `[sequences, tokens, hidden]`.
    pub fn stack(&mut self, mut x: TensorId) -> TensorId {
        let key_lengths = self.graph.key_lengths(self.tokens.sequences.len());
        for (number, layer) in (0..).zip(&self.model.layers) {
            self.layer = Some(number);
            let first = self.graph.nodes.len();
            x = self.one_layer(layer, x, key_lengths);
            self.layers.push(first..self.graph.nodes.len());
        }
        self.layer = None;
        x
    }

    fn one_layer(&mut self, layer: &Layer, x: TensorId, key_lengths: TensorId) -> TensorId {
        let mixed =
            self.residual("attention", layer.norms, [x, x], None, |network, x, residual| {
                match &layer.mixer {
                    Mixer::Attention(own) => network.self_attention(own, x, key_lengths, residual),
                    Mixer::Latent(own) => network.latent_attention(own, x, residual),
                    Mixer::DeltaNet(own) => network.delta_net(own, x, residual),
                    _ => unreachable!("a model with another mixer has a missing part"),
                }
            });
        let ffn_input = if layer.norms == Norms::Parallel { x } else { mixed };
        let scalar = layer.is_scaled.then(|| self.vector("scalar.weight", &[1, 1], 3));
        let (inputs, of_ffn) = (self.layer_inputs, scalar.filter(|_| self.layer_inputs.is_none()));
        let x =
            self.residual(
                "ffn",
                layer.norms,
                [ffn_input, mixed],
                of_ffn,
                |network, x, residual| match &layer.ffn {
                    Ffn::Experts(own) if own.has_own_norms => network.mixture_with_norms(own, x, ffn_input),
                    ffn => network.feed_forward(ffn, x, residual),
                },
            );
        let Some((inputs, [_, inward, outward])) = inputs.zip(self.model.layer_projections()) else {
            return x;
        };
        let weight = self.matrix(inward.module, &[inward.outputs, inward.inputs], inward.inputs);
        let (activation, gate_start) =
            (Some(layer.ffn.each().activation), self.layer.unwrap_or(0) * inward.outputs);
        let gated = self
            .graph
            .linear("gated", Terms { activation, gate: Some(inputs), gate_start, ..Terms::of(x, weight) });
        let output = self.linear(Linear::of(outward), gated);
        self.normed_sum("layer_out_norm", output, x, scalar)
    }

    /// `stream + branch(input)`, with its norms. If the branch is given the stream, it adds that itself. Only a sum
    /// with a norm on the branch's output can have a `scalar`.
    fn residual(
        &mut self,
        name: &str,
        norms: Norms,
        [input, stream]: [TensorId; 2],
        scalar: Option<TensorId>,
        branch: impl FnOnce(&mut Self, Input, Option<TensorId>) -> TensorId,
    ) -> TensorId {
        let norm = format!("{name}_norm");
        let skips_norm = matches!(
            (norms, name),
            (Norms::After | Norms::OnOutputs, _) | (Norms::BeforeFfnOnly, "attention")
        );
        let input = if skips_norm { input.into() } else { self.norm_for_modules(&norm, input) };
        if matches!(norms, Norms::Around | Norms::OnOutputs) {
            let output = branch(self, input, None);
            return self.normed_sum(&format!("{name}_out_norm"), output, stream, scalar);
        }
        let sum = branch(self, input, Some(stream));
        if norms == Norms::After { self.norm(&norm, sum) } else { sum }
    }
}
