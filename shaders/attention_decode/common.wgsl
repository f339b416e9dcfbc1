// Attention of ROWS queries that share a KV head, over one run of its keys. attention/common.wgsl describes `out`
// and `stats`. Here `out` has a row for each run, which ends with its stats. A run goes on in the next piece if the
// cache is cut within it.
// The last key is the new token's own, which is not in the cache yet, and is left to the op `append_combine`.

{% set WIDE, HEADS = ["k", "v"], ["q"] %}
{% include "common/piece.wgsl" %}
{% include "common/cap.wgsl" %}
{% include "append/heads.wgsl" %}

struct Options {
    first_head: u32,
    group_size: u32,
    run: u32,
    first_run: u32,
    most_runs: u32,
    cached_keys: u32,
    scale: f32,
    cap: f32,
    position: u32,
    rotated: u32,
    pairs: u32,
    log2_base: f32,
    eps: f32,
    weight_offset: f32,
}

const NO_SCORE = -5.0e29;
const ROWS = {{ ROWS }}u;
const HEAD4 = {{ HEAD4 }}u;

fn run_start(z: u32) -> u32 {
    return (piece.options.first_run + outer_index(z).z) * piece.options.run;
}

// Where the run starts and ends among the piece's keys.
fn keys_of_run(z: u32) -> vec2<u32> {
    let ends = min(run_start(z) + vec2(0u, piece.options.run), vec2(piece.options.cached_keys));
    return clamp(ends, vec2(piece.depth_origin), vec2(piece.depth_origin + piece.depth)) - piece.depth_origin;
}

// Where a query starts in `q`. Those past the last one repeat it.
fn query_start(z: u32, query: u32) -> u32 {
    let head = piece.options.first_head + outer_index(z).y * piece.options.group_size + min(query, piece.rows - 1u);
    return matrix_start(piece.q, z) + head * HEAD4;
}

// Every run norms and rotates the queries, and the first one of a piece keeps them.
fn keep_query(z: u32, query: u32, col4: u32, values: vec4<f32>) {
    if outer_index(z).z == 0u && query < piece.rows {
        store_queries(row_start(piece.queries, z, query) + col4, values);
    }
}

fn resumes(z: u32) -> bool {
    return run_start(z) < piece.depth_origin;
}

// The run's row for a query.
fn row_of_run(z: u32, query: u32) -> u32 {
    return row_start(piece.out, z, query * piece.options.most_runs);
}
