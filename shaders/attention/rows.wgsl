// The attention in which a lane owns a few whole queries, and takes eight keys at a time. It suits CPUs, where
// spilling registers is cheap and loading is expensive. Every lane needs every key and value. The kernel that
// includes this file decides how they get there, by defining:
//   fetch_keys(z, first_key, lane), which fetches eight keys and their values
//   fetched_key(j, col4) and fetched_value(j, col4), which give a vec4 of those, and are called with constants
{% set QUERIES = range(ROWS // LANES) %}

const ROWS = {{ ROWS }}u;

// One query's online softmax.
struct Softmax {
    visible: Span,
    row_max: f32,
    row_sum: f32,
}

// The weights of eight keys, and the factor by which the earlier keys' weights shrink.
struct Weights {
    low: vec4<f32>,
    high: vec4<f32>,
    decay: f32,
}

fn weigh(softmax: ptr<function, Softmax>, first_key: u32, low_scores: vec4<f32>, high_scores: vec4<f32>) -> Weights {
    let low = select(vec4(FLOOR), capped(low_scores), in_span((*softmax).visible, four_from(first_key)));
    let high = select(vec4(FLOOR), capped(high_scores), in_span((*softmax).visible, four_from(first_key + 4u)));
    let new_max = max((*softmax).row_max, max_of(max(low, high)));
    let weights = Weights(exp2(low - new_max), exp2(high - new_max), exp2((*softmax).row_max - new_max));
    (*softmax).row_sum = fma((*softmax).row_sum, weights.decay, sum_of(weights.low + weights.high));
    (*softmax).row_max = new_max;
    return weights;
}

fn add_weighted(so_far: vec4<f32>, weights: Weights, low_values: mat4x4<f32>, high_values: mat4x4<f32>) -> vec4<f32> {
    return accumulate(accumulate(so_far * weights.decay, weights.low, low_values), weights.high, high_values);
}

// Four values from number `j` on.
fn value_block(j: u32, col4: u32) -> mat4x4<f32> {
    return mat4x4(fetched_value(j, col4), fetched_value(j + 1u, col4), fetched_value(j + 2u, col4), fetched_value(j + 3u, col4));
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let z = group.z;
    let first_query = group.y * ROWS;
{% for i in QUERIES %}
    let query_{{ i }} = first_query + {{ i }}u * LANES + lane;
    let resumed_{{ i }} = resume_stats(z, query_{{ i }});
    var softmax_{{ i }} = Softmax(visible_keys(z, query_{{ i }}, query_{{ i }}), resumed_{{ i }}.x, resumed_{{ i }}.y);
{% for col in range(HEAD4) %}
    var q_{{ i }}_{{ col }} = vec4(0.0);
{% endfor %}
{% for col in range(VALUE4) %}
    var weighted_{{ i }}_{{ col }} = vec4(0.0);
{% endfor %}
{% endfor %}

    // Loads and stores take most of the time to compile. So only one column's are written out, in a
    // loop that moves the other columns along, which keeps every index constant. The loop's bound comes
    // from the uniform so that the driver does not unroll it again.
    for (var col4 = 0u; col4 < vec4s(piece.cols); col4++) {
{% for i in QUERIES %}
{% for col in range(1, HEAD4) %}
        q_{{ i }}_{{ col - 1 }} = q_{{ i }}_{{ col }};
{% endfor %}
        q_{{ i }}_{{ HEAD4 - 1 }} = query_vec4(z, query_{{ i }}, col4);
{% endfor %}
    }

    let keys = visible_keys(z, first_query, first_query + ROWS - 1u);
    for (var key = keys.start; key < keys.end; key += 8u) {
        fetch_keys(z, key, lane);

        // scores = q . k
{% for j in range(8) %}
{% for col in range(HEAD4) %}
        let k_{{ j }}_{{ col }} = fetched_key({{ j }}u, {{ col }}u);
{% for i in QUERIES %}
{% if col == 0 %}
        var dot_{{ i }}_{{ j }} = q_{{ i }}_0 * k_{{ j }}_0;
{% else %}
        dot_{{ i }}_{{ j }} = fma(q_{{ i }}_{{ col }}, k_{{ j }}_{{ col }}, dot_{{ i }}_{{ j }});
{% endif %}
{% endfor %}
{% endfor %}
{% for i in QUERIES %}
        let score_{{ i }}_{{ j }} = sum_of(dot_{{ i }}_{{ j }});
{% endfor %}
{% endfor %}

{% for i in QUERIES %}
        let weights_{{ i }} = weigh(&softmax_{{ i }}, key,
            vec4(score_{{ i }}_0, score_{{ i }}_1, score_{{ i }}_2, score_{{ i }}_3),
            vec4(score_{{ i }}_4, score_{{ i }}_5, score_{{ i }}_6, score_{{ i }}_7));
{% endfor %}

        // weighted += weights . v
{% for col in range(VALUE4) %}
        let v_low_{{ col }} = value_block(0u, {{ col }}u);
        let v_high_{{ col }} = value_block(4u, {{ col }}u);
{% for i in QUERIES %}
        weighted_{{ i }}_{{ col }} = add_weighted(weighted_{{ i }}_{{ col }}, weights_{{ i }}, v_low_{{ col }}, v_high_{{ col }});
{% endfor %}
{% endfor %}
    }

{% for i in QUERIES %}
    let share_{{ i }} = shares(resumed_{{ i }}, softmax_{{ i }}.row_max, softmax_{{ i }}.row_sum);
    save_stats(z, query_{{ i }}, softmax_{{ i }}.row_max, softmax_{{ i }}.row_sum);
{% endfor %}
    for (var col4 = 0u; col4 < vec4s(piece.cols); col4++) {
{% for i in QUERIES %}
        store_result(z, query_{{ i }}, col4, weighted_{{ i }}_0, share_{{ i }});
{% for col in range(1, VALUE4) %}
        weighted_{{ i }}_{{ col - 1 }} = weighted_{{ i }}_{{ col }};
{% endfor %}
{% endfor %}
    }
}
