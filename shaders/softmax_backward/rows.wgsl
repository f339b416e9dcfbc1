// d_scores[row, col] = p[row, col] * (d_p[row, col] - d_p[row] . p[row])

{% include "common/reduce.wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, lane: Lane{{ ", @builtin(subgroup_size) size: u32" if SUBGROUPS else "" }}) {
    let out_row = own_row(piece.d_scores, group);
    let d_p_row = own_row(piece.d_p, group);
    let p_row = own_row(piece.p, group);
    var sum = vec4(0.0);
    for (var i = lane.index; i < vec4s(piece.cols); i += LANES) {
        sum = fma(load_d_p(d_p_row + i), unpadded(load_p(p_row + i), i), sum);
    }
    let mean = all_reduce(ADD, lane, vec2(sum_of(sum), 0.0)).x;
    for (var i = lane.index; i < vec4s(piece.cols); i += LANES) {
        store_d_scores(out_row + i, load_p(p_row + i) * (load_d_p(d_p_row + i) - mean));
    }
}
