// What the kernels for a few tokens share. For one token, a module may take in its neighbours:
// - With `gain`, the input goes through RMSNorm. A kernel multiplies by the gain as it loads, and divides its sums by
//   the root mean square at the end.
// - With `up`, a second matrix multiplies the same input, and its product gates the result.
// Such a piece has the whole depth. The kernel sets SIDES to the names of the matrices.

{% set WIDE = SIDES %}
{% include "matmul/common.wgsl" %}

const TOKENS = {{ ROWS }}u;
const COLS = {{ COLS }}u;
const SHARES = {{ SHARES }}u;
const OWN = {{ OWN }}u;
const SIDES = {{ SIDES | length }}u;
const NORMED = {{ (operand("gain") is not none) | lower }};

// Four outputs' sums, for each side.
alias Totals = array<vec4<f32>, SIDES>;

// The part of a split reduction that the workgroup has. One token's is never split.
fn layer_of(group: vec3<u32>) -> u32 {
    return select(group.z, 0u, TOKENS == 1u);
}

fn gained(x: vec4<f32>, k4: u32) -> vec4<f32> {
{% if operand("gain") %}
    return x * (load_gain(piece.gain.start + k4) + piece.options.gain_offset);
{% else %}
    return x;
{% endif %}
}

// `squares` is the sum of the input's squares, which matters only if it is normed.
fn store_totals(group: vec3<u32>, row: u32, col4: u32, totals: Totals, squares: f32) {
{% if operand("gain") %}
    let factor = inverseSqrt(squares / f32(piece.depth) + piece.options.eps);
{% else %}
    let factor = 1.0;
{% endif %}
{% if operand("up") %}
    if row < piece.rows && col4 < vec4s(piece.cols) {
        store_sum_out(0u, row, col4, activate(totals[0] * factor) * (totals[1] * factor), true);
    }
{% else %}
    store_result(layer_of(group), row, col4, totals[0] * factor, bias_of(group, col4));
{% endif %}
}
