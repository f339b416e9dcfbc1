//! The graph of each block.

use super::{Activation, Attention, Block, Workload};
use crate::graph::{Contents, Function, Graph, Matmul, TensorId};
use crate::units::{KIB, MIB};

/// Inputs with a variance of one.
const UNIT_NOISE: Contents = Contents::Random(1.732_050_8);
/// A key length beyond any sequence, and below 2^32 so that shaders can convert it.
const NO_PADDING: Contents = Contents::Constant(4e9);

impl Workload {
    /// The workload must be valid.
    pub(crate) fn graph(&self) -> Graph {
        let mut graph = Graph::default();
        let output = match self.block {
            Block::Memory => {
                self.memory(&mut graph);
                return graph;
            }
            Block::Gelu => {
                let x = graph.input("x", &[self.batch * self.seq, self.ffn], UNIT_NOISE);
                graph.activation("output", self.function(), x)
            }
            Block::Ffn => self.feed_forward(&mut graph),
            Block::Attention => self.self_attention(&mut graph),
        };
        graph.mark_output(output);
        graph
    }

    fn function(&self) -> Function {
        match self.activation {
            Activation::Gelu => Function::Gelu,
            Activation::GeluTanh => Function::GeluTanh,
            Activation::Relu => Function::Relu,
            Activation::Swiglu => Function::Silu,
        }
    }

    /// Whole mebibytes as one tensor of short rows, so that it shards evenly, and the rest as another.
    fn memory(&self, graph: &mut Graph) {
        let (whole, rest) = (self.bytes / MIB * MIB, self.bytes % MIB);
        if whole > 0 {
            graph.input("memory", &[whole / KIB, KIB / 4], UNIT_NOISE);
        }
        if rest > 0 {
            graph.input("memory_rest", &[rest.div_ceil(16), 4], UNIT_NOISE);
        }
    }

    fn feed_forward(&self, graph: &mut Graph) -> TensorId {
        let Self { hidden, ffn, .. } = *self;
        let linear = Matmul { bias: true, ..Matmul::PLAIN };
        let activated = Matmul { activation: Some(self.function()), ..linear };

        let x = graph.input("x", &[self.batch * self.seq, hidden], UNIT_NOISE);
        let w1 = graph.weight("w1", [hidden, ffn], hidden);
        let b1 = graph.weight("b1", [1, ffn], hidden);
        let mut inner = graph.matmul("activated", activated, &[x, w1, b1]); // [tokens, ffn]
        if self.activation == Activation::Swiglu {
            let w_up = graph.weight("w_up", [hidden, ffn], hidden);
            let b_up = graph.weight("b_up", [1, ffn], hidden);
            inner = graph.matmul("gated", Matmul { gated: true, ..linear }, &[x, w_up, b_up, inner]);
        }
        let w2 = graph.weight("w2", [ffn, hidden], ffn);
        let b2 = graph.weight("b2", [1, hidden], ffn);
        graph.matmul("output", linear, &[inner, w2, b2]) // [tokens, hidden]
    }

    fn self_attention(&self, graph: &mut Graph) -> TensorId {
        let Self { batch, seq, causal, .. } = *self;
        let (kv_heads, head) = (self.kv_head_count(), self.hidden / self.heads);
        let scale = (head as f32).sqrt().recip();

        let q = graph.input("q", &[batch, kv_heads, self.heads / kv_heads, seq, head], UNIT_NOISE);
        let k = graph.input("k", &[batch, kv_heads, seq, head], UNIT_NOISE);
        let v = graph.input("v", &[batch, kv_heads, seq, head], UNIT_NOISE);
        let key_lengths = graph.input("key_lengths", &[batch, 1], NO_PADDING);
        match self.attention {
            Attention::Fused => graph.attention(causal, scale, [q, k, v, key_lengths]),
            Attention::Naive => {
                let scaled = Matmul { transposed: true, scale, ..Matmul::PLAIN };
                let scores = graph.matmul("scores", scaled, &[q, k]); // [batch, kv_heads, group, seq, seq]
                let probabilities = graph.softmax(causal, scores, key_lengths);
                graph.matmul("output", Matmul::PLAIN, &[probabilities, v])
            }
        }
    }
}
