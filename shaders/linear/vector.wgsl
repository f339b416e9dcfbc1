// Matrix times vector, for decoding: every weight is read once, in wide loads, and used for only ROWS tokens.
//
// SHARES neighbouring lanes read neighbouring parts of the same OWN rows of the weights, so their loads coalesce.
// Each lane issues all of its loads of weights before it dequantises any, and uses each input for OWN outputs.
//
// PREFETCH is for CPUs, whose own prefetcher cannot follow so many short rows at once. While a lane works, it also
// walks through the rows that it will have in the next workgroup, in the order in which they lie in memory.

{% set WIDE = ["b"] %}
{% set B, COL4S = OPERANDS[2], range(OWN // 4) %}
{% include "matmul/common.wgsl" %}

const SHARES = {{ SHARES }}u;
const LOAD4S = {{ B.load_len // 4 }}u;
// A lane's sums, as [row, col4].
const SUMS = {{ ROWS * OWN // 4 }}u;

{% if SHARES > 1 %}
var<workgroup> partial: array<vec4<f32>, SUMS * LANES>;

{% endif %}
// With RAGGED the depth ends within a load. The input is zero past it, which cancels the padding of the weights.
fn input_at(start: u32, k4: u32) -> vec4<f32> {
{% if RAGGED %}
    return select(vec4(0.0), load_a(start + min(k4, vec4s(piece.depth) - 1u)), before(4u * k4, piece.depth));
{% else %}
    return load_a(start + k4);
{% endif %}
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
{% if ROUTED %}
    if layer_of_b(group) >= piece.outer.y {
        return;
    }
{% endif %}
    let first_row = group.y * {{ ROWS }}u;
    let first_col = group.x * {{ COLS }}u + lane / SHARES * {{ OWN }}u;
    let weights = matrix_start(piece.b, layer_of_b(group));
{% for col in range(OWN) %}
    let b_{{ col }} = (weights + min(first_col + {{ col }}u, piece.cols - 1u) * piece.b.row_stride) / LOAD4S;
{% endfor %}
{% for row in range(ROWS) %}
    let a_{{ row }} = row_start(piece.a, 0u, min(first_row + {{ row }}u, piece.rows - 1u));
{% for j in COL4S %}
    var sum_{{ row }}_{{ j }} = vec4(0.0);
{% endfor %}
{% endfor %}
{% if PREFETCH %}
    let next_rows = (weights + min(first_col + {{ COLS }}u, piece.cols - 1u) * piece.b.row_stride) / LOAD4S;
    let last_row = (weights + (piece.cols - 1u) * piece.b.row_stride) / LOAD4S;
    var prefetched = 0.0;
{% endif %}

    for (var load = lane % SHARES; load * LOAD4S < vec4s(piece.depth); load += SHARES) {
{% if PREFETCH %}
        prefetched += decode_wide_{{ B.dtype }}(load_wide_b(min(next_rows + {{ OWN }}u * load, last_row)), 0u).x;
{% endif %}
{% for col in range(OWN) %}
        let wide_{{ col }} = load_wide_b(b_{{ col }} + load);
{% endfor %}
{% for which in range(B.load_len // 4) %}
{% for row in range(ROWS) %}
        let x_{{ which }}_{{ row }} = input_at(a_{{ row }}, load * LOAD4S + {{ which }}u);
{% endfor %}
{% for j in COL4S %}
        let block_{{ which }}_{{ j }} = transpose(mat4x4({% for i in range(4) %}decode_wide_{{ B.dtype }}(wide_{{ 4 * j + i }}, {{ which }}u), {% endfor %}));
{% for row in range(ROWS) %}
        sum_{{ row }}_{{ j }} = accumulate(sum_{{ row }}_{{ j }}, x_{{ which }}_{{ row }}, block_{{ which }}_{{ j }});
{% endfor %}
{% endfor %}
{% endfor %}
    }
{% if PREFETCH %}
    // WGSL has no prefetch, and a compiler drops a load that nothing uses. `first` is never more than 1.
    if piece.first > 1u {
        sum_0_0.x = prefetched;
    }
{% endif %}

{% if SHARES > 1 %}
{% for row in range(ROWS) %}{% for j in COL4S %}
    partial[{{ row * OWN // 4 + j }}u * LANES + lane] = sum_{{ row }}_{{ j }};
{% endfor %}{% endfor %}
    workgroupBarrier();
    // The first lanes of each team add up one of its sums each.
    let number = lane % SHARES;
    if number < SUMS {
        var total = vec4(0.0);
        for (var share = 0u; share < SHARES; share++) {
            total += partial[number * LANES + lane - number + share];
        }
        let col4 = first_col / 4u + number % {{ OWN // 4 }}u;
        store_result(0u, first_row + number / {{ OWN // 4 }}u, col4, total, bias_of(group, col4));
    }
{% else %}
{% for j in COL4S %}
    let bias_{{ j }} = bias_of(group, first_col / 4u + {{ j }}u);
{% for row in range(ROWS) %}
    store_result(0u, first_row + {{ row }}u, first_col / 4u + {{ j }}u, sum_{{ row }}_{{ j }}, bias_{{ j }});
{% endfor %}
{% endfor %}
{% endif %}
}
