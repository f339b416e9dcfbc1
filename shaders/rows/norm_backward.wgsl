// With n the normalised row and g = d_out * weight:
//   d_x[row] = (g - mean(g) - n * mean(g * n)) / sqrt(variance + eps), without mean(g) for RMSNorm
//   weight_terms[row] = d_out * n, whose sum over the rows is the weight's gradient
// The mean and the variance are found again, so the forward pass saves nothing but its input.

{% include "rows/reduce.wgsl" %}

@group(0) @binding(1) var<storage, read_write> d_x: array<Stored>;
@group(0) @binding(2) var<storage, read_write> weight_terms: array<Stored>;
@group(0) @binding(3) var<storage, read> d_out: array<Stored>;
@group(0) @binding(4) var<storage, read> x: array<Stored>;
@group(0) @binding(5) var<storage, read> weight: array<Stored>;

{% include "rows/normalise.wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, lane: Lane{{ ", @builtin(subgroup_size) size: u32" if SUBGROUPS else "" }}) {
    let d_x_row = own_row(0u, group);
    let terms_row = own_row(1u, group);
    let d_out_row = own_row(2u, group);
    let x_row = own_row(3u, group);
    let spread = spread_of(x_row, lane);

    var sums = vec2(0.0);
    for (var i = lane.index; i < vec4s(piece.cols); i += LANES) {
        let g = unpadded(widen(d_out[d_out_row + i]) * gain(4u, i), i);
        sums += vec2({{ "sum_of(g)" if CENTERED else "0.0" }}, dot(g, normalised(x_row, i, spread)));
    }
    let means = all_add(lane, sums) / f32(piece.cols);
    for (var i = lane.index; i < vec4s(piece.cols); i += LANES) {
        let n = normalised(x_row, i, spread);
        let d = widen(d_out[d_out_row + i]);
        d_x[d_x_row + i] = narrow(unpadded((d * gain(4u, i) - means.x - n * means.y) * spread.inverse_deviation, i));
        weight_terms[terms_row + i] = narrow(d * n);
    }
}
