//! The shader that finds how fast an adapter's matrix units can multiply f16 and sum in f32.

use super::Shader;

/// A multiple of every subgroup size.
const LANES: u32 = 128;
/// Enough independent sums to cover the latency of a matrix unit.
const CHAINS: u32 = 8;
const LAPS: u32 = 4;

pub fn shader(size: u32) -> Shader {
    let shader = Shader::new("mma.wgsl").binding([true]);
    shader.with("LANES", LANES).with("SIZE", size).with("CHAINS", CHAINS).with("LAPS", LAPS)
}

/// The FLOPs of one subgroup in one round.
pub fn flops(size: u32) -> u32 {
    2 * size.pow(3) * CHAINS * LAPS
}

/// `Run` in shaders/mma.wgsl.
pub fn params(rounds: u32) -> [u32; 2] {
    [rounds, 1_f32.to_bits()]
}
