// out[row, col] = softmax over the visible columns of scores[row, col], and 0 where hidden
// One pass finds the maximum and the sum together, and a second writes.

{% include "rows/reduce.wgsl" %}

@group(0) @binding(1) var<storage, read_write> out: array<Stored>;
@group(0) @binding(2) var<storage, read> scores: array<Stored>;
@group(0) @binding(3) var<storage, read> key_lengths: array<vec4<f32>>;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, lane: Lane{{ ", @builtin(subgroup_size) size: u32" if SUBGROUPS else "" }}) {
    let out_row = own_row(0u, group);
    let in_row = own_row(1u, group);
    var visible = min(piece.cols, u32(key_lengths[matrix_start(piece.views[2], group.z)].x));
    if piece.causal != 0u {
        visible = min(visible, piece.row_origin + group.y + 1u);
    }

    var exps = vec2(FLOOR, 0.0);
    for (var i = lane.index; i < vec4s(visible); i += LANES) {
        exps = extend_exps(exps, widen(scores[in_row + i]), i, visible);
    }
    exps = all_merge_exps(lane, exps);
    for (var i = lane.index; i < vec4s(piece.cols); i += LANES) {
        out[out_row + i] = narrow(softmax(widen(scores[in_row + i]), exps, i, visible));
    }
}
