// out[row, col] = activate(scale * sum over k of a[row, k] * b[k, col] + bias[col]) * gate[row, col]
// What all matmul kernels share: the loads and the store. With TRANSPOSED_A, `a` is stored
// as [k, row], and with TRANSPOSED_B, `b` as [col, k]. `row4`, `col4` and `k4` count in fours.

{% include "common/piece.wgsl" %}
{% include "common/activate.wgsl" %}

struct Options {
    scale: f32,
}

// The four vec4s at `col4` in four rows of a stored matrix of `extent` rows and columns. Those past its
// end repeat the last one, so that loads need no branch.
fn block_at(view: View, z: u32, extent: vec2<u32>, row4: u32, col4: u32) -> vec4<u32> {
    let rows = min(four_from(4u * row4), vec4(extent.x - 1u));
    return matrix_start(view, z) + min(col4, vec4s(extent.y) - 1u) + rows * view.row_stride;
}

// Four rows, each with four values of k.
fn block_of_a(z: u32, row4: u32, k4: u32) -> mat4x4<f32> {
{% if TRANSPOSED_A %}
    let at = block_at(piece.a, z, vec2(piece.depth, piece.rows), k4, row4);
    return transpose(mat4x4(load_a(at.x), load_a(at.y), load_a(at.z), load_a(at.w)));
{% else %}
    let at = block_at(piece.a, z, vec2(piece.rows, piece.depth), row4, k4);
    return mat4x4(load_a(at.x), load_a(at.y), load_a(at.z), load_a(at.w));
{% endif %}
}

// Four values of k, each with four columns. It is zero past the depth, which cancels the padding of `a`.
fn block_of_b(z: u32, k4: u32, col4: u32) -> mat4x4<f32> {
{% if TRANSPOSED_B %}
    let at = block_at(piece.b, z, vec2(piece.cols, piece.depth), col4, k4);
    let block = transpose(mat4x4(load_b(at.x), load_b(at.y), load_b(at.z), load_b(at.w)));
{% else %}
    let at = block_at(piece.b, z, vec2(piece.depth, piece.cols), k4, col4);
    let block = mat4x4(load_b(at.x), load_b(at.y), load_b(at.z), load_b(at.w));
{% endif %}
    let inside = before(4u * k4, piece.depth);
    return mat4x4(
        select(vec4(0.0), block[0], inside.x),
        select(vec4(0.0), block[1], inside.y),
        select(vec4(0.0), block[2], inside.z),
        select(vec4(0.0), block[3], inside.w),
    );
}

fn bias_of(col4: u32) -> vec4<f32> {
{% if BIAS %}
    return load_bias(piece.bias.start + min(col4, vec4s(piece.cols) - 1u));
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
        }
        store_sum_out(z, row, col4, total, piece.last != 0u);
    }
}
