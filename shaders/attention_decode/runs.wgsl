// Decoding without matrix units.
//
// The workgroup takes LANES keys at a time. First each lane scores one whole key. Then the lanes form teams, whose
// members each have a part of the head. A team takes every TEAMS-th value, and keeps an online softmax of its own,
// so the loop has no reduction across lanes. The teams are merged once, at the end.

{% set K = operand("k") %}
{% set PART4 = 1 if K.load_len == 4 else 2 %}
{% set KEY_LOADS, AHEAD = (4 * HEAD4 + K.load_len - 1) // K.load_len, 1 if K.bits else AHEAD %}
{% set QUERIES, QUADS, OWN, VALUES = range(ROWS), range((ROWS + 3) // 4), range(PART4), range(AT_ONCE) %}
{% include "attention_decode/common.wgsl" %}

const LOAD4S = {{ K.load_len // 4 }}u;
// The vec4s of a value that a lane takes, and the lanes in a team.
const PART4 = {{ PART4 }}u;
const PARTS = (HEAD4 + PART4 - 1u) / PART4;
const TEAMS = LANES / PARTS;

// A value for each query, in fours.
alias PerQuery = array<vec4<f32>, {{ QUADS | length }}>;
alias Part = array<vec4<f32>, PART4>;

var<workgroup> staged_queries: array<vec4<f32>, ROWS * HEAD4>;
var<workgroup> squares: array<f32, select(1u, ROWS * HEAD4, NORMED)>;
// The scores, as [quad, key]. At the end, each lane's part of one query's weighted values.
var<workgroup> exchange: array<vec4<f32>, 2u * LANES>;
// Each lane's largest score and sum for that query.
var<workgroup> softmaxes: array<vec2<f32>, LANES>;

fn stage_queries(z: u32, first_query: u32, lane: u32) {
    if NORMED {
        for (var at = lane; at < ROWS * HEAD4; at += LANES) {
            squares[at] = squares_of_q(query_start(z, first_query + at / HEAD4) + at % HEAD4);
        }
        workgroupBarrier();
    }
    for (var at = lane; at < ROWS * HEAD4; at += LANES) {
        let query = first_query + at / HEAD4;
        var sum = 0.0;
        for (var col4 = 0u; NORMED && col4 < HEAD4; col4++) {
            sum += squares[at / HEAD4 * HEAD4 + col4];
        }
        let values = rotated_q(query_start(z, query), at % HEAD4, piece.options.position) * norm_factor(sum);
        keep_query(z, query, at % HEAD4, values);
        staged_queries[at] = values * (piece.options.scale * LOG2_E);
    }
}

// AHEAD loads are issued before any is used. That takes registers, but compilers otherwise keep only three in flight.
fn scores_of_key(start: u32) -> PerQuery {
    var dots = array<vec4<f32>, {{ 4 * QUADS | length }}>();
{% for col4 in range(HEAD4) %}
{% set load, which = col4 // (K.load_len // 4), col4 % (K.load_len // 4) %}
{% for ahead in range(load, [load + AHEAD, KEY_LOADS] | min) if which == 0 and load % AHEAD == 0 %}
    let wide_{{ ahead }} = load_wide_k(start / LOAD4S + {{ ahead }}u);
{% endfor %}
    let k_{{ col4 }} = decode_wide_{{ K.dtype }}(wide_{{ load }}, {{ which }}u);
{% for i in QUERIES %}
    dots[{{ i }}] = fma(k_{{ col4 }}, staged_queries[{{ i * HEAD4 + col4 }}], dots[{{ i }}]);
{% endfor %}
{% endfor %}
    return PerQuery({% for quad in QUADS %}capped(vec4({% for i in range(4) %}sum_of(dots[{{ 4 * quad + i }}]), {% endfor %})), {% endfor %});
}

fn staged_scores(key: u32, quad: u32) -> vec4<f32> {
    return select(vec4(FLOOR), exchange[quad * LANES + min(key, LANES - 1u)], key < LANES);
}

fn part_of_value(start: u32, part: u32) -> Part {
{% if K.bits %}
    return Part(load_v(start + 2u * part), load_v(start + 2u * part + 1u));
{% else %}
    let wide = load_wide_v(start / LOAD4S + part);
    return Part({% for j in OWN %}decode_wide_{{ K.dtype }}(wide, {{ j }}u), {% endfor %});
{% endif %}
}

// Merges the teams' results for one query, and those of an earlier piece. Each lane makes one vec4 of the output.
fn finish(z: u32, query: u32, softmax: vec2<f32>, weighted: Part, lane: u32) {
    let stats_at = row_of_run(z, query) + HEAD4;
    let out_at = row_of_run(z, query) + min(lane, HEAD4 - 1u);
    var merged = vec2(NO_SCORE, 0.0);
    var total = vec4(0.0);
    if resumes(z) {
        merged = load_out(stats_at).xy;
        total = load_out(out_at) * merged.y;
        storageBarrier();
    }
    workgroupBarrier();
    softmaxes[lane] = softmax;
{% for j in OWN %}
    exchange[lane * PART4 + {{ j }}u] = weighted[{{ j }}];
{% endfor %}
    workgroupBarrier();
    if lane < HEAD4 {
        var row_max = merged.x;
        for (var team = 0u; team < TEAMS; team++) {
            row_max = max(row_max, softmaxes[team * PARTS].x);
        }
        let decay = exp2(merged.x - row_max);
        merged = vec2(row_max, merged.y * decay);
        total *= decay;
        for (var team = 0u; team < TEAMS; team++) {
            let other = softmaxes[team * PARTS];
            let share = exp2(other.x - row_max);
            merged.y += other.y * share;
            total += exchange[team * PARTS * PART4 + lane] * share;
        }
        store_out(out_at, total / merged.y);
        if lane == 0u {
            store_out(stats_at, vec4(merged, 0.0, 0.0));
        }
    }
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let z = group.z;
    let keys = keys_of_run(z);
    let first_query = group.y * ROWS;
    stage_queries(z, first_query, lane);
    if keys.x == keys.y {
        return;
    }

    let k_start = matrix_start(piece.k, z);
    let v_start = matrix_start(piece.v, z);
    let team = lane / PARTS;
    let part = lane % PARTS;
    var row_max = PerQuery({% for quad in QUADS %}vec4(NO_SCORE), {% endfor %});
    var row_sum = PerQuery();
    var weighted = array<Part, ROWS>();
    for (var first = keys.x; first < keys.y; first += LANES) {
        let count = min(keys.y - first, LANES);
        workgroupBarrier();
        let scores = scores_of_key(k_start + (first + min(lane, count - 1u)) * piece.k.row_stride);
{% for quad in QUADS %}
        exchange[{{ quad }}u * LANES + lane] = select(vec4(FLOOR), scores[{{ quad }}], lane < count);
{% endfor %}
        workgroupBarrier();

        // Several values at a time, so that their loads are in flight together.
        for (var key = team; key < count; key += {{ AT_ONCE }}u * TEAMS) {
{% for n in VALUES %}
            let value_{{ n }} = part_of_value(v_start + (first + min(key + {{ n }}u * TEAMS, count - 1u)) * piece.v.row_stride, part);
{% endfor %}
{% for quad in QUADS %}
            let scores_{{ quad }} = array({% for n in VALUES %}staged_scores(key + {{ n }}u * TEAMS, {{ quad }}u), {% endfor %});
            let max_{{ quad }} = {% for n in VALUES %}max(scores_{{ quad }}[{{ n }}], {% endfor %}row_max[{{ quad }}]{{ ")" * AT_ONCE }};
            let decay_{{ quad }} = exp2(row_max[{{ quad }}] - max_{{ quad }});
            let weights_{{ quad }} = array({% for n in VALUES %}exp2(scores_{{ quad }}[{{ n }}] - max_{{ quad }}), {% endfor %});
            row_max[{{ quad }}] = max_{{ quad }};
{% endfor %}
{% for i in QUERIES %}
{% set quad, at = i // 4, i % 4 %}
            row_sum[{{ quad }}][{{ at }}] = row_sum[{{ quad }}][{{ at }}] * decay_{{ quad }}[{{ at }}]{% for n in VALUES %} + weights_{{ quad }}[{{ n }}][{{ at }}]{% endfor %};
{% for j in OWN %}
            weighted[{{ i }}][{{ j }}] *= decay_{{ quad }}[{{ at }}];
{% for n in VALUES %}
            weighted[{{ i }}][{{ j }}] = fma(vec4(weights_{{ quad }}[{{ n }}][{{ at }}]), value_{{ n }}[{{ j }}], weighted[{{ i }}][{{ j }}]);
{% endfor %}
{% endfor %}
{% endfor %}
        }
    }

    // One query is written out, in a loop that moves the others up, to keep the code short.
    for (var query = first_query; query < min(first_query + ROWS, piece.rows); query++) {
        finish(z, query, vec2(row_max[0].x, row_sum[0].x), weighted[0], lane);
{% for i in range(1, ROWS) %}
        weighted[{{ i - 1 }}] = weighted[{{ i }}];
{% endfor %}
{% for quad in QUADS %}
        row_max[{{ quad }}] = vec4(row_max[{{ quad }}].yzw, row_max[{{ QUADS | last }}].x);
        row_sum[{{ quad }}] = vec4(row_sum[{{ quad }}].yzw, row_sum[{{ QUADS | last }}].x);
{% endfor %}
    }
}
