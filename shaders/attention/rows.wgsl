// The attention structures in which a lane owns QUERIES whole rows and takes eight keys at a time.
// They suit CPUs, where registers that spill are cheap and loads are dear. Every lane needs every key
// and value, and the structures differ in how those get there.

{% include "attention/operands.wgsl" %}
{% block declarations %}{% endblock %}

@compute @workgroup_size({{ LANES }})
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let z = group.z;
    let first_query = group.y * {{ LANES * QUERIES }}u;
{% for i in range(QUERIES) %}
    let query_{{ i }} = first_query + {{ i * LANES }}u + lane;
    let visible_{{ i }} = visible_keys(z, query_{{ i }});
    let resumed_{{ i }} = resume_stats(z, query_{{ i }});
    var top_{{ i }} = resumed_{{ i }}.x;
    var sum_{{ i }} = resumed_{{ i }}.y;
{% for col in range(HEAD4) %}
    var q_{{ i }}_{{ col }} = vec4(0.0);
    var weighted_{{ i }}_{{ col }} = vec4(0.0);
{% endfor %}
{% endfor %}

    // Loads and stores take most of the time to compile. So only one column's are written out, in a
    // loop that moves the other columns along, which keeps every index constant. The loop's bound comes
    // from the uniform so that the driver does not unroll it again.
    for (var col4 = 0u; col4 < vec4s(piece.cols); col4++) {
{% for i in range(QUERIES) %}
{% for col in range(1, HEAD4) %}
        q_{{ i }}_{{ col - 1 }} = q_{{ i }}_{{ col }};
{% endfor %}
        q_{{ i }}_{{ HEAD4 - 1 }} = load_q(z, query_{{ i }}, col4);
{% endfor %}
    }

    let keys = visible_keys(z, first_query + {{ LANES * QUERIES - 1 }}u);
    for (var key = 0u; key < keys; key += 8u) {
{% block fetch %}{% endblock %}

{% for j in range(8) %}
{% for col in range(HEAD4) %}
        let k_{{ j }}_{{ col }} = {% block k_of_key scoped %}{% endblock %};
{% for i in range(QUERIES) %}
{% if col == 0 %}
        var dot_{{ i }}_{{ j }} = q_{{ i }}_0 * k_{{ j }}_0;
{% else %}
        dot_{{ i }}_{{ j }} = fma(q_{{ i }}_{{ col }}, k_{{ j }}_{{ col }}, dot_{{ i }}_{{ j }});
{% endif %}
{% endfor %}
{% endfor %}
{% for i in range(QUERIES) %}
        let score_{{ i }}_{{ j }} = select(FLOOR, sum_of(dot_{{ i }}_{{ j }}), key + {{ j }}u < visible_{{ i }});
{% endfor %}
{% endfor %}

{% for i in range(QUERIES) %}
        let low_{{ i }} = vec4({% for j in range(4) %}score_{{ i }}_{{ j }}, {% endfor %});
        let high_{{ i }} = vec4({% for j in range(4, 8) %}score_{{ i }}_{{ j }}, {% endfor %});
        let new_top_{{ i }} = max(top_{{ i }}, max_of(max(low_{{ i }}, high_{{ i }})));
        let decay_{{ i }} = exp2(top_{{ i }} - new_top_{{ i }});
        let p_low_{{ i }} = exp2(low_{{ i }} - new_top_{{ i }});
        let p_high_{{ i }} = exp2(high_{{ i }} - new_top_{{ i }});
        sum_{{ i }} = fma(sum_{{ i }}, decay_{{ i }}, sum_of(p_low_{{ i }} + p_high_{{ i }}));
        top_{{ i }} = new_top_{{ i }};
{% endfor %}

{% for col in range(HEAD4) %}
{% for j in range(8) %}
        let v_{{ j }}_{{ col }} = {% block v_of_key scoped %}{% endblock %};
{% endfor %}
        let v_low_{{ col }} = mat4x4({% for j in range(4) %}v_{{ j }}_{{ col }}, {% endfor %});
        let v_high_{{ col }} = mat4x4({% for j in range(4, 8) %}v_{{ j }}_{{ col }}, {% endfor %});
{% for i in range(QUERIES) %}
        weighted_{{ i }}_{{ col }} = accumulate(
            accumulate(weighted_{{ i }}_{{ col }} * decay_{{ i }}, p_low_{{ i }}, v_low_{{ col }}), p_high_{{ i }}, v_high_{{ col }});
{% endfor %}
{% endfor %}
    }

{% for i in range(QUERIES) %}
    let share_{{ i }} = shares(resumed_{{ i }}, top_{{ i }}, sum_{{ i }});
    store_stats(z, query_{{ i }}, top_{{ i }}, sum_{{ i }});
{% endfor %}
    for (var col4 = 0u; col4 < vec4s(piece.cols); col4++) {
{% for i in range(QUERIES) %}
        store_out(z, query_{{ i }}, col4, weighted_{{ i }}_0, share_{{ i }});
{% for col in range(1, HEAD4) %}
        weighted_{{ i }}_{{ col - 1 }} = weighted_{{ i }}_{{ col }};
{% endfor %}
{% endfor %}
    }
}
