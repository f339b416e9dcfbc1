// out[row, col] = (x[row, col] - mean) / sqrt(variance + eps) * weight[col] + bias[col]
// RMSNorm has no mean, and the bias is optional. `Ending` in src/compute/ops/norm/ has what may follow.

{% set REREAD = ["x"] %}
{% include "common/reduce.wgsl" %}
{% include "norm/normalise.wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, lane: Lane{{ ", @builtin(subgroup_size) size: u32" if SUBGROUPS else "" }}) {
    let out_row = own_row(piece.out, group);
    let x_row = own_row(piece.x, group);
    keep_x(x_row, lane);
    let spread = spread_of(x_row, lane);
    for (var trip = 0u; has_trip(lane, trip, piece.cols); trip++) {
        let i = index_of(lane, trip);
        var result = normalised(x_row, lane, trip, spread) * gain(i);
{% if BIAS %}
        result += load_bias(piece.bias.start + within_row(i));
{% endif %}
{% if operand("gate") %}
        let gates = load_gate(own_row(piece.gate, group) + within_row(i));
        result *= gates * sigmoid(gates);
{% endif %}
{% if operand("residual") %}
        result += load_residual(own_row(piece.residual, group) + within_row(i));
{% endif %}
{% if operand("scalar") %}
        result *= load_scalar(piece.scalar.start).x;
{% endif %}
        if is_in_row(i) {
            store_out(out_row + i, result);
        }
    }
}
