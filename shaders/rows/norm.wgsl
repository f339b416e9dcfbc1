// out[row, col] = (x[row, col] - mean) / sqrt(variance + eps) * weight[col] + bias[col]
// RMSNorm has no mean and no bias.

{% include "rows/reduce.wgsl" %}

@group(0) @binding(1) var<storage, read_write> out: array<Stored>;
@group(0) @binding(2) var<storage, read> x: array<Stored>;
@group(0) @binding(3) var<storage, read> weight: array<Stored>;
{% if CENTERED %}
@group(0) @binding(4) var<storage, read> bias: array<Stored>;
{% endif %}

{% include "rows/normalise.wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, lane: Lane{{ ", @builtin(subgroup_size) size: u32" if SUBGROUPS else "" }}) {
    let out_row = own_row(0u, group);
    let x_row = own_row(1u, group);
    let spread = spread_of(x_row, lane);
    for (var i = lane.index; i < vec4s(piece.cols); i += LANES) {
        var result = normalised(x_row, i, spread) * gain(2u, i);
{% if CENTERED %}
        result += widen(bias[piece.views[3].start + i]);
{% endif %}
        out[out_row + i] = narrow(result);
    }
}
