// queries = rotate(norm(q)), keys = rotate(norm(k)), values = v
// A workgroup takes one query head of one token.

{% set HEADS = ["q", "k"] %}
{% include "common/piece.wgsl" %}
{% include "append/heads.wgsl" %}
{% include "append/cache.wgsl" %}

// Each lane's sums of squares, of the query and of the key.
var<workgroup> squares: array<vec2<f32>, LANES>;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let head4 = piece.cols / 4u;
    let q_start = row_start(piece.q, group.z, group.y) + head_of(group.z) * head4;
    let k_start = kv_start(piece.k, group);

    var total = vec2(0.0);
    if NORMED {
        var sums = vec2(0.0);
        for (var col4 = lane; col4 < head4; col4 += LANES) {
            sums += vec2(squares_of_q(q_start + col4), squares_of_k(k_start + col4));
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
        let key = rotated_k(k_start, col4, position) * norm_factor(total.y);
        store_in_cache(group, col4, key, load_v(kv_start(piece.v, group) + col4));
        store_queries(row_start(piece.queries, group.z, group.y) + col4, query);
    }
    finish_cache(group, lane);
}
