// Loading 4 x 4 blocks of `a` and `b`, for the kernels that do not stage whole slices.

{% include "matmul/common.wgsl" %}

// The first vec4 of each factor's matrix.
struct Starts {
    a: u32,
    b: u32,
}

fn starts_of(group: vec3<u32>) -> Starts {
    return Starts(matrix_start(piece.a, group.z), matrix_start(piece.b, layer_of_b(group)));
}

// The four vec4s at `col4` in four rows of a stored matrix of `extent` rows and columns. Those past its
// end repeat the last one, so that loads need no branch.
fn block_at(view: View, start: u32, extent: vec2<u32>, row4: u32, col4: u32) -> vec4<u32> {
    let rows = min(four_from(4u * row4), vec4(extent.x - 1u));
    return start + min(col4, vec4s(extent.y) - 1u) + rows * view.row_stride;
}

// Four rows, each with four values of k.
fn block_of_a(starts: Starts, row4: u32, k4: u32) -> mat4x4<f32> {
{% if TRANSPOSED_A %}
    let at = block_at(piece.a, starts.a, vec2(piece.depth, piece.rows), k4, row4);
    return transpose(mat4x4(load_a(at.x), load_a(at.y), load_a(at.z), load_a(at.w)));
{% else %}
    let at = block_at(piece.a, starts.a, vec2(piece.rows, piece.depth), row4, k4);
    return mat4x4(load_a(at.x), load_a(at.y), load_a(at.z), load_a(at.w));
{% endif %}
}

// Four values of k, each with four columns. It is zero past the depth, which cancels the padding of `a`.
// It is number `step` of the STEPS that start at `first`. With WIDE those steps share their loads.
fn block_of_b(starts: Starts, first: u32, step: u32, col4: u32) -> mat4x4<f32> {
    let k4 = first + step;
{% if WIDE is defined %}{% set B = operand("b") %}
    const LOAD4S = {{ B.load_len // 4 }}u;
    let at = block_at(piece.b, starts.b, vec2(piece.cols, piece.depth), col4, first + step / LOAD4S * LOAD4S) / LOAD4S;
    let which = select(first, 0u, STEPS >= LOAD4S) % LOAD4S + step % LOAD4S;
    let block = transpose(mat4x4({% for i in range(4) %}decode_wide_{{ B.dtype }}(load_wide_b(at[{{ i }}]), which), {% endfor %}));
{% elif TRANSPOSED_B %}
    let at = block_at(piece.b, starts.b, vec2(piece.cols, piece.depth), col4, k4);
    let block = transpose(mat4x4(load_b(at.x), load_b(at.y), load_b(at.z), load_b(at.w)));
{% else %}
    let at = block_at(piece.b, starts.b, vec2(piece.depth, piece.cols), k4, col4);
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
