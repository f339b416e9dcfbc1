// out[row, col] = softmax over the visible columns of scores[row, col], and 0 where hidden
// One pass finds the maximum and the sum together, and a second writes.

{% include "common/reduce.wgsl" %}
{% include "common/band.wgsl" %}

struct Options {
    band: vec2<i32>,
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, lane: Lane{{ ", @builtin(subgroup_size) size: u32" if SUBGROUPS else "" }}) {
    let out_row = own_row(piece.out, group);
    let in_row = own_row(piece.scores, group);
    let key_length = u32(load_key_lengths(matrix_start(piece.key_lengths, group.z)).x);
    let visible = band_of(group.y, group.y, min(piece.cols, key_length));

    var exps = vec2(FLOOR, 0.0);
    for (var i = visible.start / 4u + lane.index; i < vec4s(visible.end); i += LANES) {
        exps = extend_exps(exps, load_scores(in_row + i), in_span(visible, four_from(4u * i)));
    }
    exps = all_reduce(MERGE_EXPS, lane, exps);
    for (var i = lane.index; i < vec4s(piece.cols); i += LANES) {
        store_out(out_row + i, softmax(load_scores(in_row + i), exps, in_span(visible, four_from(4u * i))));
    }
}
