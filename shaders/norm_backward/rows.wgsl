// With n the normalised row and g = d_out * weight:
//   d_x[row] = (g - mean(g) - n * mean(g * n)) / sqrt(variance + eps), without mean(g) for RMSNorm
//   weight_terms[row] = d_out * n, whose sum over the rows is the weight's gradient
// The mean and the variance are found again, so the forward pass saves nothing but its input.

{% set REREAD = ["d_out", "x"] %}
{% include "common/reduce.wgsl" %}
{% include "norm/normalise.wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, lane: Lane{{ ", @builtin(subgroup_size) size: u32" if SUBGROUPS else "" }}) {
    let d_x_row = own_row(piece.d_x, group);
    let terms_row = own_row(piece.weight_terms, group);
    let d_out_row = own_row(piece.d_out, group);
    let x_row = own_row(piece.x, group);
    keep_d_out(d_out_row, lane);
    keep_x(x_row, lane);
    let spread = spread_of(x_row, lane);

    var sums = vec2(0.0);
    for (var trip = 0u; has_trip(lane, trip, piece.cols); trip++) {
        let i = index_of(lane, trip);
        let g = unpadded(read_d_out(d_out_row, lane, trip) * gain(i), i);
        sums += vec2({{ "sum_of(g)" if CENTERED else "0.0" }}, dot(g, normalised(x_row, lane, trip, spread)));
    }
    let means = all_reduce(ADD, lane, sums) / f32(piece.cols);
    for (var trip = 0u; has_trip(lane, trip, piece.cols); trip++) {
        let i = index_of(lane, trip);
        let n = normalised(x_row, lane, trip, spread);
        let d = read_d_out(d_out_row, lane, trip);
        if is_in_row(i) {
            store_d_x(d_x_row + i, unpadded((d * gain(i) - means.x - n * means.y) * spread.inverse_deviation, i));
            store_weight_terms(terms_row + i, d * n);
        }
    }
}
