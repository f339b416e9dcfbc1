// Attention for real GPUs, with no optional feature. 8 x 16 lanes take 16 * QUERIES queries and 32 keys
// at a time, as two small matmuls through workgroup memory. No lane holds a whole row: it has four
// scores and an eighth of the output for each of its queries, so wide heads still fit in registers.

{% include "attention/operands.wgsl" %}
{% set COL4S = (HEAD4 + 7) // 8 %}

const QUERIES = {{ 16 * QUERIES }}u;
// Rows of 4 and of 8 vec4s are stored one longer, so that lanes reading down a column miss each
// other's banks.
const NARROW = 5u;
const WIDE = 9u;

// First slices of q [query, 4 col4], then the weights [query, 8 key4].
var<workgroup> by_query: array<vec4<f32>, QUERIES * WIDE>;
// First slices of k [key, 4 col4], then slices of v [key, 8 col4].
var<workgroup> by_key: array<vec4<f32>, 32u * 8u>;
// A value of each of a lane's queries, for the 8 lanes that share them to combine.
var<workgroup> exchange: array<vec{{ QUERIES }}<f32>, 128>;

alias PerQuery = vec{{ QUERIES }}<f32>;

@compute @workgroup_size(128)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let z = group.z;
    let x = lane % 8u;
    let y = lane / 8u;
    let first_query = group.y * QUERIES;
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

    let keys = visible_keys(z, first_query + QUERIES - 1u);
    for (var key = 0u; key < keys; key += 32u) {
        // Scores. This lane's keys are x, x + 8, x + 16 and x + 24.
{% for i in range(QUERIES) %}
        var score_{{ i }} = vec4(0.0);
{% endfor %}
        for (var slice = 0u; slice < vec4s(piece.cols); slice += 4u) {
            let row = lane / 4u;
            let col4 = slice + lane % 4u;
            workgroupBarrier();
{% for i in range(QUERIES // 2) %}
            by_query[(row + {{ 32 * i }}u) * NARROW + lane % 4u] = load_q(z, first_query + row + {{ 32 * i }}u, col4);
{% endfor %}
            by_key[row * NARROW + lane % 4u] = k[key_start(piece.views[3], z, key + row) + min(col4, HEAD4 - 1u)];
            workgroupBarrier();
{% for step in range(4) %}
            let k_{{ step }} = transpose(mat4x4({% for j in range(4) %}by_key[(x + {{ 8 * j }}u) * NARROW + {{ step }}u], {% endfor %}));
{% for i in range(QUERIES) %}
            score_{{ i }} = accumulate(score_{{ i }}, by_query[(y + {{ 16 * i }}u) * NARROW + {{ step }}u], k_{{ step }});
{% endfor %}
{% endfor %}
        }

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
        by_query[(y + {{ 16 * i }}u) * WIDE + x] = weights_{{ i }};
{% endfor %}

        // Weighted values, 8 vec4 columns at a time.
{% for col in range(COL4S) %}
{% if col > 0 %}
        workgroupBarrier();
{% endif %}
{% for half in range(2) %}
        by_key[lane + {{ 128 * half }}u] = v[key_start(piece.views[4], z, key + y + {{ 16 * half }}u) + min(x + {{ 8 * col }}u, HEAD4 - 1u)];
{% endfor %}
        workgroupBarrier();
{% for i in range(QUERIES) %}
        weighted_{{ i }}_{{ col }} *= decay[{{ i }}];
{% endfor %}
        for (var owner = 0u; owner < 8u; owner++) {
            let values = mat4x4({% for j in range(4) %}by_key[(owner + {{ 8 * j }}u) * 8u + x], {% endfor %});
{% for i in range(QUERIES) %}
            weighted_{{ i }}_{{ col }} = accumulate(weighted_{{ i }}_{{ col }}, by_query[(y + {{ 16 * i }}u) * WIDE + owner], values);
{% endfor %}
        }
{% endfor %}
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
