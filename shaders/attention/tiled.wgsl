// Attention for real GPUs, with no optional feature. A workgroup takes ROWS queries, and OTHERS keys at a time, as two
// small matmuls through workgroup memory. No lane holds a whole row. For each of its queries a lane has four
// scores and a part of the output, so wide heads still fit in registers.

{% include "attention/common.wgsl" %}
{% include "attention/tiles.wgsl" %}
{% set QUERIES, COLUMNS = range(ROWS // 16), range(COL4S) %}

// The own rows are queries. Side A of the other rows is the keys, and side B is the values.
const SIDE_A = 0u;
const SIDE_B = 1u;
const OWN_SIDES = 1u;

fn own_vec4(side: u32, z: u32, row: u32, col4: u32) -> vec4<f32> {
    return query_vec4(z, row, col4);
}

fn other_vec4(side: u32, z: u32, row: u32, col4: u32) -> vec4<f32> {
    if side == SIDE_A {
        return key_vec4(z, row, col4);
    }
    return value_vec4(z, row, col4);
}

// A value for each of a lane's queries, in groups of up to four.
{% set QUADS = range((ROWS // 16 + 3) // 4) %}
alias Quad = vec{{ 4 if ROWS > 32 else 2 }}<f32>;
alias PerQuery = array<Quad, {{ QUADS | length }}>;

// The lanes that share some queries combine their values here.
var<workgroup> exchange: array<Quad, {{ QUADS | length }}u * LANES>;

{% for name, operation in [("max", "max"), ("sum", "add")] %}
fn {{ name }}_across(values: PerQuery, lane: u32) -> PerQuery {
{% for quad in QUADS %}
    exchange[{{ quad }}u * LANES + lane] = values[{{ quad }}];
{% endfor %}
    workgroupBarrier();
    let at = lane / ACROSS * ACROSS;
    return PerQuery({% for quad in QUADS %}{% for n in range(ACROSS - 1) %}{{ operation }}(exchange[{{ quad }}u * LANES + at + {{ n }}u], {% endfor %}exchange[{{ quad }}u * LANES + at + ACROSS - 1u]{{ ")" * (ACROSS - 1) }}, {% endfor %});
}

{% endfor %}
fn add(a: Quad, b: Quad) -> Quad {
    return a + b;
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let z = group.z;
    let x = lane % ACROSS;
    let first_query = group.y * ROWS;
    stage_resident_rows(z, first_query, lane);
    var row_max: PerQuery;
    var lane_sum: PerQuery; // over this lane's keys only
    var weighted = Sums();
{% for i in QUERIES %}
    let query_{{ i }} = first_query + lane / ACROSS + {{ 16 * i }}u;
    let visible_{{ i }} = visible_keys(z, query_{{ i }}, query_{{ i }});
    let resumed_{{ i }} = resume_stats(z, query_{{ i }});
    row_max[{{ i // 4 }}][{{ i % 4 }}] = resumed_{{ i }}.x;
    lane_sum[{{ i // 4 }}][{{ i % 4 }}] = select(0.0, resumed_{{ i }}.y, x == 0u);
{% endfor %}

    let keys = visible_keys(z, first_query, first_query + ROWS - 1u);
    for (var key = keys.start; key < keys.end; key += OTHERS) {
        var scores = dot_products(SIDE_A, z, first_query, key, lane);
        var lane_max: PerQuery;
{% for i in QUERIES %}
        scores[{{ i }}] = select(vec4(FLOOR), capped(scores[{{ i }}]), in_span(visible_{{ i }}, others_of(key, lane)));
        lane_max[{{ i // 4 }}][{{ i % 4 }}] = max_of(scores[{{ i }}]);
{% endfor %}

        let of_keys = max_across(lane_max, lane);
        var decay: PerQuery;
{% for quad in QUADS %}
        let new_max_{{ quad }} = max(row_max[{{ quad }}], of_keys[{{ quad }}]);
        decay[{{ quad }}] = exp2(row_max[{{ quad }}] - new_max_{{ quad }});
        row_max[{{ quad }}] = new_max_{{ quad }};
        lane_sum[{{ quad }}] *= decay[{{ quad }}];
{% endfor %}
        var weights: PerPair;
{% for i in QUERIES %}
        weights[{{ i }}] = exp2(scores[{{ i }}] - row_max[{{ i // 4 }}][{{ i % 4 }}]);
        lane_sum[{{ i // 4 }}][{{ i % 4 }}] += sum_of(weights[{{ i }}]);
{% for col in COLUMNS %}
        weighted[{{ col }}][{{ i }}] *= decay[{{ i // 4 }}][{{ i % 4 }}];
{% endfor %}
{% endfor %}
        add_weighted_rows(&weighted, weights, SIDE_B, z, key, lane);
    }

    let row_sum = sum_across(lane_sum, lane);
    // Every lane must have read the earlier stats before one of them overwrites those.
    if piece.first == 0u {
        storageBarrier();
    }
{% for i in QUERIES %}
    if x == 0u {
        save_stats(z, query_{{ i }}, row_max[{{ i // 4 }}][{{ i % 4 }}], row_sum[{{ i // 4 }}][{{ i % 4 }}]);
    }
    let share_{{ i }} = shares(resumed_{{ i }}, row_max[{{ i // 4 }}][{{ i % 4 }}], row_sum[{{ i // 4 }}][{{ i % 4 }}]);
{% for col in COLUMNS %}
    store_result(z, query_{{ i }}, x + {{ ACROSS * col }}u, weighted[{{ col }}][{{ i }}], share_{{ i }});
{% endfor %}
{% endfor %}
}
