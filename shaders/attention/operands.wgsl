// out[query] = sum over the visible keys of softmax(scale * q[query] . k[key]) * v[key]
// What every structure shares. A piece's rows are queries, its depth is keys, and its columns are the
// whole head: HEAD4 vec4s.
//
// Scores are in base 2, ready for exp2. Every piece leaves the finished attention over the keys so far
// in `out`, and in `stats` the largest score and the sum of exp2(score - largest). The next range of
// keys resumes from those, and together they are the log-sum-exp.

{% include "common/piece.wgsl" %}

@group(0) @binding(1) var<storage, read_write> out: array<Stored>;
@group(0) @binding(2) var<storage, read_write> stats: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read> q: array<Stored>;
@group(0) @binding(4) var<storage, read> k: array<Stored>;
@group(0) @binding(5) var<storage, read> v: array<Stored>;
@group(0) @binding(6) var<storage, read> key_lengths: array<vec4<f32>>;

{% set SUMMED = ["out"] %}
{% include "common/partial.wgsl" %}
{% include "attention/loads.wgsl" %}

fn load_q(z: u32, query: u32, col4: u32) -> vec4<f32> {
    return in_head(widen(q[own_start(piece.views[2], z, query) + clamp_col(col4)]), col4) * (piece.scale * LOG2_E);
}

fn load_k(z: u32, key: u32, col4: u32) -> vec4<f32> {
    return widen(k[other_start(piece.views[3], z, key) + clamp_col(col4)]);
}

fn load_v(z: u32, key: u32, col4: u32) -> vec4<f32> {
    return widen(v[other_start(piece.views[4], z, key) + clamp_col(col4)]);
}

// How many of this piece's keys a query sees.
fn visible_keys(z: u32, query: u32) -> u32 {
    return keys_before(u32(key_lengths[matrix_start(piece.views[5], z)].x), query);
}

// The largest score and the sum that earlier pieces left.
fn resume_stats(z: u32, query: u32) -> vec2<f32> {
    var resumed = vec2(FLOOR, 0.0);
    if piece.first == 0u {
        resumed = stats[own_start(piece.views[1], z, query)].xy;
    }
    return resumed;
}

fn store_stats(z: u32, query: u32, top: f32, sum: f32) {
    if query < piece.rows {
        stats[own_start(piece.views[1], z, query)] = vec4(top, sum, 0.0, 0.0);
    }
}

// How much the earlier pieces' output and this piece's weighted values count in the new output.
fn shares(resumed: vec2<f32>, top: f32, sum: f32) -> vec2<f32> {
    return vec2(resumed.y * exp2(resumed.x - top), 1.0) / sum;
}

fn store_out(z: u32, query: u32, col4: u32, weighted: vec4<f32>, share: vec2<f32>) {
    if query < piece.rows && col4 < HEAD4 {
        var total = weighted * share.y;
        if piece.first == 0u {
            total = fma(earlier_out(z, query, col4), vec4(share.x), total);
        }
        write_out(z, query, col4, total, piece.last != 0u);
    }
}
