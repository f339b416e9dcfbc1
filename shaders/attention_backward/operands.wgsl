// Fused attention's gradients, with the scores recomputed so that memory stays linear:
//   p[query, key] = exp2(score - top[query]) / sum[query]
//   d_score[query, key] = p * (d_out[query] . v[key] - d_out[query] . out[query])
//   d_q = scale * d_score k        d_k = scale * d_score^T q        d_v = p^T d_out
//
// The queries' gradient and the keys' and values' are two kernels, so that each row has one writer and
// no atomics are needed. With KEYS a piece's rows are keys and its depth is queries; without, the reverse.
// Either way a row has two vectors: `a`, which gives the score, and `b`.

{% include "common/piece.wgsl" %}
{% set FIRST_INPUT = 2 if KEYS else 1 %}
{% set QUERY_START = "other_start" if KEYS else "own_start" %}
{% set KEY_START = "own_start" if KEYS else "other_start" %}

@group(0) @binding(1) var<storage, read_write> d_a: array<Stored>;
{% if KEYS %}
@group(0) @binding(2) var<storage, read_write> d_b: array<Stored>;
{% endif %}
{% for name in ["q", "k", "v", "key_lengths", "d_out", "terms"] %}
@group(0) @binding({{ FIRST_INPUT + loop.index }}) var<storage, read> {{ name }}: array<{{ "vec4<f32>" if name in ["key_lengths", "terms"] else "Stored" }}>;
const {{ name | upper }} = {{ FIRST_INPUT + loop.index0 }};
{% endfor %}

{% set SUMMED = ["d_a", "d_b"] if KEYS else ["d_a"] %}
{% include "common/partial.wgsl" %}
{% include "attention/loads.wgsl" %}

// Scaled as in the forward pass, so that the scores come out the same.
fn {{ "other" if KEYS else "own" }}_a(z: u32, row: u32, col4: u32) -> vec4<f32> {
    return in_head(widen(q[{{ QUERY_START }}(piece.views[Q], z, row) + clamp_col(col4)]), col4) * (piece.scale * LOG2_E);
}

fn {{ "other" if KEYS else "own" }}_b(z: u32, row: u32, col4: u32) -> vec4<f32> {
    return in_head(widen(d_out[{{ QUERY_START }}(piece.views[D_OUT], z, row) + clamp_col(col4)]), col4);
}

fn {{ "own" if KEYS else "other" }}_a(z: u32, row: u32, col4: u32) -> vec4<f32> {
    return widen(k[{{ KEY_START }}(piece.views[K], z, row) + clamp_col(col4)]);
}

fn {{ "own" if KEYS else "other" }}_b(z: u32, row: u32, col4: u32) -> vec4<f32> {
    return widen(v[{{ KEY_START }}(piece.views[V], z, row) + clamp_col(col4)]);
}

// A query's top, 1 / sum, and d_out . out.
fn load_terms(z: u32, query: u32) -> vec4<f32> {
    return terms[{{ QUERY_START }}(piece.views[TERMS], z, query)];
}

// The first and the end of the other rows that an own row meets.
fn meets(z: u32, row: u32) -> vec2<u32> {
    let key_length = u32(key_lengths[matrix_start(piece.views[KEY_LENGTHS], z)].x);
{% if KEYS %}
    let key = piece.row_origin + row;
    let first = select(0u, max(key, piece.depth_origin) - piece.depth_origin, piece.causal != 0u);
    return vec2(first, select(0u, piece.depth, key < key_length));
{% else %}
    return vec2(0u, keys_before(key_length, row));
{% endif %}
}

// The same for all own rows from `first` to `last` together.
fn all_meet(z: u32, first: u32, last: u32) -> vec2<u32> {
    return vec2(meets(z, first).x, max(meets(z, first).y, meets(z, last).y));
}

struct Pairs {
    p: vec4<f32>,
    d_score: vec4<f32>,
}

// An own row with four others. The columns of `pair_terms` belong to the four pairs' queries.
fn pairs(range: vec2<u32>, others: vec4<u32>, score: vec4<f32>, d_p: vec4<f32>, pair_terms: mat4x4<f32>) -> Pairs {
    let by_kind = transpose(pair_terms);
    let weight = exp2(min(score - by_kind[0], vec4(0.0))) * by_kind[1];
    let p = select(vec4(0.0), weight, (others >= vec4(range.x)) & (others < vec4(range.y)));
    return Pairs(p, p * (d_p - by_kind[2]));
}

fn store(z: u32, row: u32, col4: u32, sum_a: vec4<f32>, sum_b: vec4<f32>) {
    if row < piece.rows && col4 < HEAD4 {
        // The queries that the keys' gradient sums have the scale in them already.
        var total_a = sum_a * {{ "(1.0 / LOG2_E)" if KEYS else "piece.scale" }};
        if piece.first == 0u {
            total_a += earlier_d_a(z, row, col4);
        }
        write_d_a(z, row, col4, total_a, piece.last != 0u);
{% if KEYS %}
        var total_b = sum_b;
        if piece.first == 0u {
            total_b += earlier_d_b(z, row, col4);
        }
        write_d_b(z, row, col4, total_b, piece.last != 0u);
{% endif %}
    }
}
