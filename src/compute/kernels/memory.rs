//! The harness's own shaders, which fill, check and read memory.

use super::{Shader, describe_dtype};
use crate::compute::tensor::Dtype;

/// The smallest workgroup limit of any adapter.
pub const LANES: u32 = 128;
const VEC4S_PER_LANE: u32 = 8;
/// The vec4s that a workgroup of `fill` or `check` covers.
pub const PATTERN_VEC4S: u32 = LANES * VEC4S_PER_LANE;

pub fn fill(dtype: Dtype) -> Shader {
    patterned("memory/fill.wgsl", dtype).binding([true])
}

pub fn check(dtype: Dtype) -> Shader {
    patterned("memory/check.wgsl", dtype).binding([true, false])
}

fn patterned(template: &'static str, dtype: Dtype) -> Shader {
    Shader::new(template)
        .with("LANES", LANES)
        .with("VEC4S", VEC4S_PER_LANE)
        .with("STORED", describe_dtype(dtype))
        .with_codec(dtype)
}

pub fn gather() -> Shader {
    Shader::new("memory/gather.wgsl").with("LANES", LANES).binding([true, false])
}

pub fn receipt() -> Shader {
    Shader::new("receipt.wgsl").binding([true])
}
