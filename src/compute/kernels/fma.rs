//! The shader that finds how fast an adapter can multiply and add, and the checksum that it must reach.

use super::Shader;

pub const LANES: u32 = 128;
/// Enough to cover the latency of any FMA unit, and few enough for a CPU's sixteen registers.
const CHAINS: usize = 13;
const LAPS: usize = 32;
/// Of one lane in one round.
pub const FLOPS: usize = 2 * CHAINS * LAPS;

pub fn shader() -> Shader {
    Shader::new("fma.wgsl").with("LANES", LANES).with("CHAINS", CHAINS).with("LAPS", LAPS).binding([true])
}

/// `Run` in shaders/fma.wgsl.
pub fn params(rounds: u32) -> [u32; 3] {
    let checksum: usize = (0..CHAINS).map(|value| value * (value + 1)).sum();
    [rounds, 0_f32.to_bits(), (checksum as f32).to_bits()]
}
