// out[token, col] = silu(sum over tap of weight[tap, col] * x[token + tap - (TAPS - 1), col])
// The tokens before the piece's first are in `state`, which then gets the piece's last.
//
// The lanes form lines of 32, and each line slides along its own run of tokens. Only the first line touches the state.

{% include "common/piece.wgsl" %}

struct Options {
    is_fresh: u32, // 1 if the sequence starts here, so that the state counts as zero
}

const KEPT = {{ TAPS - 1 }}u;

// The row of this number, counted from the state's first.
fn row_at(z: u32, row: u32, col4: u32) -> vec4<f32> {
    if row >= KEPT {
        return load_x(row_start(piece.x, z, row - KEPT) + col4);
    }
    return select(load_state(row_start(piece.state, z, row) + col4), vec4(0.0), piece.options.is_fresh == 1u);
}

@compute @workgroup_size(32, LANES / 32u)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let run = max((piece.depth + LANES / 32u - 1u) / (LANES / 32u), KEPT);
    let first = id.y * run;
    if id.x >= vec4s(piece.cols) || first >= piece.depth {
        return;
    }
{% for tap in range(TAPS) %}
    let weight_{{ tap }} = load_weight(row_start(piece.weight, 0u, {{ tap }}u) + id.x);
{% endfor %}
{% for tap in range(TAPS - 1) %}
    var x_{{ tap }} = row_at(id.z, first + {{ tap }}u, id.x);
{% endfor %}
    if id.y == 0u {
{% for tap in range(TAPS - 1) %}
        let kept_{{ tap }} = row_at(id.z, piece.depth + {{ tap }}u, id.x);
{% endfor %}
{% for tap in range(TAPS - 1) %}
        store_state(row_start(piece.state, id.z, {{ tap }}u) + id.x, kept_{{ tap }});
{% endfor %}
    }

    let x_start = matrix_start(piece.x, id.z) + id.x;
    let out_start = matrix_start(piece.out, id.z) + id.x;
    let end = min(first + run, piece.depth);
    // Four tokens at a time, so that their loads are in flight together.
    for (var token = first; token < end; token += 4u) {
{% for n in range(4) %}
        let new_{{ n }} = load_x(x_start + min(token + {{ n }}u, end - 1u) * piece.x.row_stride);
{% endfor %}
{% for n in range(4) %}
        let sum_{{ n }} = {% for tap in range(TAPS - 1) %}weight_{{ tap }} * x_{{ tap }} + {% endfor %}weight_{{ TAPS - 1 }} * new_{{ n }};
        if token + {{ n }}u < end {
            store_out(out_start + (token + {{ n }}u) * piece.out.row_stride, sum_{{ n }} * sigmoid(sum_{{ n }}));
        }
{% for tap in range(TAPS - 1) %}
        x_{{ tap }} = {{ "new_" ~ n if loop.last else "x_" ~ (tap + 1) }};
{% endfor %}
{% endfor %}
    }
}
