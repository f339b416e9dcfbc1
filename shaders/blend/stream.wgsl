// out[token, col] = residual[token, col] + sum over k of shares[token, k] * x[token, k, col]
// Each layer of the grid is a token.

{% include "common/piece.wgsl" %}

@compute @workgroup_size(LANES)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= vec4s(piece.cols) {
        return;
    }
    var total = vec4(0.0);
    if piece.first == 0u {
        total = load_sum_out(id.z, 0u, id.x);
    } else {
{% if RESIDUAL %}
        total = load_residual(matrix_start(piece.residual, id.z) + id.x);
{% endif %}
{% if operand("of_shared") %}
        total += load_of_shared(matrix_start(piece.of_shared, id.z) + id.x) * load_shared_share(matrix_start(piece.shared_share, id.z)).x;
{% endif %}
    }
    let x_start = matrix_start(piece.x, id.z) + id.x;
    let shares_start = matrix_start(piece.shares, id.z);
    for (var k = 0u; k < piece.depth; k++) {
        let share = load_shares(shares_start + k * piece.shares.depth_stride).x;
        total = fma(load_x(x_start + k * piece.x.depth_stride), vec4(share), total);
    }
    store_sum_out(id.z, 0u, id.x, total, piece.last != 0u);
}
