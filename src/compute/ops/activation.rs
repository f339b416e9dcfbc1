//! The activation functions and their references. shaders/common/activate.wgsl has them in WGSL.

use std::f64::consts::{FRAC_2_PI, PI, SQRT_2};

use serde::{Deserialize, Serialize};

use crate::compute::kernels::Shader;
use crate::compute::reference::Expected;

/// A function of one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Function {
    Gelu,
    GeluTanh,
    Relu,
    Silu,
    Sigmoid,
    Tanh,
    /// The gate of gpt-oss: `x sigmoid(1.702 x)`, of an `x` that is at most 7.
    ClampedSwish,
    /// What that gate multiplies: `x + 1`, of an `x` that is from -7 to 7.
    ClampedShift,
}

/// Chooses the shader's `activate` and `slope`. Without a function, `activate` changes nothing.
pub fn specialise(shader: Shader, function: Option<Function>) -> Shader {
    shader.with("ACTIVATION", function.map(|function| function.to_string()).unwrap_or_default())
}

pub fn activate(function: Function, input: Expected) -> Expected {
    let x = input.value;
    let value = match function {
        Function::Gelu => x * normal_cdf(x),
        Function::GeluTanh => 0.5 * x * (1.0 + gelu_argument(x).tanh()),
        Function::Relu => x.max(0.0),
        Function::Silu => x * sigmoid(x),
        Function::Sigmoid => sigmoid(x),
        Function::Tanh => x.tanh(),
        Function::ClampedSwish => x.min(7.0) * sigmoid(1.702 * x.min(7.0)),
        Function::ClampedShift => x.clamp(-7.0, 7.0) + 1.0,
    };
    // None of these functions has a slope above 1.13.
    Expected { value, tolerance: 1.13 * input.tolerance + 2e-6 + 1e-5 * value.abs() }
}

pub fn slope(function: Function, x: f64) -> Expected {
    let value = match function {
        Function::Gelu => normal_cdf(x) + x * (-x * x / 2.0).exp() / (2.0 * PI).sqrt(),
        Function::GeluTanh => {
            let tanh = gelu_argument(x).tanh();
            0.5 * (1.0 + tanh)
                + 0.5 * x * (1.0 - tanh * tanh) * FRAC_2_PI.sqrt() * (1.0 + 3.0 * 0.044715 * x * x)
        }
        Function::Relu => f64::from(x > 0.0),
        Function::Silu => sigmoid(x) * (1.0 + x * sigmoid(-x)),
        Function::Sigmoid => sigmoid(x) * sigmoid(-x),
        Function::Tanh => 1.0 - x.tanh().powi(2),
        Function::ClampedSwish => f64::from(x < 7.0) * slope(Function::Silu, 1.702 * x).value,
        Function::ClampedShift => f64::from(x.abs() < 7.0),
    };
    Expected { value, tolerance: 1e-5 }
}

fn normal_cdf(x: f64) -> f64 {
    0.5 * libm::erfc(-x / SQRT_2)
}

fn gelu_argument(x: f64) -> f64 {
    FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))
}

pub fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}
