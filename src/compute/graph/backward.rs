//! The backward pass, as a reverse walk that appends ordinary nodes. The forward tensors that those nodes read
//! then stay alive without any further rule. With checkpointing, they are computed again instead.

use std::collections::HashMap;
use std::ops::Range;

use super::{Access, Graph, Node};
use crate::compute::tensor::{Role, TensorId};

/// Appends a node that adds two gradients.
type AddGradients = fn(&mut Graph, [TensorId; 2]) -> TensorId;

impl Graph {
    /// Gives the gradient of each tensor in `wanted`, starting from `seed`, the gradient of `output`. Within
    /// each range of nodes in `checkpoints`, only the last node's first result is saved.
    pub fn backward(
        &mut self,
        (output, seed): (TensorId, TensorId),
        wanted: &[TensorId],
        checkpoints: &[Range<usize>],
        add: AddGradients,
    ) -> Vec<TensorId> {
        let forward = self.nodes.clone();
        let mut needed = vec![false; self.tensors.len()];
        wanted.iter().for_each(|id| needed[id.0] = true);
        for node in &forward {
            let depends = node.inputs().any(|input| needed[input.tensor.0]);
            node.outputs().for_each(|output| needed[output.tensor.0] = depends);
        }
        let mut dropped = HashMap::new();
        for range in checkpoints {
            for node in &forward[range.clone()] {
                dropped.extend(node.outputs().map(|output| (output.tensor, node)));
            }
            dropped.remove(&forward[range.end - 1].result());
        }

        let gradients = HashMap::from([(output, seed)]);
        let mut walk = Backward { graph: self, add, needed, gradients, dropped, recomputed: HashMap::new() };
        for node in forward.iter().rev() {
            if let Some(d_out) = walk.gradients.remove(&node.result()) {
                node.op.gradient(node, d_out, &mut walk);
            }
        }
        let Backward { needed, gradients, recomputed, .. } = walk;

        self.tensors[needed.len()..].iter_mut().for_each(|tensor| tensor.role = Role::Scratch);
        recomputed.values().for_each(|id| self.tensors[id.0].role = Role::Activation);
        for &id in wanted.iter().filter(|id| self.tensors[id.0].role == Role::Weight).collect::<Vec<_>>() {
            self.tensors[gradients[&id].0].role = Role::Gradient;
        }
        for id in wanted {
            self.tensors[gradients[id].0].name = format!("grad.{}", self[*id].name);
        }
        wanted.iter().map(|id| gradients[id]).collect()
    }
}

/// The state of the reverse walk, which each op's `gradient` adds to.
pub struct Backward<'a> {
    pub graph: &'a mut Graph,
    add: AddGradients,
    /// Whether each forward tensor depends on one whose gradient is wanted.
    needed: Vec<bool>,
    gradients: HashMap<TensorId, TensorId>,
    /// The forward tensors that are not saved, each with the node that makes it.
    dropped: HashMap<TensorId, &'a Node>,
    recomputed: HashMap<TensorId, TensorId>,
}

impl Backward<'_> {
    /// Adds to a tensor's gradient. If no wanted gradient depends on it, `gradient` is not called.
    pub fn give(&mut self, to: TensorId, gradient: impl FnOnce(&mut Self) -> TensorId) {
        if !self.needed[to.0] {
            return;
        }
        let mut total = gradient(self);
        if let Some(&earlier) = self.gradients.get(&to) {
            total = (self.add)(self.graph, [earlier, total]);
        }
        self.gradients.insert(to, total);
    }

    /// A forward tensor's values: the tensor itself, or a copy that is computed at its first use.
    pub fn saved(&mut self, id: TensorId) -> TensorId {
        let Some(&producer) = self.dropped.get(&id) else { return id };
        if !self.recomputed.contains_key(&id) {
            let mut node = producer.clone();
            for input in node.operands.iter_mut().filter(|operand| operand.access == Access::Read) {
                input.tensor = self.saved(input.tensor);
            }
            for output in node.operands.iter_mut().filter(|operand| operand.access != Access::Read) {
                let copy = self.graph.result_like(&self.graph[output.tensor].name.clone(), output.tensor);
                self.graph.stored_as(output.dtype, copy);
                self.recomputed.insert(std::mem::replace(&mut output.tensor, copy), copy);
            }
            self.graph.nodes.push(node);
        }
        self.recomputed[&id]
    }

    /// The `gradient` of an op that never occurs in a forward pass that is trained.
    pub fn unsupported(&self, node: &Node) {
        unreachable!("{:?} has no gradient", node.op)
    }
}
