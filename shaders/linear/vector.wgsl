// Matrix times vector, for decoding: every weight is read once, in wide loads, and used for only ROWS tokens.
//
// SHARES neighbouring lanes read neighbouring parts of the same OWN rows of the weights, so their loads coalesce.
// Each lane issues all of its loads of weights before it dequantises any, and uses each input for OWN outputs.
//
// PREFETCH is for CPUs, whose own prefetcher cannot follow so many short rows at once. While a lane works, it also
// walks through the rows that it will have in the next workgroup, in the order in which they lie in memory.

{% set WIDE = ["b"] %}
{% set B, COL4S = operand("b"), range(OWN // 4) %}
{% include "matmul/common.wgsl" %}

const SHARES = {{ SHARES }}u;
const OWN = {{ OWN }}u;
const TOKENS = {{ ROWS }}u;
const GROUP_COLS = {{ COLS }}u;
const LOAD4S = {{ B.load_len // 4 }}u;
// A lane's sums, as [row, col4].
const SUMS = TOKENS * OWN / 4u;

// One wide load from each of four rows of the weights.
alias FourLoads = array<Wide_{{ B.dtype }}, 4>;

// Where the weights of four outputs start, counted in wide loads.
fn weights_of(group: vec3<u32>, first_col: u32) -> vec4<u32> {
    let cols = min(four_from(first_col), vec4(piece.cols - 1u));
    return (matrix_start(piece.b, layer_of_b(group)) + cols * piece.b.row_stride) / LOAD4S;
}

fn load_four(at: vec4<u32>) -> FourLoads {
    return array(load_wide_b(at.x), load_wide_b(at.y), load_wide_b(at.z), load_wide_b(at.w));
}

fn decode(load: Wide_{{ B.dtype }}, which: u32) -> vec4<f32> {
    return decode_wide_{{ B.dtype }}(load, which);
}

// The weights that take vec4 `which` of a load's inputs to four outputs.
fn block_of(loads: FourLoads, which: u32) -> mat4x4<f32> {
    return transpose(mat4x4(decode(loads[0], which), decode(loads[1], which), decode(loads[2], which), decode(loads[3], which)));
}

// With RAGGED the depth ends within a load. The input is zero past it, which cancels the padding of the weights.
fn input_at(start: u32, k4: u32) -> vec4<f32> {
{% if RAGGED %}
    return select(vec4(0.0), load_a(start + min(k4, vec4s(piece.depth) - 1u)), before(4u * k4, piece.depth));
{% else %}
    return load_a(start + k4);
{% endif %}
}

{% if SHARES > 1 %}
var<workgroup> partial: array<vec4<f32>, SUMS * LANES>;

// The first lanes of each team add up one of its sums each, and store it.
fn store_totals(group: vec3<u32>, lane: u32, first_row: u32, first_col: u32) {
    workgroupBarrier();
    let number = lane % SHARES;
    if number < SUMS {
        var total = vec4(0.0);
        for (var share = 0u; share < SHARES; share++) {
            total += partial[number * LANES + lane - number + share];
        }
        let col4 = first_col / 4u + number % (OWN / 4u);
        store_result(0u, first_row + number / (OWN / 4u), col4, total, bias_of(group, col4));
    }
}

{% endif %}
@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
{% if ROUTED %}
    if layer_of_b(group) >= piece.outer.y {
        return;
    }
{% endif %}
    let first_row = group.y * TOKENS;
    let first_col = group.x * GROUP_COLS + lane / SHARES * OWN;
{% for j in COL4S %}
    let weights_{{ j }} = weights_of(group, first_col + {{ 4 * j }}u);
{% endfor %}
{% for row in range(ROWS) %}
    let input_{{ row }} = row_start(piece.a, 0u, min(first_row + {{ row }}u, piece.rows - 1u));
{% endfor %}
    var sums = array<vec4<f32>, SUMS>();
{% if PREFETCH %}
    let next_rows = weights_of(group, first_col + GROUP_COLS).x;
    let last_row = weights_of(group, piece.cols).x;
    var prefetched = 0.0;
{% endif %}

    for (var load = lane % SHARES; load * LOAD4S < vec4s(piece.depth); load += SHARES) {
{% if PREFETCH %}
        prefetched += decode(load_wide_b(min(next_rows + OWN * load, last_row)), 0u).x;
{% endif %}
{% for j in COL4S %}
        let loads_{{ j }} = load_four(weights_{{ j }} + load);
{% endfor %}
{% for which in range(B.load_len // 4) %}
        {
{% for row in range(ROWS) %}
            let x_{{ row }} = input_at(input_{{ row }}, load * LOAD4S + {{ which }}u);
{% endfor %}
{% for j in COL4S %}
            let block_{{ j }} = block_of(loads_{{ j }}, {{ which }}u);
{% for row in range(ROWS) %}{% set sum = "sums[" ~ (row * OWN // 4 + j) ~ "]" %}
            {{ sum }} = accumulate({{ sum }}, x_{{ row }}, block_{{ j }});
{% endfor %}
{% endfor %}
        }
{% endfor %}
    }
{% if PREFETCH %}
    // WGSL has no prefetch, and a compiler drops a load that nothing uses. `first` is never more than 1.
    if piece.first > 1u {
        sums[0].x = prefetched;
    }
{% endif %}

{% if SHARES > 1 %}
{% for number in range(ROWS * OWN // 4) %}
    partial[{{ number }}u * LANES + lane] = sums[{{ number }}];
{% endfor %}
    store_totals(group, lane, first_row, first_col);
{% else %}
{% for j in COL4S %}
    let bias_{{ j }} = bias_of(group, first_col / 4u + {{ j }}u);
{% for row in range(ROWS) %}
    store_result(0u, first_row + {{ row }}u, first_col / 4u + {{ j }}u, sums[{{ row * OWN // 4 + j }}], bias_{{ j }});
{% endfor %}
{% endfor %}
{% endif %}
}
