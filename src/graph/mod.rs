//! A step as tensors and the nodes that compute them, in order. Nothing here allocates.

mod op;
mod region;
mod tensor;

use std::ops::Index;

pub use op::{Function, Matmul, Node, Op, Operand};
pub use region::{Loop, Region, Span};
pub use tensor::{Contents, Role, Tensor, TensorId, VEC4_BYTES};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Graph {
    pub tensors: Vec<Tensor>,
    pub nodes: Vec<Node>,
}

impl Index<TensorId> for Graph {
    type Output = Tensor;

    fn index(&self, id: TensorId) -> &Tensor {
        &self.tensors[id.0]
    }
}

impl Graph {
    pub fn input(&mut self, name: &'static str, shape: &[u64], contents: Contents) -> TensorId {
        self.add(Tensor { name, shape: shape.to_vec(), role: Role::Input, contents })
    }

    /// Seeded weights, scaled so that a sum over `fan_in` of them keeps its input's variance.
    pub fn weight(&mut self, name: &'static str, shape: [u64; 2], fan_in: u64) -> TensorId {
        let contents = Contents::Random((3.0 / fan_in as f32).sqrt());
        self.add(Tensor { name, shape: shape.to_vec(), role: Role::Weight, contents })
    }

    pub fn mark_output(&mut self, id: TensorId) {
        self.tensors[id.0].role = Role::Output;
    }

    /// `x` is `[.., rows, cols]`.
    pub fn activation(&mut self, name: &'static str, function: Function, x: TensorId) -> TensorId {
        let out = self.result(name, self[x].shape.clone());
        let [output, input] = [out, x].map(|id| self.matrices(id, Some(Loop::Row), Some(Loop::Col)));
        self.push(Op::Activation(function), vec![output], vec![input]);
        out
    }

    /// `inputs` are `a` `[.., rows, depth]`, `b` `[.., depth, cols]`, and then `bias` `[1, cols]` and
    /// `gate` `[.., rows, cols]` if `matmul` has them. `b` may lack the last outer dimensions of `a`.
    pub fn matmul(&mut self, name: &'static str, matmul: Matmul, inputs: &[TensorId]) -> TensorId {
        let [row, col, depth] = [Loop::Row, Loop::Col, Loop::Depth].map(Some);
        let b_loops = if matmul.transposed { (col, depth) } else { (depth, col) };
        let loops = [(row, depth), b_loops, (None, col), (row, col)];

        let (mut shape, b_shape) = (self[inputs[0]].shape.clone(), &self[inputs[1]].shape);
        shape.pop();
        shape.push(b_shape[b_shape.len() - 1 - usize::from(matmul.transposed)]);
        let out = self.result(name, shape);
        let inputs = inputs.iter().zip(loops).map(|(&id, (rows, cols))| self.matrices(id, rows, cols));
        self.push(Op::Matmul(matmul), vec![self.matrices(out, row, col)], inputs.collect());
        out
    }

    /// `scores` is `[batch, .., queries, keys]`, and `key_lengths` is `[batch, 1]`.
    pub fn softmax(&mut self, causal: bool, scores: TensorId, key_lengths: TensorId) -> TensorId {
        let out = self.result("probabilities", self[scores].shape.clone());
        let [output, input] = [out, scores].map(|id| self.matrices(id, Some(Loop::Row), Some(Loop::Col)));
        let lengths = self.matrices(key_lengths, Some(Loop::Batch), None);
        self.push(Op::Softmax { causal }, vec![output], vec![input, lengths]);
        out
    }

    /// `q` is `[batch, kv_heads, group, queries, head]`; `k` and `v` are `[batch, kv_heads, keys, head]`.
    pub fn attention(&mut self, causal: bool, scale: f32, inputs: [TensorId; 4]) -> TensorId {
        let [q, k, v, key_lengths] = inputs;
        let [row, col, depth] = [Loop::Row, Loop::Col, Loop::Depth].map(Some);
        let out = self.result("output", self[q].shape.clone());
        let stats = self.result("softmax_stats", [&self[q].shape[..4], &[2]].concat());
        let outputs = vec![self.matrices(out, row, col), self.matrices(stats, row, None)];
        let inputs = vec![
            self.matrices(q, row, col),
            self.matrices(k, depth, col),
            self.matrices(v, depth, col),
            self.matrices(key_lengths, Some(Loop::Batch), None),
        ];
        self.push(Op::Attention { causal, scale }, outputs, inputs);
        out
    }

    /// The first and last node during which each tensor must keep its contents.
    pub fn lifetimes(&self) -> Vec<(usize, usize)> {
        let mut lifetimes = vec![(0, usize::MAX); self.tensors.len()];
        for (position, node) in self.nodes.iter().enumerate() {
            for output in &node.outputs {
                lifetimes[output.tensor.0].0 = position;
            }
            for operand in node.operands().filter(|o| self[o.tensor].role == Role::Activation) {
                lifetimes[operand.tensor.0].1 = position;
            }
        }
        lifetimes
    }

    fn add(&mut self, tensor: Tensor) -> TensorId {
        self.tensors.push(tensor);
        TensorId(self.tensors.len() - 1)
    }

    /// A tensor for a node to write. It starts as noise, so that a part left unwritten shows.
    fn result(&mut self, name: &'static str, shape: Vec<u64>) -> TensorId {
        self.add(Tensor { name, shape, role: Role::Activation, contents: Contents::Random(1.0) })
    }

    /// A tensor as a stack of matrices, whose leading dimensions follow the outer loops.
    fn matrices(&self, tensor: TensorId, rows: Option<Loop>, cols: Option<Loop>) -> Operand {
        let outer = &Loop::OUTER[..self[tensor].shape.len() - 2];
        Operand { tensor, loops: outer.iter().copied().map(Some).chain([rows, cols]).collect() }
    }

    fn push(&mut self, op: Op, outputs: Vec<Operand>, inputs: Vec<Operand>) {
        let mut lengths = [None; 6];
        for operand in outputs.iter().chain(&inputs) {
            for (axis, &length) in operand.loops.iter().zip(&self[operand.tensor].shape) {
                if let Some(axis) = *axis {
                    let agreed = *lengths[axis as usize].get_or_insert(length);
                    assert_eq!(agreed, length, "the operands of {op:?} disagree on {axis:?}");
                }
            }
        }
        let space = Region::of_lengths(lengths.map(|length| length.unwrap_or(1)));
        self.nodes.push(Node { op, outputs, inputs, space });
    }
}
