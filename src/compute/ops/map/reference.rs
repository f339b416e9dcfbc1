use super::{Map, Update};
use crate::compute::graph::Step;
use crate::compute::ops::activation::{Function, activate, slope};
use crate::compute::reference::{Expected, Inputs};

pub fn map(map: Map, step: Step, inputs: &Inputs) -> Vec<Vec<Expected>> {
    let mut outputs: Vec<Vec<Expected>> = Vec::new();
    for index in 0..inputs.operands[0].1.values.len() {
        let results = element(map, step, |name| inputs[name].values[index].into());
        outputs.resize(results.len(), Vec::new());
        outputs.iter_mut().zip(results).for_each(|(output, result)| output.push(result));
    }
    outputs
}

/// `input` gives this element of an input by its name.
fn element(map: Map, step: Step, input: impl Fn(&str) -> f64) -> Vec<Expected> {
    let activated = |function, name| activate(function, Expected::exact(input(name)));
    let sum = |a: f64, b: f64| Expected { value: a + b, tolerance: 5e-7 * (a.abs() + b.abs()) };
    match map {
        Map::Activate(function) => vec![activated(function, "x")],
        Map::ActivateBackward(function) => vec![slope(function, input("x")).times(input("d_out"))],
        Map::Cap(cap) => {
            vec![activate(Function::Tanh, Expected::exact(input("x") / f64::from(cap))).times(cap.into())]
        }
        Map::CapBackward(cap) => {
            vec![slope(Function::Tanh, input("x") / f64::from(cap)).times(input("d_out"))]
        }
        Map::Gate(function) => vec![activated(function, "gate").times(input("up"))],
        Map::GateBackward(function) => vec![
            slope(function, input("gate")).times(input("d_out") * input("up")),
            activated(function, "gate").times(input("d_out")),
        ],
        Map::Copy => vec![Expected::exact(input("x"))],
        Map::Add => vec![sum(input("a"), input("b"))],
        Map::Update(Update::Sgd { rate }) => {
            vec![sum(input("weight"), if step.learns { -f64::from(rate) * input("gradient") } else { 0.0 })]
        }
        Map::Update(Update::AdamW(adamw)) => {
            let (c, gradient) = (adamw.coefficients(step), input("gradient"));
            let blend =
                |keep: f32, old: f64, take: f32, new: f64| sum(f64::from(keep) * old, f64::from(take) * new);
            let mean = blend(c.keep_mean, input("mean"), c.take_mean, gradient);
            let square = blend(c.keep_square, input("square"), c.take_square, gradient * gradient);
            let spread = (square.value * f64::from(c.square_correction)).sqrt() + f64::from(c.eps);
            let change = mean.times(-f64::from(c.rate) / spread);
            let weight = sum(f64::from(c.shrink) * input("weight"), change.value);
            vec![Expected { tolerance: weight.tolerance + 20.0 * change.tolerance, ..weight }, mean, square]
        }
    }
}
