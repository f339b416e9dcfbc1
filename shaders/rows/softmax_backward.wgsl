// d_scores[row, col] = p[row, col] * (d_p[row, col] - d_p[row] . p[row])

{% include "rows/reduce.wgsl" %}

@group(0) @binding(1) var<storage, read_write> d_scores: array<Stored>;
@group(0) @binding(2) var<storage, read> d_p: array<Stored>;
@group(0) @binding(3) var<storage, read> p: array<Stored>;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, lane: Lane{{ ", @builtin(subgroup_size) size: u32" if SUBGROUPS else "" }}) {
    let out_row = own_row(0u, group);
    let d_p_row = own_row(1u, group);
    let p_row = own_row(2u, group);
    var sum = vec4(0.0);
    for (var i = lane.index; i < vec4s(piece.cols); i += LANES) {
        sum = fma(widen(d_p[d_p_row + i]), unpadded(widen(p[p_row + i]), i), sum);
    }
    let mean = all_add(lane, vec2(sum_of(sum), 0.0)).x;
    for (var i = lane.index; i < vec4s(piece.cols); i += LANES) {
        d_scores[out_row + i] = narrow(widen(p[p_row + i]) * (widen(d_p[d_p_row + i]) - mean));
    }
}
