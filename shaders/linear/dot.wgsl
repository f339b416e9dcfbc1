// Matrix times vector for weights in a block format, by integer dot products of four bytes at a time.
//
// The workgroup takes SPAN chunks of the depth at once. It first issues all its loads of weights, and while those are in
// flight it rounds the inputs, with a scale for each 16 of them. SHARES neighbouring lanes read neighbouring chunks of
// the same OWN rows.
// A wide tile takes several rounds of such rows, which all use the same inputs.

{% set B, SIDES = operand("b"), ["b", "up"] if operand("up") else ["b"] %}
{% set TURNS = range((2 * SHARES * STEPS + LANES - 1) // LANES) %}
{% include "linear/few.wgsl" %}
{% include "linear/rounded.wgsl" %}

const ROUND_COLS = LANES / SHARES * OWN;
const SPAN = SHARES * {{ STEPS }}u;
// The halves of chunks that the inputs of a span have.
const HALVES = 2u * SPAN;

// Each is [half, chunk]. A scale comes with the sum of its rounded inputs.
var<workgroup> high_bytes: array<vec4<u32>, HALVES>;
var<workgroup> low_bytes: array<vec4<u32>, HALVES>;
var<workgroup> scales: array<vec2<f32>, HALVES>;

// Each lane's sums, as a line of SHARES for each [side, col], and then each lane's squares in lines of that length.
const OUTPUTS = SIDES * COLS;
const LINES = OUTPUTS + select(0u, LANES / SHARES, NORMED);
var<workgroup> partial: array<f32, LINES * (SHARES + 1u)>;
// The sum of each quarter of a line.
var<workgroup> quarters: array<f32, 4u * LINES>;

// As [side, row, step].
alias Weights = array<Chunk, SIDES * OWN * {{ STEPS }}u>;

// The 16 inputs that have this number in the span from chunk `first` on. Past the depth they repeat the last ones.
fn fetch_inputs(group: vec3<u32>, first: u32, number: u32, squares: ptr<function, f32>) -> mat4x4<f32> {
    let half = 2u * first + number % HALVES;
    let k4 = 4u * min(half, piece.depth / 16u - 1u);
    let start = row_start(piece.a, layer_of(group), group.y) + k4;
{% for i in range(4) %}
    let x_{{ i }} = load_a(start + {{ i }}u);
{% endfor %}
    *squares += select(0.0, sum_of(x_0 * x_0 + x_1 * x_1 + x_2 * x_2 + x_3 * x_3), number < HALVES && half < piece.depth / 16u);
    return mat4x4({% for i in range(4) %}gained(x_{{ i }}, k4 + {{ i }}u), {% endfor %});
}

// Past the depth the scale is zero.
fn stage_inputs(x: mat4x4<f32>, first: u32, number: u32) {
    let chunk = number / 2u % SPAN;
    let scale = scale_for(largest_of(x));
    let bytes = rounded(x, scale);
    let slot = number % 2u * SPAN + chunk;
    high_bytes[slot] = bytes.high;
    low_bytes[slot] = bytes.low;
    scales[slot] = select(0.0, scale, first + chunk < piece.depth / 32u) * vec2(1.0, sum_of_rounded(bytes));
}

// Loads the lane's chunks of the span from `first` on, for the OWN outputs from `col` on.
fn fetch_weights(starts: array<u32, SIDES>, col: u32, first: u32, share: u32) -> Weights {
    var weights: Weights;
{% for side in SIDES %}{% set number = loop.index0 %}{% for j in range(OWN) %}
    let {{ side }}_{{ j }} = (starts[{{ number }}] + min(col + {{ j }}u, piece.cols - 1u) * piece.{{ side }}.row_stride) / 8u;
{% for step in range(STEPS) %}
    weights[{{ (number * OWN + j) * STEPS + step }}] = load_wide_{{ side }}({{ side }}_{{ j }} + min(first + {{ step }}u * SHARES + share, piece.depth / 32u - 1u));
{% endfor %}{% endfor %}{% endfor %}
    return weights;
}

// Adds the products of those chunks to the lane's places in `partial`.
fn add_products(weights: Weights, col: u32, first: u32, share: u32) {
    var sums = array<f32, SIDES * OWN>();
{% for step in range(STEPS) %}{% for half in range(2) %}{% for own in range(SIDES | length * OWN) %}
    {
        let chunk = weights[{{ own * STEPS + step }}];
        let slot = {{ half }}u * SPAN + {{ step }}u * SHARES + share;
        let whole = wide_dot(levels_of(chunk, {{ half }}u), high_bytes[slot], low_bytes[slot]);
        sums[{{ own }}] = add_product(sums[{{ own }}], whole, factors_{{ B.dtype }}(chunk, {{ half }}u), scales[slot]);
    }
{% endfor %}{% endfor %}{% endfor %}
{% for number in range(SIDES | length * OWN) %}
    add_partial({{ number // OWN }}u * COLS + col + {{ number % OWN }}u, share, first, sums[{{ number }}]);
{% endfor %}
}

fn add_partial(line: u32, share: u32, first: u32, sum: f32) {
    let at = line * (SHARES + 1u) + share;
    partial[at] = sum + select(partial[at], 0.0, first == 0u);
}

fn line_total(line: u32) -> f32 {
    return (quarters[4u * line] + quarters[4u * line + 1u]) + (quarters[4u * line + 2u] + quarters[4u * line + 3u]);
}

fn four_totals(line: u32) -> vec4<f32> {
    return vec4(line_total(line), line_total(line + 1u), line_total(line + 2u), line_total(line + 3u));
}

// Adds up the lanes' sums, and stores them.
fn store_lines(group: vec3<u32>, lane: u32) {
    workgroupBarrier();
    for (var at = lane; at < 4u * LINES; at += LANES) {
        let start = at / 4u * (SHARES + 1u) + at % 4u * (SHARES / 4u);
        quarters[at] = partial[start]{% for i in range(1, SHARES // 4) %} + partial[start + {{ i }}u]{% endfor %};
    }
    workgroupBarrier();
    if lane < COLS / 4u {
        var squares = 0.0;
        for (var more = OUTPUTS; more < LINES; more++) {
            squares += line_total(more);
        }
        let totals = Totals({% for side in SIDES %}four_totals(4u * lane + {{ loop.index0 }}u * COLS), {% endfor %});
        store_totals(group, group.y, group.x * COLS / 4u + lane, totals, squares);
    }
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    if is_idle(group) {
        return;
    }
    let share = lane % SHARES;
    let first_col = lane / SHARES * OWN;
    let starts = array({% for side in SIDES %}matrix_start(piece.{{ side }}, layer_of_b(group)), {% endfor %});
    var squares = 0.0;
    for (var first = 0u; first < piece.depth / 32u; first += SPAN) {
{% for turn in TURNS %}
        let inputs_{{ turn }} = fetch_inputs(group, first, lane + {{ turn }}u * LANES, &squares);
{% endfor %}
        var weights = fetch_weights(starts, group.x * COLS + first_col, first, share);
        workgroupBarrier();
{% for turn in TURNS %}
        if HALVES >= LANES || lane < HALVES {
            stage_inputs(inputs_{{ turn }}, first, lane + {{ turn }}u * LANES);
        }
{% endfor %}
        workgroupBarrier();
        for (var round = 0u;; round++) {
            add_products(weights, first_col + round * ROUND_COLS, first, share);
            if round + 1u == COLS / ROUND_COLS {
                break;
            }
            weights = fetch_weights(starts, group.x * COLS + first_col + (round + 1u) * ROUND_COLS, first, share);
        }
    }
{% if operand("gain") %}
    partial[(OUTPUTS + lane / SHARES) * (SHARES + 1u) + share] = squares;
{% endif %}
    store_lines(group, lane);
}
