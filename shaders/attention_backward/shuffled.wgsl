// Attention's gradients for CPUs. A lane owns OWN whole rows and meets eight others at a time, which the
// lanes load between them and hand round by shuffle. attention/rows.wgsl explains the loops that move
// columns along. Only adapters whose subgroups always have LANES lanes may run it.

{% include "attention_backward/operands.wgsl" %}
{% set SUMS = ["a", "b"] if KEYS else ["a"] %}
{% macro of_other(name, j) %}subgroupShuffle({{ name }}_{{ j // LANES }}, {{ j % LANES }}u){% endmacro %}

@compute @workgroup_size({{ LANES }})
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let z = group.z;
    let first_row = group.y * {{ LANES * OWN }}u;
{% for i in range(OWN) %}
    let row_{{ i }} = first_row + {{ i * LANES }}u + lane;
    let range_{{ i }} = meets(z, row_{{ i }});
{% if not KEYS %}
    let terms_{{ i }} = load_terms(z, row_{{ i }});
{% endif %}
{% for col in range(HEAD4) %}{% for side in ["a", "b"] %}
    var own_{{ side }}_{{ i }}_{{ col }} = vec4(0.0);
    var sum_{{ side }}_{{ i }}_{{ col }} = vec4(0.0);
{% endfor %}{% endfor %}
{% endfor %}
    for (var col4 = 0u; col4 < vec4s(piece.cols); col4++) {
{% for i in range(OWN) %}{% for side in ["a", "b"] %}
{% for col in range(1, HEAD4) %}
        own_{{ side }}_{{ i }}_{{ col - 1 }} = own_{{ side }}_{{ i }}_{{ col }};
{% endfor %}
        own_{{ side }}_{{ i }}_{{ HEAD4 - 1 }} = own_{{ side }}(z, row_{{ i }}, col4);
{% endfor %}{% endfor %}
    }

    let range = all_meet(z, first_row, first_row + {{ LANES * OWN - 1 }}u);
    for (var other = range.x; other < range.y; other += 8u) {
{% for share in range(8 // LANES) %}
{% if KEYS %}
        let terms_{{ share }} = load_terms(z, other + {{ share * LANES }}u + lane);
{% endif %}
{% for col in range(HEAD4) %}{% for side in ["a", "b"] %}
        let {{ side }}_{{ col }}_{{ share }} = other_{{ side }}(z, other + {{ share * LANES }}u + lane, {{ col }}u);
{% endfor %}{% endfor %}
{% endfor %}

{% for half in range(2) %}
{% set FOUR = range(4 * half, 4 * half + 4) %}
        {
{% for side in ["a", "b"] %}
{% for i in range(OWN) %}
            var dot_{{ side }}_{{ i }} = vec4(0.0);
{% endfor %}
{% for col in range(HEAD4) %}
            let block_{{ side }}_{{ col }} = mat4x4({% for j in FOUR %}{{ of_other(side ~ "_" ~ col, j) }}, {% endfor %});
{% for i in range(OWN) %}
            dot_{{ side }}_{{ i }} = accumulate(dot_{{ side }}_{{ i }}, own_{{ side }}_{{ i }}_{{ col }}, transpose(block_{{ side }}_{{ col }}));
{% endfor %}
{% endfor %}
{% endfor %}
{% for i in range(OWN) %}
            let pairs_{{ i }} = pairs(range_{{ i }}, other + vec4({% for j in FOUR %}{{ j }}u, {% endfor %}), dot_a_{{ i }}, dot_b_{{ i }},
                mat4x4({% for j in FOUR %}{{ of_other("terms", j) if KEYS else "terms_" ~ i }}, {% endfor %}));
{% endfor %}
{% for side in SUMS %}{% for col in range(HEAD4) %}{% for i in range(OWN) %}
            sum_{{ side }}_{{ i }}_{{ col }} = accumulate(sum_{{ side }}_{{ i }}_{{ col }}, pairs_{{ i }}.{{ "d_score" if side == "a" else "p" }}, block_{{ side }}_{{ col }});
{% endfor %}{% endfor %}{% endfor %}
        }
{% endfor %}
    }

    for (var col4 = 0u; col4 < vec4s(piece.cols); col4++) {
{% for i in range(OWN) %}
        store(z, row_{{ i }}, col4, sum_a_{{ i }}_0, sum_b_{{ i }}_0);
{% for side in SUMS %}{% for col in range(1, HEAD4) %}
        sum_{{ side }}_{{ i }}_{{ col - 1 }} = sum_{{ side }}_{{ i }}_{{ col }};
{% endfor %}{% endfor %}
{% endfor %}
    }
}
