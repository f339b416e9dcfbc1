// Matmul with one output for each invocation. Read this kernel first. It is also the baseline that the others
// are measured against.
//
// out[row, col] = activate(scale * sum over k of a[row, k] * b[k, col] + bias[col]) * gate[row, col]

{% set SCALARS = true %}
{% include "common/piece.wgsl" %}
{% include "common/activate.wgsl" %}

// Whether `a` is stored as [k, row], and `b` as [col, k].
const TRANSPOSED_A = {{ TRANSPOSED_A | lower }};
const TRANSPOSED_B = {{ TRANSPOSED_B | lower }};

struct Options {
    scale: f32,
}

fn element(view: View, z: u32, row: u32, col: u32) -> u32 {
    return 4u * row_start(view, z, row) + col;
}

@compute @workgroup_size({{ COLS }}, {{ ROWS }})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let row = id.y;
    let col = id.x;
    if row >= piece.rows || col >= piece.cols {
        return;
    }
    let a_start = select(element(piece.a, id.z, row, 0u), element(piece.a, id.z, 0u, row), TRANSPOSED_A);
    let a_stride = select(1u, 4u * piece.a.row_stride, TRANSPOSED_A);
    let b_start = select(element(piece.b, id.z, 0u, col), element(piece.b, id.z, col, 0u), TRANSPOSED_B);
    let b_stride = select(4u * piece.b.row_stride, 1u, TRANSPOSED_B);
    var sum = 0.0;
    for (var k = 0u; k < piece.depth; k++) {
        sum = fma(a[a_start + k * a_stride], b[b_start + k * b_stride], sum);
    }

    let at = element(piece.out, id.z, row, col);
    if piece.first == 0u {
        sum += out[at];
    }
    if piece.last != 0u {
        sum *= piece.options.scale;
{% if BIAS %}
        sum += bias[4u * piece.bias.start + col];
{% endif %}
        sum = activate(vec4(sum)).x;
{% if GATED %}
        sum *= gate[element(piece.gate, id.z, row, col)];
{% endif %}
    }
    out[at] = sum;
}
