use std::f64::consts::{FRAC_2_PI, PI, SQRT_2};

use super::{Expected, Matrix};
use crate::graph::{Function, Map, Turn};

/// For an optimizer, `inputs` end with what its outputs held before.
pub fn map(map: Map, turn: Turn, inputs: &[Matrix]) -> Vec<Vec<Expected>> {
    let mut outputs: Vec<Vec<Expected>> = Vec::new();
    for index in 0..inputs[0].values.len() {
        let x: Vec<f64> = inputs.iter().map(|input| input.values[index].into()).collect();
        let results = element(map, turn, &x);
        outputs.resize(results.len(), Vec::new());
        outputs.iter_mut().zip(results).for_each(|(output, result)| output.push(result));
    }
    outputs
}

fn element(map: Map, turn: Turn, x: &[f64]) -> Vec<Expected> {
    let exact = |value| Expected { value, tolerance: 0.0 };
    let sum = |a: f64, b: f64| Expected { value: a + b, tolerance: 5e-7 * (a.abs() + b.abs()) };
    match map {
        Map::Activate(function) => vec![activate(function, exact(x[0]))],
        Map::ActivateBackward(function) => vec![slope(function, x[1]).times(x[0])],
        Map::Gate(function) => vec![activate(function, exact(x[0])).times(x[1])],
        Map::GateBackward(function) => {
            vec![slope(function, x[1]).times(x[0] * x[2]), activate(function, exact(x[1])).times(x[0])]
        }
        Map::Copy => vec![exact(x[0])],
        Map::Add => vec![sum(x[0], x[1])],
        Map::Sgd(rate) => vec![sum(x[1], if turn.learns { -f64::from(rate) * x[0] } else { 0.0 })],
        Map::AdamW(adamw) => {
            let (c, gradient) = (adamw.coefficients(turn), x[0]);
            let blend =
                |keep: f32, old: f64, take: f32, new: f64| sum(f64::from(keep) * old, f64::from(take) * new);
            let mean = blend(c.keep_mean, x[2], c.take_mean, gradient);
            let square = blend(c.keep_square, x[3], c.take_square, gradient * gradient);
            let spread = (square.value * f64::from(c.square_correction)).sqrt() + f64::from(c.eps);
            let step = mean.times(-f64::from(c.rate) / spread);
            let weight = sum(f64::from(c.shrink) * x[1], step.value);
            vec![Expected { tolerance: weight.tolerance + 20.0 * step.tolerance, ..weight }, mean, square]
        }
    }
}

pub fn activate(function: Function, input: Expected) -> Expected {
    let x = input.value;
    let value = match function {
        Function::Gelu => x * normal_cdf(x),
        Function::GeluTanh => 0.5 * x * (1.0 + gelu_argument(x).tanh()),
        Function::Relu => x.max(0.0),
        Function::Silu => x * sigmoid(x),
        Function::Tanh => x.tanh(),
    };
    // None of these functions has a slope above 1.13.
    Expected { value, tolerance: 1.13 * input.tolerance + 2e-6 + 1e-5 * value.abs() }
}

fn slope(function: Function, x: f64) -> Expected {
    let value = match function {
        Function::Gelu => normal_cdf(x) + x * (-x * x / 2.0).exp() / (2.0 * PI).sqrt(),
        Function::GeluTanh => {
            let tanh = gelu_argument(x).tanh();
            0.5 * (1.0 + tanh)
                + 0.5 * x * (1.0 - tanh * tanh) * FRAC_2_PI.sqrt() * (1.0 + 3.0 * 0.044715 * x * x)
        }
        Function::Relu => f64::from(x > 0.0),
        Function::Silu => sigmoid(x) * (1.0 + x * sigmoid(-x)),
        Function::Tanh => 1.0 - x.tanh().powi(2),
    };
    Expected { value, tolerance: 1e-5 }
}

fn normal_cdf(x: f64) -> f64 {
    0.5 * libm::erfc(-x / SQRT_2)
}

fn gelu_argument(x: f64) -> f64 {
    FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}
