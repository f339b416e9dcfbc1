// Attention's gradients for real GPUs, with no optional feature, in the tiles of the forward kernel.

{% include "attention_backward/common.wgsl" %}
{% include "attention/tiles.wgsl" %}
{% set OWN_ROWS, COLUMNS = range(ROWS // 16), range(COL4S) %}

const OWN_SIDES = 2u;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let z = group.z;
    let x = lane % ACROSS;
    let first_row = group.y * ROWS;
    stage_resident_rows(z, first_row, lane);
    var sums_a = Sums();
    var sums_b = Sums();
    // For each own row, the terms of the queries in its four pairs.
    var pair_terms: array<mat4x4<f32>, OWN>;
{% for i in OWN_ROWS %}
    let row_{{ i }} = first_row + lane / ACROSS + {{ 16 * i }}u;
    let met_{{ i }} = others_met(z, row_{{ i }}, row_{{ i }});
    if !KEYS {
        pair_terms[{{ i }}] = four_times(terms_of(z, row_{{ i }}));
    }
{% endfor %}

    let met = others_met(z, first_row, first_row + ROWS - 1u);
    for (var other = met.start; other < met.end; other += OTHERS) {
        let scores = dot_products(SIDE_A, z, first_row, other, lane);
        let d_p = dot_products(SIDE_B, z, first_row, other, lane);
        let others = others_of(other, lane);
        if KEYS {
            let of_others = mat4x4(terms_of(z, others.x), terms_of(z, others.y), terms_of(z, others.z), terms_of(z, others.w));
{% for i in OWN_ROWS %}
            pair_terms[{{ i }}] = of_others;
{% endfor %}
        }
        var p: PerPair;
        var d_scores: PerPair;
{% for i in OWN_ROWS %}
        let pairs_{{ i }} = pairs(met_{{ i }}, others, scores[{{ i }}], d_p[{{ i }}], pair_terms[{{ i }}]);
        p[{{ i }}] = pairs_{{ i }}.p;
        d_scores[{{ i }}] = pairs_{{ i }}.d_score;
{% endfor %}
        add_weighted_rows(&sums_a, d_scores, SIDE_A, z, other, lane);
        if KEYS {
            add_weighted_rows(&sums_b, p, SIDE_B, z, other, lane);
        }
    }

{% for i in OWN_ROWS %}{% for col in COLUMNS %}
    store_result(z, row_{{ i }}, x + {{ ACROSS * col }}u, sums_a[{{ col }}][{{ i }}], sums_b[{{ col }}][{{ i }}]);
{% endfor %}{% endfor %}
}
