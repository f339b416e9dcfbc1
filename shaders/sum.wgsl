// out[row, col] (+)= sum over k of x[k, row, col]
// A workgroup takes 8 vec4 columns of one row, and its lanes share out k.

{% include "common/piece.wgsl" %}

@group(0) @binding(1) var<storage, read_write> out: array<Stored>;
@group(0) @binding(2) var<storage, read> x: array<Stored>;

{% set SUMMED = ["out"] %}
{% include "common/partial.wgsl" %}

const LANES = {{ LANES }}u;
const SHARES = LANES / 8u;

var<workgroup> partial: array<vec4<f32>, LANES>;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let col4 = group.x * 8u + lane % 8u;
    let start = row_start(piece.views[1], group.z, group.y) + min(col4, vec4s(piece.cols) - 1u);
    let stride = piece.views[1].depth_stride;
    var sum = vec4(0.0);
    for (var k = lane / 8u; k < piece.depth; k += SHARES) {
        sum += widen(x[start + k * stride]);
    }
    partial[lane] = sum;
    workgroupBarrier();

    if lane < 8u && col4 < vec4s(piece.cols) {
        for (var share = 1u; share < SHARES; share++) {
            sum += partial[8u * share + lane];
        }
        if piece.first == 0u {
            sum += earlier_out(group.z, group.y, col4);
        }
        write_out(group.z, group.y, col4, sum, piece.last != 0u);
    }
}
