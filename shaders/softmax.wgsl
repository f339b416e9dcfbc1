// out[row, col] = softmax over the visible columns of scores[row, col], and 0 where hidden
// A workgroup takes one row. One pass finds the maximum and the sum together, and a second writes.

{% include "common/piece.wgsl" %}

@group(0) @binding(1) var<storage, read_write> out: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read> scores: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read> key_lengths: array<vec4<f32>>;

const LANES = {{ LANES }}u;

// A maximum, and the sum of exp(score - maximum).
var<workgroup> partial: array<vec2<f32>, LANES>;

fn merge(a: vec2<f32>, b: vec2<f32>) -> vec2<f32> {
    let top = max(a.x, b.x);
    return vec2(top, a.y * exp(a.x - top) + b.y * exp(b.x - top));
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let out_row = matrix_start(piece.views[0], group.z) + group.y * piece.views[0].row_stride;
    let in_row = matrix_start(piece.views[1], group.z) + group.y * piece.views[1].row_stride;
    var visible = min(piece.cols, u32(key_lengths[matrix_start(piece.views[2], group.z)].x));
    if piece.causal != 0u {
        visible = min(visible, piece.row_origin + group.y + 1u);
    }

    var top = FLOOR;
    var sum = 0.0;
    for (var i = lane; i < vec4s(visible); i += LANES) {
        let score = select(vec4(FLOOR), scores[in_row + i], before(4u * i, visible));
        let new_top = max(top, max_of(score));
        sum = fma(sum, exp(top - new_top), sum_of(exp(score - new_top)));
        top = new_top;
    }
    partial[lane] = vec2(top, sum);
    workgroupBarrier();
    for (var half = LANES / 2u; half > 0u; half /= 2u) {
        if lane < half {
            partial[lane] = merge(partial[lane], partial[lane + half]);
        }
        workgroupBarrier();
    }

    let row_top = partial[0].x;
    let normaliser = 1.0 / partial[0].y;
    for (var i = lane; i < vec4s(piece.cols); i += LANES) {
        let shown = before(4u * i, visible);
        let shifted = select(vec4(FLOOR), scores[in_row + i] - row_top, shown);
        out[out_row + i] = select(vec4(0.0), exp(shifted) * normaliser, shown);
    }
}
