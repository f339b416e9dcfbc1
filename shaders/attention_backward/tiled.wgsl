// Attention's gradients for real GPUs, with no optional feature, in the tiles of the forward kernel.

{% include "attention_backward/operands.wgsl" %}
{% from "attention/tiles.wgsl" import declare_tiles, dot_tile, mix_tile %}
{% set COL4S = (HEAD4 + 7) // 8 %}

{{ declare_tiles(OWN) }}

@compute @workgroup_size(128)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let z = group.z;
    let x = lane % 8u;
    let y = lane / 8u;
    let first_row = group.y * TILE_ROWS;
{% for i in range(OWN) %}
    let row_{{ i }} = first_row + y + {{ 16 * i }}u;
    let range_{{ i }} = meets(z, row_{{ i }});
{% if not KEYS %}
    let terms_{{ i }} = load_terms(z, row_{{ i }});
{% endif %}
{% for col in range(COL4S) %}
    var sum_a_{{ i }}_{{ col }} = vec4(0.0);
    var sum_b_{{ i }}_{{ col }} = vec4(0.0);
{% endfor %}
{% endfor %}

    let range = all_meet(z, first_row, first_row + TILE_ROWS - 1u);
    for (var other = range.x; other < range.y; other += 32u) {
{{ dot_tile("score", "own_a", "first_row", "other_a", "other", OWN) }}
{{ dot_tile("d_p", "own_b", "first_row", "other_b", "other", OWN) }}
        let others = other + x + vec4(0u, 8u, 16u, 24u);
{% if KEYS %}
        let other_terms = mat4x4({% for j in range(4) %}load_terms(z, others[{{ j }}]), {% endfor %});
{% endif %}
{% for i in range(OWN) %}
        let pairs_{{ i }} = pairs(range_{{ i }}, others, score_{{ i }}, d_p_{{ i }},
            {% if KEYS %}other_terms{% else %}mat4x4({% for j in range(4) %}terms_{{ i }}, {% endfor %}){% endif %});
        let p_{{ i }} = pairs_{{ i }}.p;
        let d_score_{{ i }} = pairs_{{ i }}.d_score;
{% endfor %}
{{ mix_tile("sum_a", "d_score", "other_a", "other", OWN, COL4S) }}
{% if KEYS %}
{{ mix_tile("sum_b", "p", "other_b", "other", OWN, COL4S) }}
{% endif %}
    }

{% for i in range(OWN) %}{% for col in range(COL4S) %}
    store(z, row_{{ i }}, x + {{ 8 * col }}u, sum_a_{{ i }}_{{ col }}, sum_b_{{ i }}_{{ col }});
{% endfor %}{% endfor %}
}
