//! PyTorch's autograd, on tensors that have a size and no values.

use std::rc::Rc;

use super::ledger::{Allocation, Ledger};
use crate::compute::tensor::Role;

/// The size in bytes of one value.
pub const F32: f64 = 4.0;
pub const HALF: f64 = 2.0;

#[derive(Clone)]
pub struct TorchTensor {
    /// This is `None` for a weight, because weights are alive throughout the step.
    pub storage: Option<Rc<Allocation>>,
    pub len: f64,
    pub width: f64,
    /// Whether the tensor's heads are interleaved, so that a batched matmul has to copy it.
    pub strided: bool,
    /// The node that receives the tensor's gradient, if the tensor needs one.
    pub node: Option<usize>,
}

/// How a node computes its inputs' gradients from its output's gradient.
#[derive(Clone, Copy, PartialEq)]
pub enum Rule {
    /// The node is a weight, and keeps the gradient.
    Keep,
    /// The node passes the same gradient tensor on to its inputs.
    Pass,
    /// The node makes gradients of its output's size. Each is then summed down to its input's size, if that
    /// is smaller.
    Elementwise,
    /// The node makes a gradient of each input's size, and holds this many bytes of temporaries meanwhile.
    Compute(f64),
    /// The node is a sum, whose gradient is a view that repeats the output's.
    Broadcast,
    /// The node hands its gradient to whoever runs the backward pass.
    Pause(Pause),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pause {
    /// The layer of this number was checkpointed, and is run again on the input that its node saved.
    Recompute(u64),
    /// The gradient enters the layer of this number.
    Enter(u64),
    /// The gradient leaves the first layer.
    Leave,
}

struct GradFn {
    rule: Rule,
    /// The inputs that need a gradient, without their storage.
    inputs: Vec<TorchTensor>,
    saved: Vec<TorchTensor>,
    is_of_weight: bool,
    gradient: Option<TorchTensor>,
    moment: &'static str,
}

pub struct Tape {
    pub ledger: Rc<Ledger>,
    pub records: bool,
    /// Whether a weight's gradient is added to an existing one, so that the new tensor is not kept.
    pub accumulates: bool,
    /// The role given to tensors that are created from now on.
    pub role: Role,
    /// The label for the moment at which the backward pass reaches the nodes that are recorded from now on.
    pub moment: &'static str,
    nodes: Vec<GradFn>,
    /// The weights' finished gradients.
    pub gradients: Vec<TorchTensor>,
}

impl TorchTensor {
    pub fn bytes(&self) -> f64 {
        self.len * self.width
    }

    pub fn needs_gradient(&self) -> bool {
        self.node.is_some()
    }
}

impl Tape {
    pub fn new(records: bool) -> Self {
        Self {
            ledger: Rc::default(),
            records,
            accumulates: false,
            role: Role::Activation,
            moment: "",
            nodes: Vec::new(),
            gradients: Vec::new(),
        }
    }

    /// Allocates a tensor that needs no gradient.
    pub fn empty(&self, len: f64, width: f64) -> TorchTensor {
        self.allocate(self.role, len, width)
    }

    fn allocate(&self, role: Role, len: f64, width: f64) -> TorchTensor {
        TorchTensor {
            storage: Some(self.ledger.allocate(role, len * width)),
            len,
            width,
            strided: false,
            node: None,
        }
    }

    /// Marks `tensor` as a leaf that requires a gradient.
    pub fn leaf(&mut self, tensor: TorchTensor) -> TorchTensor {
        if self.records { self.push(tensor, Rule::Keep, Vec::new(), Vec::new()) } else { tensor }
    }

    /// Gives a tensor that needs a gradient a node of its own, which drops that gradient.
    pub fn sink(&mut self, tensor: TorchTensor) -> TorchTensor {
        if tensor.needs_gradient() { self.push(tensor, Rule::Pass, Vec::new(), Vec::new()) } else { tensor }
    }

    /// Makes `output` the result of an operator on `inputs`, whose backward pass needs `saved`.
    pub fn record(
        &mut self,
        output: TorchTensor,
        rule: Rule,
        inputs: &[&TorchTensor],
        saved: &[&TorchTensor],
    ) -> TorchTensor {
        let is_checkpoint = matches!(rule, Rule::Pause(Pause::Recompute(_)));
        if !self.records || (!is_checkpoint && !inputs.iter().any(|input| input.needs_gradient())) {
            return TorchTensor { node: None, ..output };
        }
        let wanted = inputs.iter().filter(|input| input.needs_gradient());
        let inputs = wanted.map(|&&TorchTensor { len, width, strided, node, .. }| TorchTensor {
            storage: None,
            len,
            width,
            strided,
            node,
        });
        self.push(output, rule, inputs.collect(), saved.iter().map(|&tensor| tensor.clone()).collect())
    }

    fn push(
        &mut self,
        output: TorchTensor,
        rule: Rule,
        inputs: Vec<TorchTensor>,
        saved: Vec<TorchTensor>,
    ) -> TorchTensor {
        let is_of_weight = rule == Rule::Keep && output.storage.is_none();
        self.nodes.push(GradFn { rule, inputs, saved, is_of_weight, gradient: None, moment: self.moment });
        TorchTensor { node: Some(self.nodes.len() - 1), ..output }
    }

    /// Passes a gradient to `tensor`. If it has one already, the two are added into a newly allocated tensor.
    pub fn send(&mut self, tensor: &TorchTensor, mut gradient: TorchTensor) {
        let Some(node) = tensor.node else { return };
        let role = self.role_of(tensor);
        if (gradient.len, gradient.width) != (tensor.len, tensor.width) {
            gradient = self.allocate(role, tensor.len, tensor.width);
        }
        if self.nodes[node].gradient.is_some() {
            gradient = self.allocate(role, tensor.len, tensor.width);
        }
        self.nodes[node].gradient = Some(gradient);
    }

    fn role_of(&self, tensor: &TorchTensor) -> Role {
        if tensor.node.is_some_and(|node| self.nodes[node].is_of_weight) {
            Role::Gradient
        } else {
            Role::Scratch
        }
    }

    /// Runs the nodes in reverse until none is left, or until it reaches a pause. For a pause, it returns the
    /// node's input and its output's gradient.
    pub fn backward(&mut self) -> Option<(Pause, TorchTensor, TorchTensor)> {
        while let Some(GradFn { rule, mut inputs, mut saved, gradient, moment, .. }) = self.nodes.pop() {
            let Some(gradient) = gradient else { continue };
            self.ledger.moment.set(moment);
            let temporaries = match rule {
                Rule::Keep => {
                    self.gradients.extend(Some(gradient).filter(|_| !self.accumulates));
                    continue;
                }
                Rule::Pause(pause) => return Some((pause, saved.pop().or(inputs.pop())?, gradient)),
                Rule::Compute(bytes) => self.allocate(Role::Scratch, bytes, 1.0),
                Rule::Pass | Rule::Elementwise | Rule::Broadcast => gradient.clone(),
            };
            let for_input = |input: &TorchTensor| match rule {
                Rule::Pass => gradient.clone(),
                Rule::Broadcast => TorchTensor { len: input.len, ..gradient.clone() },
                Rule::Elementwise => self.allocate(Role::Scratch, gradient.len, gradient.width),
                _ => self.allocate(self.role_of(input), input.len, input.width),
            };
            let results: Vec<_> = inputs.iter().map(for_input).collect();
            drop((temporaries, gradient, saved));
            inputs.iter().zip(results).for_each(|(input, result)| self.send(input, result));
        }
        None
    }
}
