// terms[query] = (row_max, 1 / sum, d_out[query] . out[query]): what attention's backward needs of each query

{% set REREAD = [] %}
{% include "common/reduce.wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, lane: Lane{{ ", @builtin(subgroup_size) size: u32" if SUBGROUPS else "" }}) {
    let d_out_row = own_row(piece.d_out, group);
    let out_row = own_row(piece.out, group);
    var sum = vec4(0.0);
    for (var i = lane.index; i < vec4s(piece.cols); i += LANES) {
        sum = fma(load_d_out(d_out_row + i), unpadded(load_out(out_row + i), i), sum);
    }
    let product = all_reduce(ADD, lane, vec2(sum_of(sum), 0.0)).x;
    if lane.index == 0u {
        // The sum of a query that sees any key is at least 1. A sampled step leaves noise here, which must not overflow.
        let forward = load_stats(own_row(piece.stats, group));
        store_terms(own_row(piece.terms, group), vec4(forward.x, 1.0 / max(forward.y, 1.0), product, 0.0));
    }
}
