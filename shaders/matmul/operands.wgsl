// out[row, col] = activate(scale * sum over k of a[row, k] * b[k, col] + bias[col]) * gate[row, col]
// What every structure shares: the bindings, the loads and the store. With TRANSPOSED, `b` is stored
// as [col, k]. `k4` and `col4` count vec4s.

{% include "common/piece.wgsl" %}
{% include "common/activate.wgsl" %}

@group(0) @binding(1) var<storage, read_write> out: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read> a: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read> b: array<vec4<f32>>;
{% if BIAS %}
@group(0) @binding(4) var<storage, read> bias: array<vec4<f32>>;
{% endif %}
{% if GATED %}
@group(0) @binding(5) var<storage, read> gate: array<vec4<f32>>;
{% endif %}

// Rows past the end repeat the last one, so that loads need no branch.
fn a_row_start(z: u32, row: u32) -> u32 {
    return matrix_start(piece.views[1], z) + min(row, piece.rows - 1u) * piece.views[1].row_stride;
}

// Four values of k by four columns. It is zero past the depth, which cancels the padding of `a`.
fn load_b(z: u32, k4: u32, col4: u32) -> mat4x4<f32> {
    let start = matrix_start(piece.views[2], z);
    let stride = piece.views[2].row_stride;
{% if TRANSPOSED %}
    let at = start + min(k4, vec4s(piece.depth) - 1u) + min(4u * col4 + vec4(0u, 1u, 2u, 3u), vec4(piece.cols - 1u)) * stride;
    let block = transpose(mat4x4(b[at.x], b[at.y], b[at.z], b[at.w]));
{% else %}
    let at = start + min(col4, vec4s(piece.cols) - 1u) + min(4u * k4 + vec4(0u, 1u, 2u, 3u), vec4(piece.depth - 1u)) * stride;
    let block = mat4x4(b[at.x], b[at.y], b[at.z], b[at.w]);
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
    return bias[piece.views[3].start + min(col4, vec4s(piece.cols) - 1u)];
{% else %}
    return vec4(0.0);
{% endif %}
}

// Adds this piece's sum to the earlier pieces', and finishes the result on the last one.
fn store(z: u32, row: u32, col4: u32, sum: vec4<f32>, col_bias: vec4<f32>) {
    if row < piece.rows && col4 < vec4s(piece.cols) {
        let at = matrix_start(piece.views[0], z) + row * piece.views[0].row_stride + col4;
        var total = sum;
        if piece.first == 0u {
            total += out[at];
        }
        if piece.last != 0u {
            total = activate(fma(total, vec4(piece.scale), col_bias));
{% if GATED %}
            total *= gate[matrix_start(piece.views[4], z) + row * piece.views[4].row_stride + col4];
{% endif %}
        }
        out[at] = total;
    }
}
