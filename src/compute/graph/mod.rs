//! A step as tensors and the nodes that compute them, in order. Nothing here allocates or names an op.

mod backward;
mod footprint;
mod node;
mod op;
mod operand;

use std::collections::HashMap;
use std::ops::Index;
use std::rc::Rc;

pub use backward::Backward;
pub use footprint::{Footprint, ROLE_NAMES};
pub use node::Node;
pub use op::{Case, ColumnUse, Cost, Definition, Op, Reduction, Routing, Step, TuningClass, name_in_id};
pub use operand::{Access, Dim, Extent, Operand};

use crate::compute::tensor::{Contents, Dtype, Lifetime, Loop, Region, Role, Span, Tensor, TensorId};

/// The longest reduction in one dispatch. Verifying a sample reads back that many rows of each input.
pub const MAX_DEPTH: u64 = 32_768;
const MAX_SPLITS: u64 = 32;
/// The partial sums of 512 workgroups with the largest tile.
pub const ROOM_FOR_ANY_SPLIT: u64 = 512 * 256 * 128;

#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// The type of every tensor that does not need the precision or range of f32.
    pub dtype: Dtype,
    pub tensors: Vec<Tensor>,
    pub nodes: Vec<Node>,
    /// The nodes of another kind of step on the same weights. They do not run, but their tensors have room.
    pub reserved: Vec<Node>,
    /// Whether a step can be issued only once the one before it has ended, as in decoding.
    pub is_serial: bool,
}

impl Index<TensorId> for Graph {
    type Output = Tensor;

    fn index(&self, id: TensorId) -> &Tensor {
        &self.tensors[id.0]
    }
}

/// Adding tensors.
impl Graph {
    pub fn new(dtype: Dtype) -> Self {
        Self { dtype, ..Self::default() }
    }

    pub fn input(&mut self, name: &str, shape: &[u64], contents: Contents) -> TensorId {
        self.add(name, shape, Role::Activation, Lifetime::Always, contents)
    }

    /// A column of whole numbers, such as ids or lengths.
    pub fn integers(&mut self, name: &str, rows: u64, contents: Contents) -> TensorId {
        let id = self.input(name, &[rows, 1], contents);
        self.in_f32(id)
    }

    /// Lengths that hide no key. They are beyond any sequence, and below 2^32 so that shaders can convert them.
    pub fn key_lengths(&mut self, batch: u64) -> TensorId {
        self.integers("key_lengths", batch, Contents::Constant(4e9))
    }

    /// Seeded weights, scaled so that a sum over `fan_in` of them keeps its input's variance.
    pub fn weight(&mut self, name: &str, shape: impl AsRef<[u64]>, fan_in: u64) -> TensorId {
        let contents = Contents::Random((3.0 / fan_in as f32).sqrt());
        self.add(name, shape.as_ref(), Role::Weight, Lifetime::Always, contents)
    }

    /// A tensor for a node to write. It starts as noise, so that a part left unwritten shows.
    pub fn result(&mut self, name: &str, shape: &[u64]) -> TensorId {
        self.add(name, shape, Role::Activation, Lifetime::WhileNeeded, Contents::Random(1.0))
    }

    /// A result with the shape of another tensor.
    pub fn result_like(&mut self, name: &str, like: TensorId) -> TensorId {
        self.result(name, &self[like].shape.clone())
    }

    /// Makes a tensor f32, whatever the graph's type. No node may use the tensor yet.
    pub fn in_f32(&mut self, id: TensorId) -> TensorId {
        self.stored_as(Dtype::F32, id)
    }

    /// Changes the type of a tensor that no node uses yet.
    pub fn stored_as(&mut self, dtype: Dtype, id: TensorId) -> TensorId {
        let tensor = &mut self.tensors[id.0];
        (tensor.dtype, tensor.row_align) = (dtype, dtype.row_align());
        id
    }

    /// Keeps the last `dims` dimensions of a tensor whole in each shard, however small the shards are.
    pub fn uncut(&mut self, dims: usize, id: TensorId) -> TensorId {
        self.tensors[id.0].uncut_dims = dims;
        id
    }

    /// Makes a result last to the end of the step, where it can be found by `name`.
    pub fn keep(&mut self, id: TensorId, name: &str) {
        let tensor = &mut self.tensors[id.0];
        tensor.name = name.into();
        if tensor.lifetime == Lifetime::WhileNeeded {
            tensor.lifetime = Lifetime::ToTheEnd;
        }
    }

