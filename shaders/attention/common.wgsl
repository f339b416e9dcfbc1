// out[query] = sum over the visible keys of softmax(scale * q[query] . k[key]) * v[key]
// What all forward kernels share. A piece's rows are queries, and its depth is keys.
//
// Scores are in base 2, ready for exp2. Every piece leaves in `out` the finished attention over the keys so far.
// In `stats` it leaves each query's largest score, row_max, and its sum of exp2(score - row_max). The piece
// with the next keys resumes from those.

{% include "attention/head.wgsl" %}

// The row_max of a query that has seen no key. It is far above FLOOR, so a hidden key still gets no weight.
const NO_SCORE = -5.0e29;

fn query_vec4(z: u32, query: u32, col4: u32) -> vec4<f32> {
    return in_head(load_q(place(piece.q, z, piece.rows, query, col4)), col4) * (piece.options.scale * LOG2_E);
}

fn key_vec4(z: u32, key: u32, col4: u32) -> vec4<f32> {
    return load_k(place(piece.k, z, piece.depth, key, col4));
}

fn value_vec4(z: u32, key: u32, col4: u32) -> vec4<f32> {
    return load_v(place(piece.v, z, piece.depth, key, col4));
}

// The row_max and the sum that earlier pieces left.
fn resume_stats(z: u32, query: u32) -> vec2<f32> {
    var resumed = vec2(NO_SCORE, 0.0);
    if piece.first == 0u {
        resumed = load_stats(place(piece.stats, z, piece.rows, query, 0u)).xy;
    }
    return resumed;
}

fn save_stats(z: u32, query: u32, row_max: f32, row_sum: f32) {
    if query < piece.rows {
        store_stats(row_start(piece.stats, z, query), vec4(row_max, row_sum, 0.0, 0.0));
    }
}

// How much the earlier pieces' output and this piece's weighted values count in the new output. The sum is at
// least 1, unless the query has seen no key and its output is zero.
fn shares(resumed: vec2<f32>, row_max: f32, row_sum: f32) -> vec2<f32> {
    return vec2(resumed.y * exp2(resumed.x - row_max), 1.0) / max(row_sum, 0.5);
}

fn store_result(z: u32, query: u32, col4: u32, weighted: vec4<f32>, share: vec2<f32>) {
    if query < piece.rows && col4 < VALUE4 {
        var total = weighted * share.y;
        if piece.first == 0u {
            total = fma(load_sum_out(z, query, col4), vec4(share.x), total);
        }
        store_sum_out(z, query, col4, total, piece.last != 0u);
    }
}
