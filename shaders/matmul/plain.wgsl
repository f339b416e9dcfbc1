// Matmul with one output per invocation: the baseline that the other structures are measured against.
// It sees the buffers as scalars, so it has bindings of its own; matmul/operands.wgsl has the formula.

{% include "common/piece.wgsl" %}
{% include "common/activate.wgsl" %}

@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<storage, read> a: array<f32>;
@group(0) @binding(3) var<storage, read> b: array<f32>;
{% if BIAS %}
@group(0) @binding(4) var<storage, read> bias: array<f32>;
{% endif %}
{% if GATED %}
@group(0) @binding(5) var<storage, read> gate: array<f32>;
{% endif %}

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
{% if TRANSPOSED_A %}
    let a_start = element(piece.views[1], id.z, 0u, row);
    let a_stride = 4u * piece.views[1].row_stride;
{% else %}
    let a_start = element(piece.views[1], id.z, row, 0u);
    let a_stride = 1u;
{% endif %}
{% if TRANSPOSED_B %}
    let b_start = element(piece.views[2], id.z, col, 0u);
    let b_stride = 1u;
{% else %}
    let b_start = element(piece.views[2], id.z, 0u, col);
    let b_stride = 4u * piece.views[2].row_stride;
{% endif %}
    var sum = 0.0;
    for (var k = 0u; k < piece.depth; k++) {
        sum = fma(a[a_start + k * a_stride], b[b_start + k * b_stride], sum);
    }

    let at = element(piece.views[0], id.z, row, col);
    if piece.first == 0u {
        sum += out[at];
    }
    if piece.last != 0u {
        sum *= piece.scale;
{% if BIAS %}
        sum += bias[4u * piece.views[3].start + col];
{% endif %}
        sum = activate(vec4(sum)).x;
{% if GATED %}
        sum *= gate[element(piece.views[4], id.z, row, col)];
{% endif %}
    }
    out[at] = sum;
}
