// Attention with wide heads, for CPUs whose subgroups always have LANES lanes. Each lane has its own slice of the head,
// in all of the workgroup's queries, so it loads only that slice of each key and value, and the code stays short. The lanes
// then trade their partial scores, so that each has the softmax of its own queries. They take four keys at a time.

{% set K, WIDE = operand("k"), ["k", "v"] %}
{% set PART4 = 2 if K.load_len == 8 else 1 %}
{% set QUERIES, OWN = range(ROWS), range(ROWS // LANES) %}
{% set KEY_COLS = range((HEAD4 + PART4 * LANES - 1) // (PART4 * LANES) * PART4) %}
{% set VALUE_COLS = range((VALUE4 + PART4 * LANES - 1) // (PART4 * LANES) * PART4) %}
{% include "attention/common.wgsl" %}

const ROWS = {{ ROWS }}u;
// The vec4s in one load.
const PART4 = {{ PART4 }}u;

// The lane's vec4 of this number in its slice.
fn col4_of(lane: u32, number: u32) -> u32 {
    return (number / PART4 * LANES + lane) * PART4 + number % PART4;
}

{% for name in ["k", "v"] %}
// That vec4 of four rows, as one for each row.
fn four_of_{{ name }}(starts: vec4<u32>, lane: u32, number: u32) -> mat4x4<f32> {
    let at = starts / PART4 + min(number / PART4 * LANES + lane, (HEAD4 - 1u) / PART4);
{% if PART4 == 2 %}
    return mat4x4({% for j in range(4) %}decode_wide_{{ K.dtype }}(load_wide_{{ name }}(at[{{ j }}]), number % 2u), {% endfor %});
{% else %}
    return mat4x4({% for j in range(4) %}load_{{ name }}(at[{{ j }}]), {% endfor %});
{% endif %}
}

{% endfor %}
// One step of adding up two queries' scores across lanes. A lane keeps the query that its `bit` picks.
fn trade(low: vec4<f32>, high: vec4<f32>, lane: u32, bit: u32) -> vec4<f32> {
    let is_high = (lane & bit) != 0u;
    return select(low, high, is_high) + subgroupShuffle(select(high, low, is_high), lane ^ bit);
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let z = group.z;
    let first_query = group.y * ROWS;
{% for n in OWN %}
    let query_{{ n }} = first_query + {{ n }}u * LANES + lane;
    let resumed_{{ n }} = resume_stats(z, query_{{ n }});
    let visible_{{ n }} = visible_keys(z, query_{{ n }}, query_{{ n }});
    var row_max_{{ n }} = resumed_{{ n }}.x;
    var row_sum_{{ n }} = resumed_{{ n }}.y;
{% endfor %}
{% for i in QUERIES %}
    var q_{{ i }} = array<vec4<f32>, {{ KEY_COLS | length }}>();
    var weighted_{{ i }} = array<vec4<f32>, {{ VALUE_COLS | length }}>();
{% endfor %}
    // As in attention/rows.wgsl, only one query's loads and stores are written out, in a loop that moves the others along.
    for (var query = first_query; query < first_query + ROWS * min(piece.rows, 1u); query++) {
{% for i in range(1, ROWS) %}
        q_{{ i - 1 }} = q_{{ i }};
{% endfor %}
{% for col in KEY_COLS %}
        q_{{ ROWS - 1 }}[{{ col }}] = query_vec4(z, query, col4_of(lane, {{ col }}u));
{% endfor %}
    }

    let keys = visible_keys(z, first_query, first_query + ROWS - 1u);
    let starts = vec2(matrix_start(piece.k, z), matrix_start(piece.v, z));
    for (var key = keys.start; key < keys.end; key += 4u) {
        let rows = min(four_from(key), vec4(keys.end - 1u));
        var dots = array<vec4<f32>, ROWS>();
{% for col in KEY_COLS %}
        let k_{{ col }} = transpose(four_of_k(starts.x + rows * piece.k.row_stride, lane, {{ col }}u));
{% for i in QUERIES %}
        dots[{{ i }}] = accumulate(dots[{{ i }}], q_{{ i }}[{{ col }}], k_{{ col }});
{% endfor %}
{% endfor %}
{% for n in OWN %}
{% for bit in [4, 2, 1] if bit < LANES %}{% for i in range(n * LANES, n * LANES + bit) %}
        dots[{{ i }}] = trade(dots[{{ i }}], dots[{{ i + bit }}], lane, {{ bit }}u);
{% endfor %}{% endfor %}
        let scores_{{ n }} = select(vec4(FLOOR), capped(dots[{{ n * LANES }}]), in_span(visible_{{ n }}, four_from(key)));
        let new_max_{{ n }} = max(row_max_{{ n }}, max_of(scores_{{ n }}));
        let own_weights_{{ n }} = exp2(scores_{{ n }} - new_max_{{ n }});
        let own_decay_{{ n }} = exp2(row_max_{{ n }} - new_max_{{ n }});
        row_sum_{{ n }} = fma(row_sum_{{ n }}, own_decay_{{ n }}, sum_of(own_weights_{{ n }}));
        row_max_{{ n }} = new_max_{{ n }};
{% endfor %}

{% for i in QUERIES %}
        let weights_{{ i }} = subgroupShuffle(own_weights_{{ i // LANES }}, {{ i % LANES }}u);
        let decay_{{ i }} = subgroupShuffle(own_decay_{{ i // LANES }}, {{ i % LANES }}u);
{% endfor %}
{% for col in VALUE_COLS %}
        let v_{{ col }} = four_of_v(starts.y + rows * piece.v.row_stride, lane, {{ col }}u);
{% for i in QUERIES %}
        weighted_{{ i }}[{{ col }}] = accumulate(weighted_{{ i }}[{{ col }}] * decay_{{ i }}, weights_{{ i }}, v_{{ col }});
{% endfor %}
{% endfor %}
    }

{% for n in OWN %}
    let share_{{ n }} = shares(resumed_{{ n }}, row_max_{{ n }}, row_sum_{{ n }});
    save_stats(z, query_{{ n }}, row_max_{{ n }}, row_sum_{{ n }});
{% endfor %}
    for (var row = 0u; row < min(ROWS, piece.rows - first_query); row++) {
        let share = subgroupShuffle(select(share_0, share_{{ OWN | last }}, row >= LANES), row % LANES);
{% for col in VALUE_COLS %}
        store_result(z, first_query + row, col4_of(lane, {{ col }}u), weighted_0[{{ col }}], share);
{% endfor %}
{% for i in range(1, ROWS) %}
        weighted_{{ i - 1 }} = weighted_{{ i }};
{% endfor %}
    }
}
