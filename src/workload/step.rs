//! The graph of one step of each workload.

use super::network::Network;
use super::{Block, Optimizer, Pass, Workload};
use crate::graph::{AdamW, Contents, Dtype, Graph, Life, Map, TensorId};
use crate::model::Model;
use crate::units::{KIB, MIB};

/// Inputs with a variance of one.
const UNIT_NOISE: Contents = Contents::Random(1.732_050_8);
const SGD_RATE: f32 = 1e-3;
/// Without it most gradients of a mean loss would be below the smallest f16.
const F16_LOSS_SCALE: f32 = 1024.0;

impl Workload {
    /// The workload must be valid.
    pub(crate) fn graph(&self) -> Graph {
        self.graph_with(match self.optimizer {
            Optimizer::Sgd => Map::Sgd(SGD_RATE),
            Optimizer::Adamw => Map::AdamW(AdamW::DEFAULT),
        })
    }

    /// The graph, with `update` as its optimizer if it trains.
    pub(crate) fn graph_with(&self, update: Map) -> Graph {
        let (&Self { batch, seq, hidden, .. }, plain) = (self, Model::default());
        let model = self.model.as_deref().unwrap_or(&plain);
        let mut network = Network::new(self, model);
        let mut input = |name, shape: &[u64]| network.graph.input(name, shape, UNIT_NOISE);
        let (inputs, output) = match self.block {
            Block::Memory => return self.memory(),
            Block::Model => return self.whole_model(network, model, update),
            Block::Gelu => {
                let x = input("x", &[batch * seq, self.ffn]);
                (vec![x], network.graph.map("output", Map::Activate(self.activation.function()), &[x]))
            }
            Block::Ffn => {
                let x = input("x", &[batch * seq, hidden]);
                (vec![x], network.feed_forward(x))
            }
            Block::Attention => {
                let kv_heads = self.kv_head_count();
                let groups = [("q", self.heads / kv_heads), ("k", 1), ("v", 1)];
                let [q, k, v] =
                    groups.map(|(name, group)| input(name, &[batch, kv_heads, group, seq, self.head_dim()]));
                let key_lengths = network.graph.key_lengths(batch);
                (vec![q, k, v], network.attend([q, k, v, key_lengths]))
            }
            Block::Layer => {
                let x = input("x", &[batch, seq, hidden]);
                (vec![x], network.stack(x))
            }
        };
        if network.layers.is_empty() {
            network.layers.push(0..network.graph.nodes.len());
        }
        self.finish_block(network, &inputs, output, update)
    }

    /// A block trains as one inside a model does: it is given its output's gradient, and gives its inputs'.
    pub(crate) fn finish_block(
        &self,
        mut network: Network,
        inputs: &[TensorId],
        output: TensorId,
        update: Map,
    ) -> Graph {
        network.graph.keep(output, "output");
        if self.pass == Pass::Infer {
            return network.graph;
        }
        let shape = network.graph[output].shape.clone();
        let seed = network.graph.input("grad_output", &shape, UNIT_NOISE);
        let weights = network.graph.weights();
        self.train(network, (output, seed), &weights, inputs, update)
    }

    fn whole_model(&self, mut network: Network, model: &Model, update: Map) -> Graph {
        let logits = network.logits();
        let graph = &mut network.graph;
        if self.pass == Pass::Infer {
            graph.keep(logits, "logits");
            return network.graph;
        }
        graph.tensors[logits.0].name = "logits".into();
        let labels =
            graph.integers("labels", graph[logits].rows(), Contents::Random(graph[logits].cols() as f32));
        let skip_every = if model.classifier.is_some() { 0 } else { self.seq };
        let scale = if self.dtype == Dtype::F16 { F16_LOSS_SCALE } else { 1.0 };
        let [loss, d_logits] = graph.cross_entropy([logits, labels], scale, skip_every);
        graph.keep(loss, "loss");
        let mut weights = graph.weights();
        weights.retain(|&id| !model.frozen_positions || graph[id].name != "positions.weight");
        self.train(network, (logits, d_logits), &weights, &[], update.for_scaled_gradients(scale))
    }

    fn train(
        &self,
        network: Network,
        seeded: (TensorId, TensorId),
        weights: &[TensorId],
        inputs: &[TensorId],
        update: Map,
    ) -> Graph {
        let Network { mut graph, layers, .. } = network;
        let gradients =
            graph.backward(seeded, &[weights, inputs].concat(), if self.checkpoint { &layers } else { &[] });
        for id in &gradients[weights.len()..] {
            graph.tensors[id.0].life = Life::ToTheEnd;
        }
        graph.optimize(update, weights, &gradients);
        graph
    }

    /// Whole mebibytes as one tensor of short rows, so that it shards evenly, and the rest as another.
    fn memory(&self) -> Graph {
        let (mut graph, whole, rest) = (Graph::new(self.dtype), self.bytes / MIB * MIB, self.bytes % MIB);
        let value_bytes = self.dtype.vec4_bytes() / 4;
        if whole > 0 {
            graph.input("memory", &[whole / KIB, KIB / value_bytes], UNIT_NOISE);
        }
        if rest > 0 {
            graph.input("memory_rest", &[rest.div_ceil(16), 16 / value_bytes], UNIT_NOISE);
        }
        graph
    }
}
