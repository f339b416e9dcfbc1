// heads[batch, head, row, col] = rotate(tokens[batch, row, head * cols + col]), or with MERGE the reverse
// Rotary positions turn element i with element i + rotated / 2, by the row's angle; merging turns them
// back, which makes each direction the other's gradient. A head need not start on a vec4, so this reads
// and writes scalars.

{% include "common/piece.wgsl" %}
{% include "common/angles.wgsl" %}

@group(0) @binding(1) var<storage, read_write> out: array<Scalar>;
@group(0) @binding(2) var<storage, read> x: array<Scalar>;

@compute @workgroup_size(32, {{ LANES // 32 }})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let row = id.y;
    let col = id.x;
    if row >= piece.rows || col >= piece.cols {
        return;
    }
    let first_head = piece.counts.x;
    let group_size = piece.counts.y;
    let rotated = piece.counts.z;
    let head_start = (first_head + dot(outer_index(id.z), vec3(0u, group_size, 1u))) * piece.cols;
    let out_row = 4u * row_start(piece.views[0], id.z, row){{ " + head_start" if MERGE else "" }};
    let x_row = 4u * row_start(piece.views[1], id.z, row){{ "" if MERGE else " + head_start" }};

    var value = f32(x[x_row + col]);
    if col < rotated {
        let half = rotated / 2u;
        let turn = sin_cos(piece.row_origin + row, col % half, rotated, piece.reals[0].x);
        let partner = f32(x[x_row + (col + half) % rotated]) * select(1.0, -1.0, col < half);
        value = value * turn.y {{ "-" if MERGE else "+" }} partner * turn.x;
    }
    out[out_row + col] = in_range(vec4(value)).x;
}
