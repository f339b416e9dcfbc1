// queries = rotate(norm(q)), keys = rotate(norm(k)), values = v
// A workgroup takes one query head of one token. The first of each group also takes the key and the value.
// Rotary positions turn element i together with element i + rotated / 2, so the heads pass through workgroup memory.

{% set IN_BLOCKS = operand("keys").bits %}
{% include "common/piece.wgsl" %}
{% include "common/angles.wgsl" %}

struct Options {
    first_head: u32,
    first_kv_head: u32,
    group_size: u32,
    first_position: u32,
    rotated: u32,
    log2_base: f32,
    eps: f32,
    weight_offset: f32,
}

// Each element of the query and of the key, times the norm's weight.
var<workgroup> staged: array<vec2<f32>, 256>;
var<workgroup> squares: array<vec2<f32>, LANES>;
{% if IN_BLOCKS %}
// The key and the value, from which a lane quantises a whole chunk.
var<workgroup> finished: array<array<vec4<f32>, 8>, 16>;
{% endif %}

// One element of the query and of the key.
fn rotated_at(col: u32, position: u32) -> vec2<f32> {
    let half = piece.options.rotated / 2u;
    if col >= 2u * half {
        return staged[col];
    }
    let partner = select(col - half, col + half, col < half);
    let turn = sin_cos(position, min(col, partner), 2u * half, piece.options.log2_base);
    return staged[col] * turn.y + staged[partner] * select(turn.x, -turn.x, col < half);
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let z = group.z;
    let outer = outer_index(z);
    let head4 = piece.cols / 4u;
    let q_start = row_start(piece.q, z, group.y) + (piece.options.first_head + outer.y * piece.options.group_size + outer.z) * head4;
    let k_start = row_start(piece.k, z, group.y) + (piece.options.first_kv_head + outer.y) * head4;
    let v_start = row_start(piece.v, z, group.y) + (piece.options.first_kv_head + outer.y) * head4;

    var sums = vec2(0.0);
    for (var col4 = lane; col4 < head4; col4 += LANES) {
        var query = load_q(q_start + col4);
        var key = load_k(k_start + col4);
{% if NORMED %}
        sums += vec2(dot(query, query), dot(key, key));
        query *= load_q_weight(piece.q_weight.start + col4) + piece.options.weight_offset;
        key *= load_k_weight(piece.k_weight.start + col4) + piece.options.weight_offset;
{% endif %}
{% for i in range(4) %}
        staged[4u * col4 + {{ i }}u] = vec2(query[{{ i }}], key[{{ i }}]);
{% endfor %}
    }
    squares[lane] = sums;
    workgroupBarrier();
{% if NORMED %}
    var total = vec2(0.0);
    for (var other = 0u; other < LANES; other++) {
        total += squares[other];
    }
    let factors = inverseSqrt(total / f32(piece.cols) + piece.options.eps);
{% else %}
    let factors = vec2(1.0);
{% endif %}

    let position = piece.options.first_position + group.y;
    let key_row = row_start(piece.keys, z, group.y);
    let value_row = row_start(piece.values, z, group.y);
    for (var col4 = lane; col4 < head4; col4 += LANES) {
        let both = transpose(mat4x2({% for i in range(4) %}rotated_at(4u * col4 + {{ i }}u, position) * factors, {% endfor %}));
        store_queries(row_start(piece.queries, z, group.y) + col4, both[0]);
        if outer.z == 0u {
{% if IN_BLOCKS %}
            finished[col4 / 8u][col4 % 8u] = both[1];
            finished[8u + col4 / 8u][col4 % 8u] = load_v(v_start + col4);
{% else %}
            store_keys(key_row + col4, both[1]);
            store_values(value_row + col4, load_v(v_start + col4));
{% endif %}
        }
    }
{% if IN_BLOCKS %}

    workgroupBarrier();
    if outer.z == 0u && lane < head4 / 8u {
        store_chunk_keys(key_row / 8u + lane, finished[lane]);
        store_chunk_values(value_row / 8u + lane, finished[8u + lane]);
    }
{% endif %}
}
