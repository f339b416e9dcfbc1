// queries = rotate(norm(q)), keys = rotate(norm(k)), values = v or norm(v)
// A workgroup takes one query head of one token. A layer that reads another's cache has only queries.

{% set HEADS = ["q", "k"] if operand("k") else ["q"] %}
{% include "common/piece.wgsl" %}
{% include "append/heads.wgsl" %}
{% include "append/cache.wgsl" %}

// Each lane's sums of squares, of the query, the key and the value.
var<workgroup> squares: array<vec3<f32>, LANES>;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let head4 = piece.cols / 4u;
    let q_start = row_start(piece.q, group.z, group.y) + head_of(group.z) * head4;
{% if operand("k") %}
    let k_start = kv_start(piece.k, group);
    let v_start = kv_start(piece.v, group);
{% endif %}

    var total = vec3(0.0);
    if NORMED {
        var sums = vec3(0.0);
        for (var col4 = lane; col4 < head4; col4 += LANES) {
            sums.x += squares_of_q(q_start + col4);
{% if operand("k") %}
            sums += vec3(0.0, squares_of_k(k_start + col4), dot(load_v(v_start + col4), load_v(v_start + col4)));
{% endif %}
        }
        squares[lane] = sums;
        workgroupBarrier();
        for (var other = 0u; other < LANES; other++) {
            total += squares[other];
        }
    }

    let position = piece.options.first_position + group.y;
    for (var col4 = lane; col4 < head4; col4 += LANES) {
        let query = rotated_q(q_start, col4, position) * norm_factor(total.x);
{% if operand("k") %}
        let value = load_v(v_start + col4){{ " * norm_factor(total.z)" if NORMS_VALUES else "" }};
        cache_keys(group, col4, rotated_k(k_start, col4, position) * norm_factor(total.y));
        cache_values(group, col4, value);
{% endif %}
        store_queries(row_start(piece.queries, group.z, group.y) + col4, query);
    }
    finish_cache(group, lane);
}
