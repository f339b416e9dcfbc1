// Matrix times vector, for decoding: every weight is read once, in wide loads, and used for only ROWS tokens.
//
// SHARES neighbouring lanes read neighbouring parts of the same OWN rows of the weights, so their loads coalesce.
// Each lane issues all of its loads of weights before it dequantises any, and uses each input for OWN outputs.
//
// PREFETCH is for CPUs, whose own prefetcher cannot follow so many rows at once. While a workgroup works, it also
// touches each cache line of the next one's rows, in the order in which they lie in memory. It takes 32 values of each
// row in a step, because rows whose length is a power of two evict each other's lines between steps.

{% set B, SIDES, COL4S = operand("b"), ["b", "up"] if operand("up") else ["b"], range(OWN // 4) %}
{% set STEPS = 32 // B.load_len if PREFETCH else 1 %}
{% include "linear/few.wgsl" %}

// A lane's sums, as [row, col4].
const SUMS = TOKENS * OWN / 4u;

{% if PREFETCH %}
{% for side in SIDES %}
// Touches the lines that the next workgroup will read in its step that starts at `load`.
fn prefetch_{{ side }}(group: vec3<u32>, load: u32) -> u32 {
{% set LINES = (COLS * B.pack_vec4s + 255) // 256 if B.bits else COLS * STEPS // 4 %}
    let first = weights_of(piece.{{ side }}, group, (group.x + 1u) * COLS).x;
    let at = {{ "pack_of_" ~ side if B.bits else "" }}(first) + load / {{ STEPS }}u * {{ 4 * LINES }}u;
    let last = arrayLength(&{{ side }}) - 1u;
    return {% for line in range(LINES) %}u32({{ side }}[min(at + {{ 4 * line }}u, last)].x) ^ {% endfor %}0u;
}

{% endfor %}
{% endif %}
fn decode(load: Wide_{{ B.dtype }}, which: u32) -> vec4<f32> {
    return decode_wide_{{ B.dtype }}(load, which);
}

// The weights that take vec4 `which` of a load's inputs to four outputs.
fn block_of(loads: FourLoads, which: u32) -> mat4x4<f32> {
    return transpose(mat4x4(decode(loads[0], which), decode(loads[1], which), decode(loads[2], which), decode(loads[3], which)));
}

// With RAGGED the depth ends within 32 values. The input is zero past it, which cancels the padding of the weights.
fn input_at(start: u32, k4: u32, depth: u32, squares: ptr<function, f32>) -> vec4<f32> {
{% if RAGGED %}
    let at = min(k4, vec4s(depth) - 1u);
    let x = select(vec4(0.0), load_a(start + at), before(4u * k4, depth));
{% else %}
    let at = k4;
    let x = load_a(start + at);
{% endif %}
    *squares += select(0.0, dot(x, x), NORMED);
    return gained(x, at);
}

{% if SHARES > 1 %}
const FOLD = min(SHARES, 8u);
// Each lane's sums, as [number, side, lane].
var<workgroup> partial: array<vec4<f32>, SUMS * SIDES * LANES>;
var<workgroup> partial_squares: array<f32, LANES>;

// Adds up `count` of a team's entries for one of its sums, which are `stride` lanes apart.
fn add_up(number: u32, first_lane: u32, count: u32, stride: u32, squares: ptr<function, f32>) -> Totals {
    var totals = Totals();
    for (var lane = first_lane; lane < first_lane + count * stride; lane += stride) {
{% for side in SIDES %}
        totals[{{ loop.index0 }}] += partial[(number * SIDES + {{ loop.index0 }}u) * LANES + lane];
{% endfor %}
        if NORMED {
            *squares += partial_squares[lane];
        }
    }
    return totals;
}

fn share_out(number: u32, lane: u32, totals: Totals, squares: f32) {
{% for side in SIDES %}
    partial[(number * SIDES + {{ loop.index0 }}u) * LANES + lane] = totals[{{ loop.index0 }}];
{% endfor %}
    if NORMED {
        partial_squares[lane] = squares;
    }
}

// The first lanes of each team add up one of its sums each, and store it. A large team first folds its sums to FOLD.
fn store_team(group: vec3<u32>, lane: u32, first_row: u32, first_col: u32) {
    let share = lane % SHARES;
    workgroupBarrier();
{% if SHARES > 16 %}
    if share < FOLD {
{% for number in range(ROWS * COL4S | length) %}
        var squares_{{ number }} = 0.0;
        let folded_{{ number }} = add_up({{ number }}u, lane, SHARES / FOLD, FOLD, &squares_{{ number }});
{% endfor %}
{% for number in range(ROWS * COL4S | length) %}
        share_out({{ number }}u, lane, folded_{{ number }}, squares_0);
{% endfor %}
    }
    workgroupBarrier();
{% endif %}
    if share < SUMS {
        var squares = 0.0;
        let totals = add_up(share, lane - share, {{ "FOLD" if SHARES > 16 else "SHARES" }}, 1u, &squares);
        store_totals(group, first_row + share / (OWN / 4u), first_col / 4u + share % (OWN / 4u), totals, squares);
    }
}

{% endif %}
@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    if is_idle(group) {
        return;
    }
    let first_row = group.y * TOKENS;
    let first_col = group.x * COLS + lane / SHARES * OWN;
{% for side in SIDES %}
{% for j in COL4S %}
    let {{ side }}_{{ j }} = weights_of(piece.{{ side }}, group, first_col + {{ 4 * j }}u);
{% endfor %}
    var sums_{{ side }} = array<vec4<f32>, SUMS>();
{% endfor %}
{% for row in range(ROWS) %}
    let input_{{ row }} = row_start(piece.a, layer_of(group), min(first_row + {{ row }}u, piece.rows - 1u));
{% endfor %}
    var squares = 0.0;
{% if PREFETCH %}
    var prefetched = 0u;
{% endif %}

    let depth = depth_at(layer_of(group));
    let loads = (vec4s(depth) + LOAD4S - 1u) / LOAD4S;
    for (var load = lane % SHARES; load < loads; load += {{ STEPS }}u * SHARES) {
{% for side in SIDES %}
{% if PREFETCH %}
        prefetched ^= prefetch_{{ side }}(group, load);
{% endif %}
{% for j in COL4S %}{% for step in range(STEPS) %}
        let loads_{{ side }}_{{ j }}_{{ step }} = load_four_{{ side }}({{ side }}_{{ j }} + {{ "min(load + " ~ step ~ "u, loads - 1u)" if step else "load" }});
{% endfor %}{% endfor %}
{% endfor %}
{% for which in range(STEPS * B.load_len // 4) %}
        {
{% for row in range(ROWS) %}
            let x_{{ row }} = input_at(input_{{ row }}, load * LOAD4S + {{ which }}u, depth, &squares);
{% endfor %}
{% for side in SIDES %}{% for j in COL4S %}
            let block_{{ side }}_{{ j }} = block_of(loads_{{ side }}_{{ j }}_{{ 4 * which // B.load_len }}, {{ which }}u % LOAD4S);
{% for row in range(ROWS) %}{% set sum = "sums_" ~ side ~ "[" ~ (row * COL4S | length + j) ~ "]" %}
            {{ sum }} = accumulate({{ sum }}, x_{{ row }}, block_{{ side }}_{{ j }});
{% endfor %}
{% endfor %}{% endfor %}
        }
{% endfor %}
    }
{% if PREFETCH %}
    // WGSL has no prefetch, and a compiler drops a load that nothing uses. `first` is never more than 1.
    if piece.first > 1u {
        sums_b[0].x = f32(prefetched);
    }
{% endif %}

{% for number in range(ROWS * COL4S | length) %}
    let totals_{{ number }} = Totals({% for side in SIDES %}sums_{{ side }}[{{ number }}], {% endfor %});
{% if SHARES > 1 %}
    share_out({{ number }}u, lane, totals_{{ number }}, squares);
{% else %}
    store_totals(group, first_row + {{ number }}u / (OWN / 4u), first_col / 4u + {{ number }}u % (OWN / 4u), totals_{{ number }}, squares);
{% endif %}
{% endfor %}
{% if SHARES > 1 %}
    store_team(group, lane, first_row, first_col);
{% endif %}
}
