// With n the normalised row and g = d_out * weight:
//   d_x[row] = (g - mean(g) - n * mean(g * n)) / sqrt(variance + eps), without mean(g) for RMSNorm
//   weight_terms[row] = d_out * n, whose sum over the rows is the weight's gradient
// The mean and the variance are found again, so the forward pass saves nothing but its input.

{% include "common/reduce.wgsl" %}
{% include "norm/normalise.wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, lane: Lane{{ ", @builtin(subgroup_size) size: u32" if SUBGROUPS else "" }}) {
    let d_x_row = own_row(piece.d_x, group);
    let terms_row = own_row(piece.weight_terms, group);
    let d_out_row = own_row(piece.d_out, group);
    let x_row = own_row(piece.x, group);
    let spread = spread_of(x_row, lane);

    var sums = vec2(0.0);
    for (var i = lane.index; i < vec4s(piece.cols); i += LANES) {
        let g = unpadded(load_d_out(d_out_row + i) * gain(i), i);
        sums += vec2({{ "sum_of(g)" if CENTERED else "0.0" }}, dot(g, normalised(x_row, i, spread)));
    }
    let means = all_reduce(ADD, lane, sums) / f32(piece.cols);
    for (var i = lane.index; i < vec4s(piece.cols); i += LANES) {
        let n = normalised(x_row, i, spread);
        let d = load_d_out(d_out_row + i);
        store_d_x(d_x_row + i, unpadded((d * gain(i) - means.x - n * means.y) * spread.inverse_deviation, i));
        store_weight_terms(terms_row + i, d * n);
    }
}
