// d_scores[row, col] = p[row, col] * (d_p[row, col] - d_p[row] . p[row])

{% set REREAD = ["d_p", "p"] %}
{% include "common/reduce.wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, lane: Lane{{ ", @builtin(subgroup_size) size: u32" if SUBGROUPS else "" }}) {
    let out_row = own_row(piece.d_scores, group);
    let d_p_row = own_row(piece.d_p, group);
    let p_row = own_row(piece.p, group);
    keep_d_p(d_p_row, lane);
    keep_p(p_row, lane);
    var sum = vec4(0.0);
    for (var trip = 0u; has_trip(lane, trip, piece.cols); trip++) {
        let i = index_of(lane, trip);
        sum = fma(read_d_p(d_p_row, lane, trip), unpadded(read_p(p_row, lane, trip), i), sum);
    }
    let mean = all_reduce(ADD, lane, vec2(sum_of(sum), 0.0)).x;
    for (var trip = 0u; has_trip(lane, trip, piece.cols); trip++) {
        let i = index_of(lane, trip);
        if is_in_row(i) {
            store_d_scores(out_row + i, read_p(p_row, lane, trip) * (read_d_p(d_p_row, lane, trip) - mean));
        }
    }
}
