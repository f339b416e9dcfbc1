//! The kinds of node that are tuned apart, and the problem on which each is tried.

use serde::{Deserialize, Serialize};

use crate::graph::{Contents, Dtype, Function, Graph, Loop, Map, Masking, Matmul, Node, Norm, Op};

/// A matmul with at most this many rows has too few tiles to fill a GPU.
const SKINNY_ROWS: u64 = 16;
/// One with at most this many columns cannot fill a wide tile.
const NARROW_COLS: u64 = 128;
/// One with at most this depth spends much of its time storing.
const SHALLOW_DEPTH: u64 = 128;
/// The row lengths at which row ops are tried. Each stands for those up to four times as long.
const ROW_LENGTHS: [u16; 3] = [64, 1024, 16_384];
/// A few short of whole tiles, so that a trial computes a ragged edge too.
const SHORTFALL: u64 = 3;
const TOKENS: u64 = 512 - SHORTFALL;
const NOISE: Contents = Contents::Random(1.0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Class {
    kind: Kind,
    dtype: Dtype,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Map,
    /// The other ops that only move values, and sums.
    Heads,
    /// By row length.
    Softmax(u16),
    Norm(u16),
    Matmul {
        form: Form,
        transposed_a: bool,
        transposed_b: bool,
    },
    /// By head size, rounded up to a power of two.
    Attention(u16),
    AttentionBackward {
        head: u16,
        keys: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Form {
    Wide,
    /// Like attention's scores: a short reduction into a large output.
    Shallow,
    /// Like attention's weighted values.
    Narrow,
    /// Like a layer on a few tokens.
    Skinny,
}

impl Class {
    pub fn of(node: &Node) -> Self {
        let [rows, cols, depth] = [Loop::Row, Loop::Col, Loop::Depth].map(|axis| node.space[axis].len());
        let head = || cols.next_power_of_two().max(32) as u16;
        let length =
            ROW_LENGTHS.into_iter().find(|&length| cols <= 4 * u64::from(length)).unwrap_or(ROW_LENGTHS[2]);
        let kind = match node.op {
            Op::Map(_) => Kind::Map,
            Op::Heads { .. } | Op::Embed(_) | Op::EmbedBackward(_) | Op::Sum => Kind::Heads,
            Op::Softmax { .. } | Op::SoftmaxBackward | Op::CrossEntropy { .. } => Kind::Softmax(length),
            Op::Norm(_) | Op::NormBackward(_) | Op::AttentionTerms => Kind::Norm(length),
            Op::Matmul(Matmul { transposed_a, transposed_b, .. }) => {
                let form = match () {
                    () if rows <= SKINNY_ROWS && depth > SHALLOW_DEPTH => Form::Skinny,
                    () if cols <= NARROW_COLS => Form::Narrow,
                    () if depth <= SHALLOW_DEPTH => Form::Shallow,
                    () => Form::Wide,
                };
                Kind::Matmul { form, transposed_a, transposed_b }
            }
            Op::Attention(_) => Kind::Attention(head()),
            Op::AttentionBackward { keys, .. } => Kind::AttentionBackward { head: head(), keys },
        };
        Self { kind, dtype: node.dtype }
    }

    /// Whether the two differ so little that a variant far behind in one cannot win the other.
    pub fn is_akin_to(self, other: Self) -> bool {
        self.dtype == other.dtype
            && match (self.kind, other.kind) {
                (Kind::Matmul { form, .. }, Kind::Matmul { form: other, .. }) => form == other,
                (Kind::AttentionBackward { head, .. }, Kind::AttentionBackward { head: other, .. }) => {
                    head == other
                }
                _ => false,
            }
    }

    /// One typical node of the class, with work in proportion to `size`. Its options are those of the
    /// default workloads, so that the winner's pipeline is one that they go on to use.
    pub fn trial(self, size: u64) -> Graph {
        let mut graph = Graph::new(self.dtype);
        let key_lengths = graph.key_lengths(1);
        let mut input = |shape: &[u64]| graph.input("input", shape, NOISE);
        let rows = 256 * size - SHORTFALL;
        let rows_of = |length: u16| (size << 18) / u64::from(length.max(1));
        match self.kind {
            Kind::Map => {
                let x = input(&[rows, 3072]);
                graph.map("output", Map::Activate(Function::Gelu), &[x])
            }
            Kind::Heads => {
                let x = input(&[1, rows, 768]);
                graph.split_heads(x, 12, 1, None)
            }
            Kind::Softmax(length) => {
                let scores = input(&[1, 1, 1, rows_of(length), length.into()]);
                graph.softmax(false, scores, key_lengths)
            }
            Kind::Norm(length) => {
                let [x, weight, bias] = [rows_of(length), 1, 1].map(|rows| input(&[rows, length.into()]));
                graph.norm(Norm { centered: true, eps: 1e-5, weight_offset: 0.0 }, x, &[weight, bias])
            }
            Kind::Matmul { form, transposed_a, transposed_b } => {
                let [rows, cols, depth] = match form {
                    Form::Wide => [rows, 1024, 768],
                    Form::Shallow => [rows, 1024, 64],
                    Form::Narrow => [rows, 64, 1024],
                    Form::Skinny => [8 - SHORTFALL, 256 * size, 2048],
                };
                let bias = matches!(form, Form::Wide | Form::Skinny) && !transposed_a && !transposed_b;
                let mut inputs = vec![
                    input(&if transposed_a { [depth, rows] } else { [rows, depth] }),
                    input(&if transposed_b { [cols, depth] } else { [depth, cols] }),
                ];
                inputs.extend(bias.then(|| input(&[1, cols])));
                graph.matmul("output", Matmul { transposed_a, transposed_b, bias, ..Matmul::PLAIN }, &inputs)
            }
            Kind::Attention(head) | Kind::AttentionBackward { head, .. } => {
                let [q, k, v] = [(); 3].map(|()| input(&[1, size, 1, TOKENS, head.into()]));
                let (masking, inputs) = (Masking { causal: false, scale: 0.125 }, [q, k, v, key_lengths]);
                match self.kind {
                    Kind::AttentionBackward { keys, .. } => {
                        let d_out = input(&[1, size, 1, TOKENS, head.into()]);
                        let terms = graph.input("terms", &[1, size, 1, TOKENS, 3], NOISE);
                        let terms = graph.stored_as(Dtype::F32, terms);
                        graph.attention_gradients(masking, keys, inputs, [d_out, terms])[0]
                    }
                    _ => graph.attention(masking, inputs),
                }
            }
        };
        graph
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::cases;

    #[test]
    fn a_class_is_tried_on_a_node_of_that_class() {
        for class in cases::all().iter().flat_map(|case| &case.graph.nodes).map(Class::of) {
            for size in [1, 8] {
                assert_eq!(Class::of(&class.trial(size).nodes[0]), class);
            }
        }
    }
}
