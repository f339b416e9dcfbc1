//! The ops that work element by element on tensors of one shape.

mod cases;
mod optimizer;
mod reference;

use std::sync::LazyLock;

pub use self::optimizer::{AdamW, Update};
use super::{Function, activation, stream, trial_rows};
use crate::compute::graph::{Backward, ColumnUse, Definition, Graph, Node, Op, Reduction, Step, TuningClass};
use crate::compute::kernels::{Shader, Tile};
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::{Region, TensorId};

pub static DEFINITION: Definition = Definition {
    folder: "map",
    columns: ColumnUse::Elementwise,
    tuning_class: class,
    variants: LazyLock::new(|| stream::variants(|lanes, vec4s| Tile::Flat(lanes * vec4s))),
    cases: cases::ALL,
};

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Map {
    /// `out = function(x)`
    Activate(Function),
    /// `d_x = d_out * function'(x)`
    ActivateBackward(Function),
    /// `out = cap * tanh(x / cap)`
    Cap(f32),
    /// `d_x = d_out * (1 - tanh(x / cap)²)`
    CapBackward(f32),
    /// `out = function(gate) * up`
    Gate(Function),
    /// `d_gate` and `d_up`, from `d_out`, `gate` and `up`.
    GateBackward(Function),
    /// `out = a + b`
    Add,
    /// `out = x`. No workload has this. It shows how fast memory can be moved.
    Copy,
    /// An optimizer applies `gradient` to `weight` and to its own state.
    Update(Update),
}

impl Graph {
    pub fn activate(&mut self, name: &str, function: Function, x: TensorId) -> TensorId {
        self.map(name, Map::Activate(function), ["out"], &[("x", x)])[0]
    }

    pub fn cap(&mut self, name: &str, cap: f32, x: TensorId) -> TensorId {
        self.map(name, Map::Cap(cap), ["out"], &[("x", x)])[0]
    }

    pub fn gate(&mut self, name: &str, function: Function, [gate, up]: [TensorId; 2]) -> TensorId {
        self.map(name, Map::Gate(function), ["out"], &[("gate", gate), ("up", up)])[0]
    }

    pub fn plus(&mut self, name: &str, [a, b]: [TensorId; 2]) -> TensorId {
        self.map(name, Map::Add, ["out"], &[("a", a), ("b", b)])[0]
    }

    pub fn copy(&mut self, x: TensorId) -> TensorId {
        self.map("copy", Map::Copy, ["out"], &[("x", x)])[0]
    }

    /// The operands must be in the order of the parameters and results of the shader's `apply`.
    fn map<const N: usize>(
        &mut self,
        name: &str,
        map: Map,
        outputs: [&'static str; N],
        inputs: &[(&'static str, TensorId)],
    ) -> [TensorId; N] {
        let results = outputs.map(|_| self.result_like(name, inputs[0].1));
        let outputs = outputs.into_iter().zip(results).map(|(name, id)| self.flat(name, id).written());
        let operands = outputs.chain(inputs.iter().map(|&(name, id)| self.flat(name, id))).collect();
        self.push(&DEFINITION, map, Reduction::Dense, operands);
        results
    }
}

fn class(_: &Node) -> TuningClass {
    TuningClass::new("map", |graph, size| {
        let x = graph.noise("x", &[trial_rows(size), 3072]);
        graph.activate("output", Function::Gelu, x);
    })
}

impl Op for Map {
    fn form(&self, _: &Node) -> Option<&'static str> {
        Some(match self {
            Self::Update(Update::Sgd { .. }) => "sgd",
            Self::Update(Update::AdamW(_)) => "adamw",
            other => other.into(),
        })
    }

    fn specialise(&self, node: &Node, shader: Shader) -> Shader {
        let function = match *self {
            Self::Activate(f) | Self::ActivateBackward(f) | Self::Gate(f) | Self::GateBackward(f) => Some(f),
            Self::Cap(_) | Self::CapBackward(_) => Some(Function::Tanh),
            Self::Add | Self::Copy | Self::Update(_) => None,
        };
        activation::specialise(shader.with("KIND", node.name()), function)
    }

    fn uniform(&self, _: &Node, _: &Region, step: Step) -> Vec<u32> {
        match self {
            Self::Update(update) => update.uniform(step),
            Self::Cap(cap) | Self::CapBackward(cap) => vec![cap.to_bits()],
            _ => Vec::new(),
        }
    }

    fn gradient(&self, node: &Node, d_out: TensorId, backward: &mut Backward) {
        match *self {
            Self::Add => node.inputs().for_each(|input| backward.give(input.tensor, |_| d_out)),
            Self::Activate(function) => backward.give(node.tensor("x"), |backward| {
                let inputs = [("d_out", d_out), ("x", backward.saved(node.tensor("x")))];
                backward.graph.map("d_activation", Self::ActivateBackward(function), ["d_x"], &inputs)[0]
            }),
            Self::Cap(cap) => backward.give(node.tensor("x"), |backward| {
                let inputs = [("d_out", d_out), ("x", backward.saved(node.tensor("x")))];
                backward.graph.map("d_cap", Self::CapBackward(cap), ["d_x"], &inputs)[0]
            }),
            Self::Gate(function) => {
                let [gate, up] = ["gate", "up"].map(|name| (name, backward.saved(node.tensor(name))));
                let (map, inputs) = (Self::GateBackward(function), [("d_out", d_out), gate, up]);
                let [d_gate, d_up] = backward.graph.map("d_gate", map, ["d_gate", "d_up"], &inputs);
                backward.give(node.tensor("gate"), |_| d_gate);
                backward.give(node.tensor("up"), |_| d_up);
            }
            Self::ActivateBackward(_)
            | Self::CapBackward(_)
            | Self::GateBackward(_)
            | Self::Copy
            | Self::Update(_) => {
                backward.unsupported(node);
            }
        }
    }

    fn reference(&self, _: &Node, _: &Region, step: Step, inputs: &Inputs) -> Vec<Vec<Expected>> {
        reference::map(*self, step, inputs)
    }
}
