use std::f64::consts::{FRAC_2_PI, SQRT_2};

use super::{Expected, Matrix};
use crate::graph::Function;

pub fn activation(function: Function, x: &Matrix) -> Vec<Expected> {
    x.values.iter().map(|&x| activate(function, Expected { value: x.into(), tolerance: 0.0 })).collect()
}

pub fn activate(function: Function, input: Expected) -> Expected {
    let x = input.value;
    let value = match function {
        Function::Gelu => 0.5 * x * libm::erfc(-x / SQRT_2),
        Function::GeluTanh => 0.5 * x * (1.0 + (FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh()),
        Function::Relu => x.max(0.0),
        Function::Silu => x / (1.0 + (-x).exp()),
    };
    // None of these functions has a slope above 1.13.
    Expected { value, tolerance: 1.13 * input.tolerance + 2e-6 + 1e-5 * value.abs() }
}
