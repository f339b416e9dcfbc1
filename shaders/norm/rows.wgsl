// out[row, col] = (x[row, col] - mean) / sqrt(variance + eps) * weight[col] + bias[col]
// RMSNorm has no mean and no bias.

{% include "common/reduce.wgsl" %}
{% include "norm/normalise.wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, lane: Lane{{ ", @builtin(subgroup_size) size: u32" if SUBGROUPS else "" }}) {
    let out_row = own_row(piece.out, group);
    let x_row = own_row(piece.x, group);
    let spread = spread_of(x_row, lane);
    for (var i = lane.index; i < vec4s(piece.cols); i += LANES) {
        var result = normalised(x_row, i, spread) * gain(i);
{% if CENTERED %}
        result += load_bias(piece.bias.start + i);
{% endif %}
        store_out(out_row + i, result);
    }
}
