// The sine and cosine of position * base^(-2 pair / width), for rotary and sinusoidal positions.
// WGSL's own sin may be off by 5e-4, and by anything outside one turn, so this has a polynomial.
fn sin_cos(position: u32, pair: u32, width: u32, log2_base: f32) -> vec2<f32> {
    const TURN = 6.283185307;
    let turns = f32(position) * exp2(-2.0 * f32(pair) / f32(width) * log2_base) * (1.0 / TURN);
    // A cosine is the sine of a quarter turn more. Both are folded into the quarter turns around zero.
    let shifted = fract(turns) + vec2(0.0, 0.25);
    let near = shifted - round(shifted);
    let x = TURN * select(near, sign(near) * 0.5 - near, abs(near) > vec2(0.25));
    let s = x * x;
    return x * (1.0 - s / 6.0 * (1.0 - s / 20.0 * (1.0 - s / 42.0 * (1.0 - s / 72.0 * (1.0 - s / 110.0)))));
}
