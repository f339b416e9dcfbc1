// Merging attention over several sets of keys. Each set's share is its sum of exponentials.

struct Merged {
    total: vec4<f32>,
    row_max: f32,
    sum: f32,
}

fn merge(a: Merged, b: Merged) -> Merged {
    let row_max = max(a.row_max, b.row_max);
    let shares = exp2(vec2(a.row_max, b.row_max) - row_max);
    return Merged(a.total * shares.x + b.total * shares.y, row_max, dot(vec2(a.sum, b.sum), shares));
}

// A sampled step may find noise in the stats, and the sum must stay positive.
fn merged_of(attended: vec4<f32>, stats: vec4<f32>) -> Merged {
    return Merged(attended * abs(stats.y), stats.x, abs(stats.y));
}

// Lets the head's sink take its share, applies any gate, and stores the result beside those of the other heads.
fn store_merged(z: u32, token: u32, head: u32, col4: u32, of_keys: Merged) {
{% if operand("sinks") %}
    let sink = element_of(load_sinks(piece.sinks.start + head / 4u), head) * LOG2_E;
    let merged = merge(of_keys, Merged(vec4(0.0), sink, 1.0));
{% else %}
    let merged = of_keys;
{% endif %}
    let at = head * vec4s(piece.cols) + col4;
    var result = merged.total / max(merged.sum, 1e-30);
{% if operand("gate") %}
    result *= sigmoid(load_gate(row_start(piece.gate, z, token) + at));
{% endif %}
    store_out(row_start(piece.out, z, token) + at, result);
}
