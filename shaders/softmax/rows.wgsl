// out[row, col] = softmax over the visible columns of scores[row, col], and 0 where hidden
// One pass finds the maximum and the sum together, and a second writes.

{% set REREAD = ["scores"] %}
{% include "common/reduce.wgsl" %}
{% include "common/band.wgsl" %}

struct Options {
    band: vec2<i32>,
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, lane: Lane{{ ", @builtin(subgroup_size) size: u32" if SUBGROUPS else "" }}) {
    let out_row = own_row(piece.out, group);
    let in_row = own_row(piece.scores, group);
    keep_scores(in_row, lane);
    let key_length = u32(load_key_lengths(matrix_start(piece.key_lengths, group.z)).x);
    let visible = band_of(group.y, group.y, min(piece.cols, key_length));

    var exps = vec2(FLOOR, 0.0);
    for (var trip = 0u; has_trip(lane, trip, visible.end); trip++) {
        let i = index_of(lane, trip);
        exps = extend_exps(exps, read_scores(in_row, lane, trip), in_span(visible, four_from(4u * i)));
    }
    exps = all_reduce(MERGE_EXPS, lane, exps);
    for (var trip = 0u; has_trip(lane, trip, piece.cols); trip++) {
        let i = index_of(lane, trip);
        if is_in_row(i) {
            store_out(out_row + i, softmax(read_scores(in_row, lane, trip), exps, in_span(visible, four_from(4u * i))));
        }
    }
}
