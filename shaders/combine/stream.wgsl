// out[token, head, col] = sum over runs of share * x[head, run, col] / (sum of the shares + the sink's share)
// A run's share is its sum of exponentials, from `stats`. A chunk of tokens has one run, and one token has many.

{% include "common/piece.wgsl" %}

struct Options {
    first_head: u32,
    group_size: u32,
    runs: u32,
}

@compute @workgroup_size(32, LANES / 32u)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.y >= piece.rows || id.x >= vec4s(piece.cols) {
        return;
    }
    let head = piece.options.first_head + dot(outer_index(id.z), vec3(0u, piece.options.group_size, 1u));
    let stats_start = row_start(piece.stats, id.z, id.y);
    let x_start = row_start(piece.x, id.z, id.y) + id.x;
{% if SINKS %}
    var row_max = element_of(load_sinks(piece.sinks.start + head / 4u), head) * LOG2_E;
    var sum = 1.0;
{% else %}
    var row_max = FLOOR;
    var sum = 0.0;
{% endif %}
    var total = vec4(0.0);
    for (var run = 0u; run < piece.options.runs; run++) {
        let of_run = load_stats(stats_start + run * piece.stats.row_stride).xy;
        let new_max = max(row_max, of_run.x);
        // A sampled step may find noise here, and the sum must stay positive.
        let shares = exp2(vec2(row_max, of_run.x) - new_max) * vec2(1.0, abs(of_run.y));
        total = total * shares.x + load_x(x_start + run * piece.x.row_stride) * shares.y;
        sum = sum * shares.x + shares.y;
        row_max = new_max;
    }
    store_out(row_start(piece.out, id.z, id.y) + head * vec4s(piece.cols) + id.x, total / max(sum, 1e-30));
}
