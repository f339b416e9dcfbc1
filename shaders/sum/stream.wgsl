// out[row, col] (+)= sum over k of x[k, row, col]
// A workgroup takes 8 vec4 columns of one row, and its lanes share out k.

{% include "common/piece.wgsl" %}

const SHARES = LANES / 8u;

var<workgroup> partial: array<vec4<f32>, LANES>;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let col4 = group.x * 8u + lane % 8u;
    let start = row_start(piece.x, group.z, group.y) + min(col4, vec4s(piece.cols) - 1u);
    let stride = piece.x.depth_stride;
    var sum = vec4(0.0);
    for (var k = lane / 8u; k < depth_at(group.z); k += SHARES) {
        sum += load_x(start + k * stride);
    }
    partial[lane] = sum;
    workgroupBarrier();

    if lane < 8u && col4 < vec4s(piece.cols) {
        for (var share = 1u; share < SHARES; share++) {
            sum += partial[8u * share + lane];
        }
        if piece.first == 0u {
            sum += load_sum_out(group.z, group.y, col4);
        }
        store_sum_out(group.z, group.y, col4, sum, piece.last != 0u);
    }
}
