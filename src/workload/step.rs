//! The graph of one step of each workload.

use super::network::{Network, StepShape};
use super::{Attention, Block, Optimizer, Pass, Request};
use crate::base::units::{KIB, MIB};
use crate::compute::graph::Graph;
use crate::compute::ops::attention::Qkv;
use crate::compute::ops::map::{AdamW, Update};
use crate::compute::tensor::{Contents, Lifetime, TensorId};
use crate::model::{Model, Positions};

const SGD_RATE: f32 = 1e-3;

impl Request {
    /// The graph of one step. The workload must be valid.
    pub fn graph(&self) -> Graph {
        self.graph_with(match self.optimizer {
            Optimizer::Sgd => Update::Sgd { rate: SGD_RATE },
            Optimizer::Adamw => Update::AdamW(AdamW::DEFAULT),
        })
    }

    pub fn step_shape(&self) -> StepShape {
        let trains = self.pass == Pass::Train;
        StepShape {
            batch: self.batch,
            seq: self.seq,
            dtype: self.dtype(),
            trains,
            fuses_attention: self.attention != Attention::Naive,
            keeps_kv_cache: self.is_decoder() && !trains,
            storage: self.storage(),
            cache: self.serves().then(|| self.cache_shape()),
        }
    }

    /// The graph, with `update` as its optimizer if it trains.
    pub fn graph_with(&self, update: Update) -> Graph {
        let (model, &Self { batch, seq, .. }) = (&self.model(), self);
        if self.serves() {
            return self.serving_graph(model);
        }
        let mut network = Network::new(model, self.step_shape());
        let graph = &mut network.graph;
        let (inputs, output) = match self.block {
            Block::Memory => return self.memory(),
            Block::Model => return self.whole_model(network, model, update),
            Block::Gelu => {
                let x = graph.noise("x", &[batch * seq, model.ffn().width]);
                (vec![x], graph.activate("output", model.ffn().activation, x))
            }
            Block::Ffn => {
                let x = graph.noise("x", &[batch * seq, model.hidden]);
                (vec![x], network.feed_forward(&model.layers[0].ffn, x.into(), None))
            }
            Block::Attention if self.attention.is_a_mixer() => (Vec::new(), network.bare_mixer()),
            Block::Attention => {
                let attention = model.attentions().next().expect("any other block has plain attention");
                let (kv_heads, head) = (attention.kv_heads, attention.key_len);
                let groups = [("q", attention.heads / kv_heads), ("k", 1), ("v", 1)];
                let [q, k, v] =
                    groups.map(|(name, group)| graph.noise(name, &[batch, kv_heads, group, seq, head]));
                let inputs = Qkv { q, k, v, key_lengths: graph.key_lengths(batch) };
                (vec![q, k, v], network.attend(attention, inputs))
            }
            Block::Layer => {
                let x = graph.noise("x", &[batch, seq, model.hidden]);
                (vec![x], network.stack(x))
            }
        };
        if network.layers.is_empty() {
            network.layers.push(0..network.graph.nodes.len());
        }
        self.finish_block(network, &inputs, output, update)
    }

    /// Completes a block's graph. A block trains as it would inside a model: it is given its output's
    /// gradient, and computes its inputs' gradients.
    pub fn finish_block(
        &self,
        mut network: Network,
        inputs: &[TensorId],
        output: TensorId,
        update: Update,
    ) -> Graph {
        network.graph.keep(output, "output");
        if self.pass == Pass::Infer {
            return network.graph;
        }
        let shape = network.graph[output].shape.clone();
        let seed = network.graph.noise("grad_output", &shape);
        let weights = network.graph.weights();
        self.train(network, (output, seed), &weights, inputs, update)
    }

    fn whole_model(&self, mut network: Network, model: &Model, update: Update) -> Graph {
        let logits = network.logits();
        let graph = &mut network.graph;
        if self.pass == Pass::Infer {
            graph.keep(logits, "logits");
            return network.graph;
        }
        graph.tensors[logits.0].name = "logits".into();
        let labels =
            graph.integers("labels", graph[logits].rows(), Contents::Random(graph[logits].cols() as f32));
        let skip_every = if model.is_decoder() { self.seq } else { 0 };
        let scale = self.dtype().encoding().loss_scale;
        let [loss, d_logits] = graph.cross_entropy(logits, labels, scale, skip_every);
        graph.keep(loss, "loss");
        let mut weights = graph.weights();
        let has_frozen_table =
            matches!(model.embedding.positions, Positions::Learned { is_frozen: true, .. });
        weights.retain(|&id| !has_frozen_table || graph[id].name != "positions.weight");
        self.train(network, (logits, d_logits), &weights, &[], update.for_scaled_gradients(scale))
    }

    fn train(
        &self,
        network: Network,
        seeded: (TensorId, TensorId),
        weights: &[TensorId],
        inputs: &[TensorId],
        update: Update,
    ) -> Graph {
        let Network { mut graph, layers, .. } = network;
        let gradients = graph.differentiate(
            seeded,
            &[weights, inputs].concat(),
            if self.checkpoint { &layers } else { &[] },
        );
        for id in &gradients[weights.len()..] {
            graph.tensors[id.0].lifetime = Lifetime::ToTheEnd;
        }
        graph.optimize(update, weights, &gradients);
        graph
    }

    /// Builds the `memory` block. The whole mebibytes are one tensor with short rows, so that it shards
    /// evenly, and the remainder is a second tensor.
    fn memory(&self) -> Graph {
        let (mut graph, whole, rest) = (Graph::new(self.dtype()), self.bytes / MIB * MIB, self.bytes % MIB);
        if whole > 0 {
            graph.noise("memory", &[whole / KIB, self.dtype().values_in(KIB)]);
        }
        if rest > 0 {
            graph.noise("memory_rest", &[rest.div_ceil(16), self.dtype().values_in(16)]);
        }
        graph
    }
}