    pub fn add(
        &mut self,
        name: &str,
        shape: &[u64],
        role: Role,
        lifetime: Lifetime,
        contents: Contents,
    ) -> TensorId {
        let (name, shape, dtype) = (name.into(), shape.to_vec(), self.dtype);
        self.tensors.push(Tensor {
            name,
            shape,
            dtype,
            row_align: dtype.row_align(),
            uncut_dims: 1,
            role,
            lifetime,
            contents,
        });
        TensorId(self.tensors.len() - 1)
    }
}

/// Adding nodes.
impl Graph {
    /// An input with one entry of `dims` for each of its dimensions, or with two as one matrix of all its rows.
    pub fn operand(&self, name: &'static str, tensor: TensorId, dims: &[Dim]) -> Operand {
        Operand { name, tensor, dtype: self[tensor].dtype, access: Access::Read, dims: dims.to_vec() }
    }

    /// An input as one matrix, indexed by the node's rows and columns.
    pub fn flat(&self, name: &'static str, tensor: TensorId) -> Operand {
        self.operand(name, tensor, &[Dim::ROW, Dim::COL])
    }

    /// An input as a stack of matrices if it is by head, and otherwise as one matrix.
    pub fn matrices(&self, name: &'static str, tensor: TensorId, dims: [Dim; 2]) -> Operand {
        let outer = if self[tensor].is_by_head() { &Loop::OUTER.map(Dim::By)[..] } else { &[] };
        self.operand(name, tensor, &[outer, &dims].concat())
    }

    /// Appends a node, whose outputs must come first in `operands`. The operands' shapes give the lengths of its
    /// loops. Along an outer loop an input may be shorter by a whole factor, as keys are when heads share them.
    pub fn push(
        &mut self,
        definition: &'static Definition,
        op: impl Op + 'static,
        reduction: Reduction,
        mut operands: Vec<Operand>,
    ) -> &mut Node {
        operands.extend(self.lattice_for(&operands));
        let mut lengths = [1; 6];
        for operand in &operands {
            for (dim, length) in operand.dims.iter().zip(operand.shape(&self[operand.tensor])) {
                let (axis, length) = match *dim {
                    Dim::By(axis) => (axis, length),
                    Dim::Ring { axis, len, .. } => (axis, len),
                    Dim::Runs(axis, run) => (axis, length.div_ceil(run)),
                    _ => continue,
                };
                lengths[axis as usize] = length.max(lengths[axis as usize]);
            }
        }
        for operand in &mut operands {
            let (shape, is_read) = (operand.shape(&self[operand.tensor]), operand.access == Access::Read);
            for (dim, length) in operand.dims.iter_mut().zip(shape) {
                let Some(axis) = dim.axis() else { continue };
                let looped = lengths[axis as usize];
                match *dim {
                    Dim::By(_) if length == looped => {}
                    Dim::By(_) if is_read && Loop::OUTER.contains(&axis) && looped.is_multiple_of(length) => {
                        *dim = Dim::Divided(axis, looped / length);
                    }
                    Dim::Ring { len, .. } if len == looped && len <= length => {}
                    Dim::Runs(_, run) if length.div_ceil(run) == looped => {}
                    _ => panic!("`{}` of {op:?} does not fit the loop {axis:?}", operand.name),
                }
            }
        }
        self.nodes.push_mut(Node {
            definition,
            op: Rc::new(op),
            reduction,
            dtype: operands
                .iter()
                .map(|operand| operand.dtype)
                .find(|dtype| dtype.is_16_bit())
                .unwrap_or_default(),
            operands,
            space: Region::of_lengths(lengths),
            partials: None,
        })
    }

    /// The table that a node needs to decode its weights, if they are in such a format. It has at most one of those.
    fn lattice_for(&mut self, operands: &[Operand]) -> Option<Operand> {
        let lattice = operands.iter().find_map(|operand| operand.dtype.lattice())?;
        let tensor = self.find(lattice.name).unwrap_or_else(|| {
            let points = lattice.points();
            let tensor =
                self.input(lattice.name, &[1, points.len() as u64 / 4], Contents::Bytes(points.into()));
            self.in_f32(tensor)
        });
        Some(self.operand("lattice", tensor, &[Dim::Whole; 2]))
    }

