//! The backward pass, as a reverse walk that appends ordinary nodes. What it needs of the forward pass
//! then stays alive by itself, and with checkpointing is computed again.

use std::collections::HashMap;
use std::ops::Range;

use super::{Graph, Map, Matmul, Node, Op, Role, TensorId};

impl Graph {
    /// Gives the gradient of each of `wanted`, from `seed`, that of `output`. Of each range of nodes in
    /// `checkpoints`, only the last node's first result is saved.
    pub fn backward(
        &mut self,
        (output, seed): (TensorId, TensorId),
        wanted: &[TensorId],
        checkpoints: &[Range<usize>],
    ) -> Vec<TensorId> {
        let forward = self.nodes.clone();
        let mut needed = vec![false; self.tensors.len()];
        wanted.iter().for_each(|id| needed[id.0] = true);
        for node in &forward {
            let depends = node.inputs.iter().any(|input| needed[input.tensor.0]);
            node.outputs.iter().for_each(|output| needed[output.tensor.0] = depends);
        }
        let mut dropped = HashMap::new();
        for range in checkpoints {
            for node in &forward[range.clone()] {
                dropped.extend(node.outputs.iter().map(|output| (output.tensor, node)));
            }
            dropped.remove(&forward[range.end - 1].outputs[0].tensor);
        }

        let gradients = HashMap::from([(output, seed)]);
        let mut walk = Walk { graph: self, needed, gradients, dropped, recomputed: HashMap::new() };
        for node in forward.iter().rev() {
            if let Some(d_out) = walk.gradients.remove(&node.outputs[0].tensor) {
                walk.differentiate(node, d_out);
            }
        }
        let Walk { needed, gradients, recomputed, .. } = walk;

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

struct Walk<'a> {
    graph: &'a mut Graph,
    /// Whether each forward tensor depends on one whose gradient is wanted.
    needed: Vec<bool>,
    gradients: HashMap<TensorId, TensorId>,
    /// The forward tensors that are not saved, each with the node that makes it.
    dropped: HashMap<TensorId, &'a Node>,
    recomputed: HashMap<TensorId, TensorId>,
}

impl Walk<'_> {
    fn differentiate(&mut self, node: &Node, d_out: TensorId) {
        let inputs: Vec<TensorId> = node.inputs.iter().map(|input| input.tensor).collect();
        let out = node.outputs[0].tensor;
        match node.op {
            Op::Map(Map::Add) => inputs.iter().for_each(|&input| self.give(input, |_| d_out)),
            Op::Map(Map::Activate(function)) => self.give(inputs[0], |walk| {
                let x = walk.saved(inputs[0]);
                walk.graph.map("d_activation", Map::ActivateBackward(function), &[d_out, x])
            }),
            Op::Map(Map::Gate(function)) => {
                let [gate, up] = self.all_saved(&inputs);
                let gradients: [_; 2] =
                    self.graph.map_to("d_gate", Map::GateBackward(function), &[d_out, gate, up]);
                inputs.iter().zip(gradients).for_each(|(&input, gradient)| self.give(input, |_| gradient));
            }
            Op::Matmul(matmul) => self.matmul(matmul, &inputs, d_out),
            Op::Softmax { .. } => self.give(inputs[0], |walk| {
                let out = walk.saved(out);
                walk.graph.softmax_backward(d_out, out)
            }),
            Op::Attention(masking) => {
                let (saved, [out, stats]) =
                    (self.all_saved(&inputs), self.all_saved(&[out, node.outputs[1].tensor]));
                let [d_q, d_k, d_v] = self.graph.attention_backward(masking, saved, [d_out, out, stats]);
                self.give(inputs[0], |_| d_q);
                self.give(inputs[1], |walk| walk.graph.sum_groups(d_k));
                self.give(inputs[2], |walk| walk.graph.sum_groups(d_v));
            }
            Op::Norm(norm) => {
                let x = self.saved(inputs[0]);
                let [d_x, weight_terms] = self.graph.norm_backward(norm, [d_out, x, inputs[1]]);
                for (&parameter, terms) in inputs[1..].iter().zip([weight_terms, d_out]) {
                    self.give(parameter, |walk| walk.graph.sum_rows(terms));
                }
                self.give(inputs[0], |_| d_x);
            }
            Op::Heads { merge: false, rotary } => {
                self.give(inputs[0], |walk| walk.graph.merge_heads(d_out, rotary))
            }
            Op::Heads { merge: true, rotary } => self.give(inputs[0], |walk| {
                let shape = &walk.graph[inputs[0]].shape;
                walk.graph.split_heads(d_out, shape[1], shape[2], rotary)
            }),
            Op::Embed(lookup) => {
                self.give(inputs[0], |walk| {
                    walk.graph.embed_backward(lookup, inputs[0], inputs.get(1).copied(), d_out)
                });
            }
            op => unreachable!("{op:?} is no part of a forward pass that is trained"),
        }
    }

    fn matmul(&mut self, matmul: Matmul, inputs: &[TensorId], d_out: TensorId) {
        assert!(
            !matmul.transposed_a && !matmul.gated && matmul.activation.is_none(),
            "training needs these unfused"
        );
        let scaled = Matmul { scale: matmul.scale, ..Matmul::PLAIN };
        if matmul.bias {
            self.give(inputs[2], |walk| walk.graph.sum_rows(d_out));
        }
        // The gradient of `b` comes first, since it is the last use of the saved `a`.
        self.give(inputs[1], |walk| {
            let a = walk.saved(inputs[0]);
            let operands = if matmul.transposed_b { [d_out, a] } else { [a, d_out] };
            let d_b = walk.graph.matmul("d_b", Matmul { transposed_a: true, ..scaled }, &operands);
            if walk.graph[d_b].is_by_head() { walk.graph.sum_groups(d_b) } else { d_b }
        });
        self.give(inputs[0], |walk| {
            let b = walk.saved(inputs[1]);
            walk.graph.matmul("d_a", Matmul { transposed_b: !matmul.transposed_b, ..scaled }, &[d_out, b])
        });
    }

    /// Adds to a tensor's gradient, if it is needed.
    fn give(&mut self, to: TensorId, gradient: impl FnOnce(&mut Self) -> TensorId) {
        if !self.needed[to.0] {
            return;
        }
        let mut total = gradient(self);
        if let Some(&earlier) = self.gradients.get(&to) {
            total = self.graph.map("d_sum", Map::Add, &[earlier, total]);
        }
        self.gradients.insert(to, total);
    }

    /// A forward tensor's values: the tensor itself, or a copy that is computed at its first use.
    fn saved(&mut self, id: TensorId) -> TensorId {
        let Some(&producer) = self.dropped.get(&id) else { return id };
        if !self.recomputed.contains_key(&id) {
            let mut node = producer.clone();
            for input in &mut node.inputs {
                input.tensor = self.saved(input.tensor);
            }
            for output in &mut node.outputs {
                let original = self.graph[output.tensor].clone();
                let copy = self.graph.result_as(original.dtype, &original.name, original.shape);
                self.recomputed.insert(std::mem::replace(&mut output.tensor, copy), copy);
            }
            self.graph.nodes.push(node);
        }
        self.recomputed[&id]
    }

    fn all_saved<const N: usize>(&mut self, ids: &[TensorId]) -> [TensorId; N] {
        std::array::from_fn(|index| self.saved(ids[index]))
    }
}
