// Attention's gradients for CPUs whose subgroups always have eight lanes, so that the workgroup is one subgroup.
// A lane owns a few whole rows, and meets eight others at a time. Each lane loads one of those, and hands it to
// the rest by shuffle. attention/rows.wgsl explains the loops that move columns along.

{% include "attention_backward/common.wgsl" %}
{% set OWN_ROWS, COLUMNS, SIDES = range(ROWS // LANES), range(HEAD4), ["a", "b"] %}

const ROWS = {{ ROWS }}u;

// What the four lanes from `first` on have in `value`.
fn of_four_lanes(value: vec4<f32>, first: u32) -> mat4x4<f32> {
    return mat4x4(
        subgroupShuffle(value, first),
        subgroupShuffle(value, first + 1u),
        subgroupShuffle(value, first + 2u),
        subgroupShuffle(value, first + 3u),
    );
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let z = group.z;
    let first_row = group.y * ROWS;
{% for i in OWN_ROWS %}
    let row_{{ i }} = first_row + {{ i }}u * LANES + lane;
    let met_{{ i }} = others_met(z, row_{{ i }}, row_{{ i }});
{% if not KEYS %}
    let terms_{{ i }} = four_times(terms_of(z, row_{{ i }}));
{% endif %}
{% for col in COLUMNS %}{% for side in SIDES %}
    var own_{{ side }}_{{ i }}_{{ col }} = vec4(0.0);
    var sum_{{ side }}_{{ i }}_{{ col }} = vec4(0.0);
{% endfor %}{% endfor %}
{% endfor %}
    for (var col4 = 0u; col4 < vec4s(piece.cols); col4++) {
{% for i in OWN_ROWS %}{% for side in SIDES %}
{% for col in range(1, HEAD4) %}
        own_{{ side }}_{{ i }}_{{ col - 1 }} = own_{{ side }}_{{ i }}_{{ col }};
{% endfor %}
        own_{{ side }}_{{ i }}_{{ HEAD4 - 1 }} = own_vec4(SIDE_{{ side | upper }}, z, row_{{ i }}, col4);
{% endfor %}{% endfor %}
    }

    let met = others_met(z, first_row, first_row + ROWS - 1u);
    for (var other = met.start; other < met.end; other += 8u) {
{% if KEYS %}
        let other_terms = terms_of(z, other + lane);
{% endif %}
{% for col in COLUMNS %}
        let other_a_{{ col }} = other_vec4(SIDE_A, z, other + lane, {{ col }}u);
        let other_b_{{ col }} = other_vec4(SIDE_B, z, other + lane, {{ col }}u);
{% endfor %}

{% for first in [0, 4] %}
        {
            // Side A gives the scores of four other rows, and side B gives their d_p.
{% for side in SIDES %}
{% for i in OWN_ROWS %}
            var dot_{{ side }}_{{ i }} = vec4(0.0);
{% endfor %}
{% for col in COLUMNS %}
            let block_{{ side }}_{{ col }} = of_four_lanes(other_{{ side }}_{{ col }}, {{ first }}u);
{% for i in OWN_ROWS %}
            dot_{{ side }}_{{ i }} = accumulate(dot_{{ side }}_{{ i }}, own_{{ side }}_{{ i }}_{{ col }}, transpose(block_{{ side }}_{{ col }}));
{% endfor %}
{% endfor %}
{% endfor %}

{% for i in OWN_ROWS %}
{% if KEYS %}
            let terms_{{ i }} = of_four_lanes(other_terms, {{ first }}u);
{% endif %}
            let pairs_{{ i }} = pairs(met_{{ i }}, four_from(other + {{ first }}u), dot_a_{{ i }}, dot_b_{{ i }}, terms_{{ i }});
{% endfor %}

{% for col in COLUMNS %}{% for i in OWN_ROWS %}
            sum_a_{{ i }}_{{ col }} = accumulate(sum_a_{{ i }}_{{ col }}, pairs_{{ i }}.d_score, block_a_{{ col }});
{% endfor %}{% endfor %}
{% if KEYS %}{% for col in COLUMNS %}{% for i in OWN_ROWS %}
            sum_b_{{ i }}_{{ col }} = accumulate(sum_b_{{ i }}_{{ col }}, pairs_{{ i }}.p, block_b_{{ col }});
{% endfor %}{% endfor %}{% endif %}
        }
{% endfor %}
    }

    for (var col4 = 0u; col4 < vec4s(piece.cols); col4++) {
{% for i in OWN_ROWS %}
        store_result(z, row_{{ i }}, col4, sum_a_{{ i }}_0, sum_b_{{ i }}_0);
{% for side in (SIDES if KEYS else ["a"]) %}{% for col in range(1, HEAD4) %}
        sum_{{ side }}_{{ i }}_{{ col - 1 }} = sum_{{ side }}_{{ i }}_{{ col }};
{% endfor %}{% endfor %}
{% endfor %}
    }
}