    /// Lets the planner split the last node's reduction across workgroups, if that is long and the output is
    /// small, with room for up to `most_sums`. The op must have an adder, and its operands must be flat.
    pub fn allow_split(&mut self, most_sums: u64) {
        let position = self.nodes.len() - 1;
        let node = &self.nodes[position];
        let [rows, cols, depth] = node.space.inner_lengths();
        let splits =
            (depth / node.min_split_depth()).min(most_sums / rows.saturating_mul(cols)).min(MAX_SPLITS);
        if splits > 1 {
            let partials = self.result("partial_sums", &[splits * rows, cols]);
            self.tensors[partials.0].role = Role::Scratch;
            self.nodes[position].partials = Some(self.in_f32(partials));
        }
    }
}

/// Looking at a graph.
impl Graph {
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

    /// The useful floating-point operations of all nodes.
    pub fn flops(&self) -> u128 {
        let flops = |node: &Node| match node.op.cost(node) {
            Cost::Flops { useful, .. } => useful,
            Cost::Bytes | Cost::Unrated => 0,
        };
        self.nodes.iter().map(flops).fold(0, u128::saturating_add)
    }

    /// The bytes of weights and cache that a step must read. Of the experts, that counts one token's, because
    /// the other tokens may choose the same. The few rows that are looked up in tables are left out. A
    /// recurrent state counts twice, as it is also written.
    pub fn streamed_bytes(&self) -> u64 {
        let of_node = |node: &Node| {
            let mut region = node.space;
            if let Some(routing) = node.routing() {
                region[Loop::KvHead] = Span::new(0, routing.active);
            }
            let bytes = |input: &Operand| {
                let spans = node.spans(input, &self[input.tensor], &region);
                let passes = 1 + u64::from(input.access == Access::Update);
                input.dtype.bytes_of(spans.iter().map(|span| span.len()).fold(passes, u64::saturating_mul))
            };
            let read = node.operands.iter().filter(|own| matches!(own.access, Access::Read | Access::Update));
            let kept = read.filter(|input| matches!(self[input.tensor].role, Role::Weight | Role::KvCache));
            Vec::from_iter(kept.map(|input| (input.tensor, bytes(input))))
        };
        let streaming = self.nodes.iter().filter(|node| !matches!(node.reduction, Reduction::Gather(_)));
        HashMap::<_, _>::from_iter(streaming.flat_map(of_node)).into_values().fold(0, u64::saturating_add)
    }

    /// Every node whose tensors need room, in order.
    pub fn planned_nodes(&self) -> impl Iterator<Item = &Node> {
        self.reserved.iter().chain(&self.nodes)
    }

    /// Groups the nodes that have the same op, options, type and shape, as the layers of a model do. Gives the
    /// position of each group's first node, and the size of the group.
    pub fn kinds_of_node(&self) -> Vec<(usize, u64)> {
        let mut kinds = indexmap::IndexMap::new();
        for (position, node) in self.nodes.iter().enumerate() {
            let operands: Vec<_> =
                node.operands.iter().map(|operand| (operand.name, operand.dtype)).collect();
            let key = (format!("{:?} {:?}", node.op, node.space), operands);
            kinds.entry(key).or_insert((position, 0)).1 += 1;
        }
        kinds.into_values().collect()
    }

    /// The first and last of the planned nodes during which each tensor must keep its contents.
    pub fn lifetimes(&self) -> Vec<(usize, usize)> {
        let mut lifetimes = vec![(0, usize::MAX); self.tensors.len()];
        // Several nodes may each write a part of a tensor, and the earliest one counts.
        for (position, node) in Vec::from_iter(self.planned_nodes()).into_iter().enumerate().rev() {
            for output in node.outputs().filter(|o| self[o.tensor].lifetime != Lifetime::Always) {
                lifetimes[output.tensor.0].0 = position;
            }
        }
        for (position, node) in self.planned_nodes().enumerate() {
            for operand in node.operands.iter().filter(|o| self[o.tensor].lifetime == Lifetime::WhileNeeded) {
                lifetimes[operand.tensor.0].1 = position;
            }
            if let Some(partials) = node.partials {
                lifetimes[partials.0] = (position, position);
            }
        }
        lifetimes
    }
}
