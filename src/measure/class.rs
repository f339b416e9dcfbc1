//! The kinds of node that are tuned apart, and the problem on which each is tried.

use serde::{Deserialize, Serialize};

use crate::graph::{Contents, Function, Graph, Loop, Map, Masking, Matmul, Node, Op};
use crate::kernels::Family;

/// A matmul with at most this many columns cannot fill a wide tile.
const NARROW_COLS: u64 = 128;
/// One with at most this depth spends much of its time storing.
const SHALLOW_DEPTH: u64 = 256;
const KEYS: u64 = 512;
const NOISE: Contents = Contents::Random(1.0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Stream,
    Rows,
    Matmul,
    /// Like attention's scores: a short reduction into a large output.
    MatmulShallow,
    /// Like attention's weighted values.
    MatmulNarrow,
    /// By head size, rounded up to a power of two.
    Attention(u16),
    AttentionBackward(u16),
}

impl Class {
    pub fn of(node: &Node) -> Self {
        let (cols, depth) = (node.space[Loop::Col].len(), node.space[Loop::Depth].len());
        let head = || cols.next_power_of_two().max(32) as u16;
        match Family::of(node.op) {
            Family::Stream => Self::Stream,
            Family::Rows => Self::Rows,
            Family::Matmul => match node.op {
                Op::Matmul(matmul) if matmul.transposed_b && depth <= SHALLOW_DEPTH => Self::MatmulShallow,
                _ if cols <= NARROW_COLS => Self::MatmulNarrow,
                _ => Self::Matmul,
            },
            Family::Attention => Self::Attention(head()),
            Family::AttentionBackward => Self::AttentionBackward(head()),
        }
    }

    /// One typical node of the class. Its options are those of the default workloads, so that the
    /// winner's pipeline is one that they go on to use.
    pub fn trial(self, rows: u64) -> Graph {
        let mut graph = Graph::default();
        let mut input = |shape: &[u64]| graph.input("input", shape, NOISE);
        match self {
            Self::Stream => {
                let x = input(&[rows, 3072]);
                graph.map("output", Map::Activate(Function::Gelu), &[x])
            }
            Self::Rows => {
                let scores = input(&[1, 1, 1, rows, 2048]);
                let key_lengths = graph.input("key_lengths", &[1, 1], Contents::Constant(2048.0));
                graph.softmax(false, scores, key_lengths)
            }
            Self::Matmul => {
                let inputs = [input(&[rows, 768]), input(&[768, 1024]), input(&[1, 1024])];
                graph.matmul("output", Matmul { bias: true, ..Matmul::PLAIN }, &inputs)
            }
            Self::MatmulShallow => {
                let inputs = [input(&[rows, 64]), input(&[1024, 64])];
                graph.matmul("output", Matmul { transposed_b: true, ..Matmul::PLAIN }, &inputs)
            }
            Self::MatmulNarrow => {
                let inputs = [input(&[rows, 1024]), input(&[1024, 64])];
                graph.matmul("output", Matmul::PLAIN, &inputs)
            }
            Self::Attention(head) | Self::AttentionBackward(head) => {
                let [q, k, v, d_out] =
                    [rows, KEYS, KEYS, rows].map(|rows| input(&[1, 1, 1, rows, head.into()]));
                let terms = input(&[1, 1, 1, rows, 3]);
                let key_lengths = graph.input("key_lengths", &[1, 1], Contents::Constant(KEYS as f32));
                let (masking, inputs) = (Masking { causal: false, scale: 0.125 }, [q, k, v, key_lengths]);
                match self {
                    Self::Attention(_) => graph.attention(masking, inputs),
                    _ => graph.attention_gradients(masking, false, inputs, [d_out, terms])[0],
                }
            }
        };
        graph
    }
}
