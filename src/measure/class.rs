//! The kinds of node that are tuned apart, and the problem on which each is tried.

use serde::{Deserialize, Serialize};

use crate::graph::{Contents, Function, Graph, Loop, Matmul, Node, Op};

/// A matmul with at most this many columns cannot fill a wide tile.
const NARROW_COLS: u64 = 128;
const NOISE: Contents = Contents::Random(1.0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Activation,
    Softmax,
    Matmul,
    /// Like attention's scores: a short reduction into a large output.
    MatmulTransposed,
    /// Like attention's weighted values.
    MatmulNarrow,
    /// By head size, rounded up to a power of two.
    Attention(u64),
}

impl Class {
    pub fn of(node: &Node) -> Self {
        let cols = node.space[Loop::Col].len();
        match node.op {
            Op::Activation(_) => Self::Activation,
            Op::Softmax { .. } => Self::Softmax,
            Op::Matmul(matmul) if matmul.transposed => Self::MatmulTransposed,
            Op::Matmul(_) if cols <= NARROW_COLS => Self::MatmulNarrow,
            Op::Matmul(_) => Self::Matmul,
            Op::Attention { .. } => Self::Attention(cols.next_power_of_two().max(32)),
        }
    }

    /// One typical node of the class. Its options are those of the default workloads, so that the
    /// winner's pipeline is one that they go on to use.
    pub fn trial(self, rows: u64) -> Graph {
        let mut graph = Graph::default();
        let mut input = |shape: &[u64]| graph.input("input", shape, NOISE);
        match self {
            Self::Activation => {
                let x = input(&[rows, 3072]);
                graph.activation("output", Function::Gelu, x)
            }
            Self::Softmax => {
                let scores = input(&[1, rows, 2048]);
                let key_lengths = graph.input("key_lengths", &[1, 1], Contents::Constant(2048.0));
                graph.softmax(false, scores, key_lengths)
            }
            Self::Matmul => {
                let inputs = [input(&[rows, 768]), input(&[768, 1024]), input(&[1, 1024])];
                graph.matmul("output", Matmul { bias: true, ..Matmul::PLAIN }, &inputs)
            }
            Self::MatmulTransposed => {
                let inputs = [input(&[rows, 64]), input(&[1024, 64])];
                graph.matmul("output", Matmul { transposed: true, ..Matmul::PLAIN }, &inputs)
            }
            Self::MatmulNarrow => {
                let inputs = [input(&[rows, 1024]), input(&[1024, 64])];
                graph.matmul("output", Matmul::PLAIN, &inputs)
            }
            Self::Attention(head) => {
                let [q, k, v] =
                    [input(&[1, 1, 1, rows, head]), input(&[1, 1, 512, head]), input(&[1, 1, 512, head])];
                let key_lengths = graph.input("key_lengths", &[1, 1], Contents::Constant(512.0));
                graph.attention(false, 1.0, [q, k, v, key_lengths])
            }
        };
        graph
    }
}
