// out[row, col] = activate(scale * sum over k of a[row, k] * b[k, col] + bias[col]) * gate[row, col]
// What all matmul kernels share: the options and the store. With TRANSPOSED_A, `a` is stored
// as [k, row], and with TRANSPOSED_B, `b` as [col, k]. `row4`, `col4` and `k4` count in fours.
// The op `linear` uses these kernels too. It may add a residual, and with ROUTED each tile has its own `b`.

{% set NORMED = operand("gain") is not none %}
{% include "common/piece.wgsl" %}
{% include "common/activate.wgsl" %}

const TRANSPOSED_A = {{ TRANSPOSED_A | lower }};
const TRANSPOSED_B = {{ TRANSPOSED_B | lower }};

struct Options {
    scale: f32,
{% if ROUTED or NORMED %}
    first_expert: u32,
{% endif %}
{% if NORMED %}
    eps: f32,
    gain_offset: f32,
{% endif %}
}

// Which of the piece's matrices of `b` a workgroup takes. With ROUTED that is the expert of its rows.
fn layer_of_b(group: vec3<u32>) -> u32 {
{% if ROUTED %}
    return u32(abs(load_experts(row_start(piece.experts, 0u, group.y * {{ ROWS }}u)).x)) - piece.options.first_expert;
{% else %}
    return group.z;
{% endif %}
}

// Whether the workgroup's expert is in another piece, so that it must do nothing.
fn is_idle(group: vec3<u32>) -> bool {
    return {{ "layer_of_b(group) >= piece.outer.y" if ROUTED else "false" }};
}

fn bias_of(group: vec3<u32>, col4: u32) -> vec4<f32> {
{% if BIAS %}
    let start = {{ "matrix_start(piece.bias, layer_of_b(group))" if ROUTED else "piece.bias.start" }};
    return load_bias(start + min(col4, vec4s(piece.cols) - 1u));
{% else %}
    return vec4(0.0);
{% endif %}
}

// Adds this piece's sum to the earlier pieces', and finishes the result on the last one.
fn store_result(z: u32, row: u32, col4: u32, sum: vec4<f32>, col_bias: vec4<f32>) {
    if row < piece.rows && col4 < vec4s(piece.cols) {
        var total = sum;
        if piece.first == 0u {
            total += load_sum_out(z, row, col4);
        }
        if piece.last != 0u {
            total = activate(fma(total, vec4(piece.options.scale), col_bias));
{% if GATED %}
            total *= load_gate(row_start(piece.gate, z, row) + col4);
{% endif %}
{% if RESIDUAL %}
            total += load_residual(row_start(piece.residual, z, row) + col4);
{% endif %}
        }
        store_sum_out(z, row, col4, total, piece.last != 0u);
    }
}
