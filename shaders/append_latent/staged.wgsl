// queries = [absorbed, rotate(q)], keys = [norm(the start of k), rotate(the end of k)]
// A workgroup takes one head of one token, and that of the first head also stores the key.

{% set HEADS = ["q", "k"] %}
{% include "common/piece.wgsl" %}
{% include "append/heads.wgsl" %}
{% include "append/cache.wgsl" %}

var<workgroup> squares: array<f32, LANES>;

fn store_key(group: vec3<u32>, lane: u32, rank4: u32, position: u32) {
    let start = row_start(piece.k, group.z, group.y);
    var sum = 0.0;
    for (var col4 = lane; col4 < rank4; col4 += LANES) {
        sum += dot(load_k(start + col4), load_k(start + col4));
    }
    squares[lane] = sum;
    workgroupBarrier();
    var total = 0.0;
    for (var other = 0u; other < LANES; other++) {
        total += squares[other];
    }
    let factor = inverseSqrt(total / f32(4u * rank4) + piece.options.eps);
    for (var col4 = lane; col4 < rank4; col4 += LANES) {
        cache_keys(group, col4, load_k(start + col4) * factor * (load_gain(piece.gain.start + col4) + piece.options.weight_offset));
    }
    for (var col4 = lane; col4 < piece.options.rotated / 4u; col4 += LANES) {
        cache_keys(group, rank4 + col4, rotated_k(start + rank4, col4, position));
    }
    finish_cache(group, lane);
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let rank4 = (piece.cols - piece.options.rotated) / 4u;
    let position = piece.options.first_position + group.y;
    let query = row_start(piece.queries, group.z, group.y);
    for (var col4 = lane; col4 < rank4; col4 += LANES) {
        store_queries(query + col4, load_absorbed(row_start(piece.absorbed, group.z, group.y) + col4));
    }
    for (var col4 = lane; col4 < piece.options.rotated / 4u; col4 += LANES) {
        store_queries(query + rank4 + col4, rotated_q(row_start(piece.q, group.z, group.y), col4, position));
    }
    if stores(group) {
        store_key(group, lane, rank4, position);
    }
}
