// terms[query] = (top, 1 / sum, d_out[query] . out[query]): what attention's backward needs of each query

{% include "rows/reduce.wgsl" %}

@group(0) @binding(1) var<storage, read_write> terms: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read> d_out: array<Stored>;
@group(0) @binding(3) var<storage, read> out: array<Stored>;
@group(0) @binding(4) var<storage, read> stats: array<vec4<f32>>;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, lane: Lane{{ ", @builtin(subgroup_size) size: u32" if SUBGROUPS else "" }}) {
    let d_out_row = own_row(1u, group);
    let out_row = own_row(2u, group);
    var sum = vec4(0.0);
    for (var i = lane.index; i < vec4s(piece.cols); i += LANES) {
        sum = fma(widen(d_out[d_out_row + i]), unpadded(widen(out[out_row + i]), i), sum);
    }
    let product = all_add(lane, vec2(sum_of(sum), 0.0)).x;
    if lane.index == 0u {
        // A true sum is at least 1. A sampled step leaves noise here, which must not overflow.
        let forward = stats[own_row(3u, group)];
        terms[own_row(0u, group)] = vec4(forward.x, 1.0 / max(forward.y, 1.0), product, 0.0);
    }
}
