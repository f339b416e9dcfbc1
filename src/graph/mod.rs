//! A step as tensors and the nodes that compute them, in order. Nothing here allocates.

mod backward;
mod build;
mod footprint;
mod node;
mod op;
mod optimizer;
mod region;
mod tensor;

use std::ops::Index;

pub use footprint::{Footprint, ROLE_NAMES};
pub use node::{Dim, Node, Operand, TABLE_BLOCK_ROWS};
pub use op::{Function, Lookup, Map, Masking, Matmul, Norm, Op, Rotary};
pub use optimizer::{AdamW, Turn};
pub use region::{Loop, Region, Span};
pub use tensor::{Contents, Dtype, Life, Role, Tensor, TensorId, VEC4_BYTES};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Graph {
    /// Of every tensor but those that need f32's precision or range.
    pub dtype: Dtype,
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
    pub fn new(dtype: Dtype) -> Self {
        Self { dtype, ..Self::default() }
    }

    /// A column of whole numbers, such as ids or lengths.
    pub fn integers(&mut self, name: &str, rows: u64, contents: Contents) -> TensorId {
        let id = self.input(name, &[rows, 1], contents);
        self.stored_as(Dtype::F32, id)
    }

    /// Lengths that hide no key: beyond any sequence, and below 2^32 so that shaders can convert them.
    pub fn key_lengths(&mut self, batch: u64) -> TensorId {
        self.integers("key_lengths", batch, Contents::Constant(4e9))
    }

    pub fn input(&mut self, name: &str, shape: &[u64], contents: Contents) -> TensorId {
        self.add(name, shape.to_vec(), Role::Activation, Life::Always, contents)
    }

    /// Seeded weights, scaled so that a sum over `fan_in` of them keeps its input's variance.
    pub fn weight(&mut self, name: &str, shape: [u64; 2], fan_in: u64) -> TensorId {
        let contents = Contents::Random((3.0 / fan_in as f32).sqrt());
        self.add(name, shape.to_vec(), Role::Weight, Life::Always, contents)
    }

    /// Makes a result last to the end of the step, where it can be found by `name`.
    pub fn keep(&mut self, id: TensorId, name: &str) {
        let tensor = &mut self.tensors[id.0];
        tensor.name = name.into();
        if tensor.life == Life::WhileNeeded {
            tensor.life = Life::ToTheEnd;
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = TensorId> + use<> {
        (0..self.tensors.len()).map(TensorId)
    }

    pub fn weights(&self) -> Vec<TensorId> {
        self.ids().filter(|&id| self[id].role == Role::Weight).collect()
    }

    /// The first tensor of this name.
    pub fn find(&self, name: &str) -> Option<TensorId> {
        self.ids().find(|&id| self[id].name == name)
    }

    /// The position of the first node of each op and shape, and how many are like it, as a model's layers are.
    pub fn kinds_of_node(&self) -> Vec<(usize, u64)> {
        let mut kinds: Vec<(usize, u64)> = Vec::new();
        for (position, node) in self.nodes.iter().enumerate() {
            let is_alike =
                |first: &Node| (first.op, first.dtype, first.space) == (node.op, node.dtype, node.space);
            match kinds.iter_mut().find(|(first, _)| is_alike(&self.nodes[*first])) {
                Some((_, count)) => *count += 1,
                None => kinds.push((position, 1)),
            }
        }
        kinds
    }

    /// The first and last node during which each tensor must keep its contents.
    pub fn lifetimes(&self) -> Vec<(usize, usize)> {
        let mut lifetimes = vec![(0, usize::MAX); self.tensors.len()];
        for (position, node) in self.nodes.iter().enumerate() {
            for output in node.outputs.iter().filter(|o| self[o.tensor].life != Life::Always) {
                lifetimes[output.tensor.0].0 = position;
            }
            for operand in node.operands().filter(|o| self[o.tensor].life == Life::WhileNeeded) {
                lifetimes[operand.tensor.0].1 = position;
            }
        }
        lifetimes
    }

    fn add(&mut self, name: &str, shape: Vec<u64>, role: Role, life: Life, contents: Contents) -> TensorId {
        self.tensors.push(Tensor { name: name.into(), shape, dtype: self.dtype, role, life, contents });
        TensorId(self.tensors.len() - 1)
    }

    /// A tensor for a node to write. It starts as noise, so that a part left unwritten shows.
    fn result(&mut self, name: &str, shape: Vec<u64>) -> TensorId {
        self.add(name, shape, Role::Activation, Life::WhileNeeded, Contents::Random(1.0))
    }

    /// Changes the type of a tensor that no node uses yet.
    pub fn stored_as(&mut self, dtype: Dtype, id: TensorId) -> TensorId {
        self.tensors[id.0].dtype = dtype;
        id
    }

    fn result_as(&mut self, dtype: Dtype, name: &str, shape: Vec<u64>) -> TensorId {
        let id = self.result(name, shape);
        self.stored_as(dtype, id)
    }

    fn push(&mut self, op: Op, outputs: Vec<Operand>, inputs: Vec<Operand>) {
        let mut lengths = [None; 6];
        for operand in outputs.iter().chain(&inputs) {
            for (dim, length) in operand.dims.iter().zip(operand.shape(&self[operand.tensor])) {
                if let Dim::By(axis) = *dim {
                    let agreed = *lengths[axis as usize].get_or_insert(length);
                    assert_eq!(agreed, length, "the operands of {op:?} disagree on {axis:?}");
                }
            }
        }
        let space = Region::of_lengths(lengths.map(|length| length.unwrap_or(1)));
        let is_half = outputs.iter().chain(&inputs).any(|operand| self[operand.tensor].dtype == Dtype::F16);
        let dtype = if is_half { Dtype::F16 } else { Dtype::F32 };
        self.nodes.push(Node { op, dtype, outputs, inputs, space });
    }
}
