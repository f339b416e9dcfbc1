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
const LOAD4S = {{ B.load_len // 4 }}u;
const NORMED = {{ (operand("gain") is not none) | lower }};

// Four outputs' sums, for each side.
alias Totals = array<vec4<f32>, SIDES>;

// One wide load from each of four rows of the weights.
alias FourLoads = array<Wide_{{ B.dtype }}, 4>;

// Where the weights of four outputs start, counted in wide loads.
fn weights_of(view: View, group: vec3<u32>, first_col: u32) -> vec4<u32> {
    let cols = min(four_from(first_col), vec4(piece.cols - 1u));
    return (matrix_start(view, layer_of_b(group)) + cols * view.row_stride) / LOAD4S;
}

{% for side in SIDES %}
fn load_four_{{ side }}(at: vec4<u32>) -> FourLoads {
    return array(load_wide_{{ side }}(at.x), load_wide_{{ side }}(at.y), load_wide_{{ side }}(at.z), load_wide_{{ side }}(at.w));
}

{% endfor %}
// The head, or the part of a split reduction, that the workgroup has. One token's reduction is never split.
fn layer_of(group: vec3<u32>) -> u32 {
    return {{ "group.z" if BY_HEAD or ROWS > 1 else "0u" }};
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
