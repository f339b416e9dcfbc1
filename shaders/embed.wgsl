// out[token, col] = scale * table[id, col], plus the token's position as sines and cosines if SINUSOIDAL
// The table's rows are the piece's depth. The piece that has a token's row writes it, and until then it
// is zero.

{% include "common/piece.wgsl" %}
{% include "common/angles.wgsl" %}

@group(0) @binding(1) var<storage, read_write> out: array<Stored>;
@group(0) @binding(2) var<storage, read> table: array<Stored>;
{% include "common/ids.wgsl" %}

@compute @workgroup_size(32, {{ LANES // 32 }})
fn main(@builtin(global_invocation_id) invocation: vec3<u32>) {
    let token = invocation.y;
    let col4 = invocation.x;
    if token >= piece.rows || col4 >= vec4s(piece.cols) {
        return;
    }
    let at = row_start(piece.views[0], 0u, token) + col4;
    // An id before the piece wraps round, and so is past its end too.
    let row = id_of(piece.row_origin, token) - piece.depth_origin;
    if row >= piece.depth {
        if piece.first != 0u {
            out[at] = Stored();
        }
        return;
    }
    var value = vec4(0.0);
{% if SINUSOIDAL %}
    // All the sines, then all the cosines.
    let position = (piece.row_origin + token) % piece.counts.x;
    let sines = (piece.cols + 1u) / 2u;
{% for i in range(4) %}
    let col_{{ i }} = 4u * col4 + {{ i }}u;
    let turn_{{ i }} = sin_cos(position, col_{{ i }} % sines, piece.cols, log2(10000.0));
    value[{{ i }}] = select(turn_{{ i }}.y, turn_{{ i }}.x, col_{{ i }} < sines);
{% endfor %}
{% endif %}
    out[at] = narrow(fma(widen(table[row_start(piece.views[1], 0u, row) + col4]), vec4(piece.scale), value));
}
