// Attention for real GPUs, with no optional feature. 8 x 16 lanes take 16 * QUERIES queries and 32 keys
// at a time, as two small matmuls through workgroup memory. No lane holds a whole row: it has four
// scores and an eighth of the output for each of its queries, so wide heads still fit in registers.

{% include "attention/operands.wgsl" %}
{% from "attention/tiles.wgsl" import declare_tiles, dot_tile, mix_tile %}
{% set COL4S = (HEAD4 + 7) // 8 %}

{{ declare_tiles(QUERIES) }}
// A value of each of a lane's queries, for the 8 lanes that share them to combine.
var<workgroup> exchange: array<vec{{ QUERIES }}<f32>, 128>;

alias PerQuery = vec{{ QUERIES }}<f32>;

@compute @workgroup_size(128)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let z = group.z;
    let x = lane % 8u;
    let y = lane / 8u;
    let first_query = group.y * TILE_ROWS;
    var top: PerQuery;
    var sum = PerQuery(); // over this lane's keys only
{% for i in range(QUERIES) %}
    let query_{{ i }} = first_query + y + {{ 16 * i }}u;
    let visible_{{ i }} = visible_keys(z, query_{{ i }});
    let resumed_{{ i }} = resume_stats(z, query_{{ i }});
    top[{{ i }}] = resumed_{{ i }}.x;
    sum[{{ i }}] = select(0.0, resumed_{{ i }}.y, x == 0u);
{% for col in range(COL4S) %}
    var weighted_{{ i }}_{{ col }} = vec4(0.0);
{% endfor %}
{% endfor %}

    let keys = visible_keys(z, first_query + TILE_ROWS - 1u);
    for (var key = 0u; key < keys; key += 32u) {
{{ dot_tile("score", "load_q", "first_query", "load_k", "key", QUERIES) }}
        // Weights, against the largest score that any lane has for the query.
        let own_keys = key + x + vec4(0u, 8u, 16u, 24u);
{% for i in range(QUERIES) %}
        score_{{ i }} = select(vec4(FLOOR), score_{{ i }}, own_keys < vec4(visible_{{ i }}));
{% endfor %}
        exchange[lane] = PerQuery({% for i in range(QUERIES) %}max_of(score_{{ i }}), {% endfor %});
        workgroupBarrier();
        var new_top = top;
{% for other in range(8) %}
        new_top = max(new_top, exchange[8u * y + {{ other }}u]);
{% endfor %}
        let decay = exp2(top - new_top);
        top = new_top;
        sum *= decay;
{% for i in range(QUERIES) %}
        let weights_{{ i }} = exp2(score_{{ i }} - top[{{ i }}]);
        sum[{{ i }}] += sum_of(weights_{{ i }});
{% for col in range(COL4S) %}
        weighted_{{ i }}_{{ col }} *= decay[{{ i }}];
{% endfor %}
{% endfor %}
{{ mix_tile("weighted", "weights", "load_v", "key", QUERIES, COL4S) }}
    }

    exchange[lane] = sum;
    workgroupBarrier();
    // Every lane must have read the earlier stats before one of them overwrites those.
    storageBarrier();
    var row_sum = PerQuery();
{% for other in range(8) %}
    row_sum += exchange[8u * y + {{ other }}u];
{% endfor %}
{% for i in range(QUERIES) %}
    if x == 0u {
        store_stats(z, query_{{ i }}, top[{{ i }}], row_sum[{{ i }}]);
    }
    let share_{{ i }} = shares(resumed_{{ i }}, top[{{ i }}], row_sum[{{ i }}]);
{% for col in range(COL4S) %}
    store_out(z, query_{{ i }}, x + {{ 8 * col }}u, weighted_{{ i }}_{{ col }}, share_{{ i }});
{% endfor %}
{% endfor %}
}
