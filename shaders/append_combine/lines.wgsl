// The end of a new token's attention, for one query head in each workgroup: the token's key and value go into the
// cache, and are merged with the runs of earlier keys. The lanes form lines as long as the head, which share out the runs.

{% set HEADS = ["k"] %}
{% include "common/piece.wgsl" %}
{% include "common/cap.wgsl" %}
{% include "append/heads.wgsl" %}
{% include "append/cache.wgsl" %}
{% include "combine/merge.wgsl" %}
{% include "combine/runs.wgsl" %}

var<workgroup> of_lanes: array<Merged, LANES>;
// The parts of the key's dot product with the query, of its sum of squares, and of the value's if that is normed.
alias Products = vec{{ 3 if NORMS_VALUES else 2 }}<f32>;
var<workgroup> products: array<Products, LANES>;

fn run_at(starts: vec2<u32>, run: u32, col4: u32) -> Merged {
    let at = starts + run * piece.runs.row_stride;
    return merged_of(load_runs(at.x + col4), load_runs(at.y));
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let z = group.z;
    let head4 = max(piece.cols / 4u, 1u);
    let lines = LANES / head4;
    let col4 = lane % head4;
    let k_start = kv_start(piece.k, group);
    let key = rotated_k(k_start, col4, piece.options.first_position);
    let value = load_v(kv_start(piece.v, group) + col4);
    let product = Products(dot(key, load_queries(matrix_start(piece.queries, z) + col4)), squares_of_k(k_start + col4){{ ", dot(value, value)" if NORMS_VALUES else "" }});

    var merged = merge_runs(matrix_start(piece.runs, z) + vec2(0u, piece.cols / 4u), lane / head4, lines, piece.options.runs, col4);
    of_lanes[lane] = merged;
    products[lane] = product;
    workgroupBarrier();

    if lane < head4 {
        for (var line = 1u; line < min(lines, piece.options.runs); line++) {
            merged = merge(merged, of_lanes[line * head4 + lane]);
        }
        var sums = Products();
        for (var other = 0u; other < head4; other += 4u) {
{% for n in range(4) %}
            sums += select(Products(), products[other + {{ n }}u], other + {{ n }}u < head4);
{% endfor %}
        }
        let factor = norm_factor(sums.y);
        let score = capped(vec4(sums.x * factor * piece.options.scale * LOG2_E)).x;
        let normed_value = value{{ " * norm_factor(sums.z)" if NORMS_VALUES else "" }};
        store_merged(z, 0u, head_of(z), lane, merge(merged, Merged(normed_value, score, 1.0)));
        cache_keys(group, lane, key * factor);
        cache_values(group, lane, normed_value);
    }
    finish_cache(group, lane);
}
