// Fused attention's gradients, with the scores recomputed so that memory stays linear:
//   p[query, key] = exp2(score - row_max[query]) / row_sum[query]
//   d_score[query, key] = p * (d_out[query] . v[key] - d_out[query] . out[query])
//   d_q = scale * d_score k        d_k = scale * d_score^T q        d_v = p^T d_out
//
// One dispatch makes the queries' gradient, and another makes the keys' and values'. Each row then has one
// writer, and no atomics are needed. A kernel has rows of its own, along the piece's rows, and meets other
// rows, along its depth. With KEYS its own rows are keys and the others are queries. Without, it is the reverse.

{% include "attention/head.wgsl" %}

const KEYS = {{ KEYS | lower }};

// Each row has two vectors. Side A gives the score, and is q or k. Side B is d_out or v.
const SIDE_A = 0u;
const SIDE_B = 1u;

fn query_vec4(side: u32, z: u32, query: u32, col4: u32) -> vec4<f32> {
    let queries = select(piece.rows, piece.depth, KEYS);
    if side == SIDE_A {
        // It is scaled as in the forward pass, so that the scores come out the same.
        return in_head(load_q(place(piece.q, z, queries, query, col4)), col4) * (piece.options.scale * LOG2_E);
    }
    return in_head(load_d_out(place(piece.d_out, z, queries, query, col4)), col4);
}

fn key_vec4(side: u32, z: u32, key: u32, col4: u32) -> vec4<f32> {
    let keys = select(piece.depth, piece.rows, KEYS);
    if side == SIDE_A {
        return load_k(place(piece.k, z, keys, key, col4));
    }
    return load_v(place(piece.v, z, keys, key, col4));
}

fn own_vec4(side: u32, z: u32, row: u32, col4: u32) -> vec4<f32> {
    if KEYS {
        return key_vec4(side, z, row, col4);
    }
    return query_vec4(side, z, row, col4);
}

fn other_vec4(side: u32, z: u32, row: u32, col4: u32) -> vec4<f32> {
    if KEYS {
        return query_vec4(side, z, row, col4);
    }
    return key_vec4(side, z, row, col4);
}

// A query's row_max, 1 / row_sum, and d_out . out.
fn terms_of(z: u32, query: u32) -> vec4<f32> {
    return load_terms(place(piece.terms, z, select(piece.rows, piece.depth, KEYS), query, 0u));
}

// The other rows that any own row from `first` to `last` meets. A key that is padding meets no query.
fn others_met(z: u32, first: u32, last: u32) -> Span {
    if KEYS {
        return band_of(first, last, select(0u, piece.depth, first < unpadded_keys(z, piece.row_origin)));
    }
    return visible_keys(z, first, last);
}

struct Pairs {
    p: vec4<f32>,
    d_score: vec4<f32>,
}

// Pairs an own row with four others. The columns of `pair_terms` belong to the four pairs' queries.
fn pairs(met: Span, others: vec4<u32>, uncapped: vec4<f32>, d_p: vec4<f32>, pair_terms: mat4x4<f32>) -> Pairs {
    let by_kind = transpose(pair_terms);
    let score = capped(uncapped);
    let weight = exp2(min(score - by_kind[0], vec4(0.0))) * by_kind[1];
    let p = select(vec4(0.0), weight, in_span(met, others));
    return Pairs(p, p * (d_p - by_kind[2]) * cap_slope(score));
}

fn four_times(value: vec4<f32>) -> mat4x4<f32> {
    return mat4x4(value, value, value, value);
}

{% if KEYS %}
// `sum_a` is d_score^T q, and `sum_b` is p^T d_out.
fn store_result(z: u32, row: u32, col4: u32, sum_a: vec4<f32>, sum_b: vec4<f32>) {
    if row < piece.rows && col4 < HEAD4 {
        // The queries in the sum have the scale in them already.
        var total_k = sum_a * (1.0 / LOG2_E);
        var total_v = sum_b;
        if piece.first == 0u {
            total_k += load_sum_d_k(z, row, col4);
            total_v += load_sum_d_v(z, row, col4);
        }
        store_sum_d_k(z, row, col4, total_k, piece.last != 0u);
        store_sum_d_v(z, row, col4, total_v, piece.last != 0u);
    }
}
{% else %}
// `sum_a` is d_score k, and `sum_b` is not used.
fn store_result(z: u32, row: u32, col4: u32, sum_a: vec4<f32>, sum_b: vec4<f32>) {
    if row < piece.rows && col4 < HEAD4 {
        var total = sum_a * piece.options.scale;
        if piece.first == 0u {
            total += load_sum_d_q(z, row, col4);
        }
        store_sum_d_q(z, row, col4, total, piece.last != 0u);
    }
}
{% endif %}
