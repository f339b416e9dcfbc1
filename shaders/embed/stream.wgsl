// out[token, col] = scale * table[id, col], plus the token's position as sines and cosines if SINUSOIDAL
// The table's rows are the piece's depth. The piece that has a token's row writes it, and until then it
// is zero.

{% include "common/piece.wgsl" %}
{% include "common/angles.wgsl" %}

{% include "common/lookup.wgsl" %}

@compute @workgroup_size(32, LANES / 32u)
fn main(@builtin(global_invocation_id) invocation: vec3<u32>) {
    let token = invocation.y;
    let col4 = invocation.x;
    if token >= piece.rows || col4 >= vec4s(piece.cols) {
        return;
    }
    let at = row_start(piece.out, 0u, token) + col4;
    // An id before the piece wraps round, and so is past its end too.
    let row = id_of(token, (piece.row_origin + token) % piece.options.period) - piece.depth_origin;
    if row >= piece.depth {
        if piece.first != 0u {
            store_out(at, vec4(0.0));
        }
        return;
    }
    var value = vec4(0.0);
{% if SINUSOIDAL %}
    // All the sines, then all the cosines.
    let position = piece.options.first_position + (piece.row_origin + token) % piece.options.sinusoid_period;
    let sines = (piece.cols + 1u) / 2u;
{% for i in range(4) %}
    let col_{{ i }} = 4u * col4 + {{ i }}u;
    let turn_{{ i }} = sin_cos(position, col_{{ i }} % sines, piece.cols, log2(10000.0));
    value[{{ i }}] = select(turn_{{ i }}.y, turn_{{ i }}.x, col_{{ i }} < sines);
{% endfor %}
{% endif %}
    store_out(at, fma(load_table(row_start(piece.table, 0u, row) + col4), vec4(piece.options.scale), value));
}
