// out[row, col] = activate(scale * sum over k of a[row, k] * b[k, col] + bias[col]) * gate[row, col]
// What every structure shares: the bindings, the loads and the store. With TRANSPOSED_A, `a` is stored
// as [k, row], and with TRANSPOSED_B, `b` as [col, k]. `row4`, `col4` and `k4` count in fours.

{% include "common/piece.wgsl" %}
{% include "common/activate.wgsl" %}

@group(0) @binding(1) var<storage, read_write> out: array<Stored>;
@group(0) @binding(2) var<storage, read> a: array<Stored>;
@group(0) @binding(3) var<storage, read> b: array<Stored>;
{% if BIAS %}
@group(0) @binding(4) var<storage, read> bias: array<Stored>;
{% endif %}
{% if GATED %}
@group(0) @binding(5) var<storage, read> gate: array<Stored>;
{% endif %}

{% set SUMMED = ["out"] %}
{% include "common/partial.wgsl" %}

// The four vec4s at `col4` in four rows of a stored matrix of `extent` rows and columns. Those past its
// end repeat the last one, so that loads need no branch.
fn block_at(view: View, z: u32, extent: vec2<u32>, row4: u32, col4: u32) -> vec4<u32> {
    let rows = min(4u * row4 + vec4(0u, 1u, 2u, 3u), vec4(extent.x - 1u));
    return matrix_start(view, z) + min(col4, vec4s(extent.y) - 1u) + rows * view.row_stride;
}

// Four rows, each with four values of k.
fn load_a(z: u32, row4: u32, k4: u32) -> mat4x4<f32> {
{% if TRANSPOSED_A %}
    let at = block_at(piece.views[1], z, vec2(piece.depth, piece.rows), k4, row4);
    return transpose(mat4x4(widen(a[at.x]), widen(a[at.y]), widen(a[at.z]), widen(a[at.w])));
{% else %}
    let at = block_at(piece.views[1], z, vec2(piece.rows, piece.depth), row4, k4);
    return mat4x4(widen(a[at.x]), widen(a[at.y]), widen(a[at.z]), widen(a[at.w]));
{% endif %}
}

// Four values of k, each with four columns. It is zero past the depth, which cancels the padding of `a`.
fn load_b(z: u32, k4: u32, col4: u32) -> mat4x4<f32> {
{% if TRANSPOSED_B %}
    let at = block_at(piece.views[2], z, vec2(piece.cols, piece.depth), col4, k4);
    let block = transpose(mat4x4(widen(b[at.x]), widen(b[at.y]), widen(b[at.z]), widen(b[at.w])));
{% else %}
    let at = block_at(piece.views[2], z, vec2(piece.depth, piece.cols), k4, col4);
    let block = mat4x4(widen(b[at.x]), widen(b[at.y]), widen(b[at.z]), widen(b[at.w]));
{% endif %}
    let inside = before(4u * k4, piece.depth);
    return mat4x4(
        select(vec4(0.0), block[0], inside.x),
        select(vec4(0.0), block[1], inside.y),
        select(vec4(0.0), block[2], inside.z),
        select(vec4(0.0), block[3], inside.w),
    );
}

fn load_bias(col4: u32) -> vec4<f32> {
{% if BIAS %}
    return widen(bias[piece.views[3].start + min(col4, vec4s(piece.cols) - 1u)]);
{% else %}
    return vec4(0.0);
{% endif %}
}

// Adds this piece's sum to the earlier pieces', and finishes the result on the last one.
fn store(z: u32, row: u32, col4: u32, sum: vec4<f32>, col_bias: vec4<f32>) {
    if row < piece.rows && col4 < vec4s(piece.cols) {
        var total = sum;
        if piece.first == 0u {
            total += earlier_out(z, row, col4);
        }
        if piece.last != 0u {
            total = activate(fma(total, vec4(piece.scale), col_bias));
{% if GATED %}
            total *= widen(gate[row_start(piece.views[4], z, row) + col4]);
{% endif %}
        }
        write_out(z, row, col4, total, piece.last != 0u);
    }
}
