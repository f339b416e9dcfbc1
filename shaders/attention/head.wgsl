// What attention's forward and backward kernels share. A piece's columns are the whole head, HEAD4 vec4s.

{% include "common/piece.wgsl" %}
{% include "common/band.wgsl" %}
{% include "common/cap.wgsl" %}

struct Options {
    band: vec2<i32>,
    scale: f32,
    cap: f32,
{% if IN_RUNS %}
    run: u32,
    first_run: u32,
{% endif %}
}

const HEAD4 = {{ HEAD4 }}u;
// A value may be only the start of its row.
const VALUE4 = {{ VALUE4 }}u;

// Where a vec4 lies in an operand of which the piece has `count` rows. Rows and columns past the end repeat
// the last one, so that loads need no branch.
fn place(view: View, z: u32, count: u32, row: u32, col4: u32) -> u32 {
    return row_start(view, z, min(row, count - 1u)) + min(col4, HEAD4 - 1u);
}

// Zeroes the values past the head's end. One side of each dot product does this, to cancel the other's padding.
fn in_head(value: vec4<f32>, col4: u32) -> vec4<f32> {
    return select(vec4(0.0), value, before(4u * col4, piece.cols));
}

// How many of a sequence's keys from number `origin` on are not padding.
fn unpadded_keys(z: u32, origin: u32) -> u32 {
    return max(u32(load_key_lengths(matrix_start(piece.key_lengths, z)).x), origin) - origin;
}

// The keys that any query from `first` to `last` sees, in a piece whose rows are queries. With IN_RUNS, each layer of
// the grid sees only its own run of them.
fn visible_keys(z: u32, first: u32, last: u32) -> Span {
    let count = min(piece.depth, unpadded_keys(z, piece.depth_origin));
{% if IN_RUNS %}
    let ends = (piece.options.first_run + outer_index(z).z + vec2(0u, 1u)) * piece.options.run;
    let within = clamp(ends, vec2(piece.depth_origin), vec2(piece.depth_origin + count)) - piece.depth_origin;
    return Span(within.x, within.y);
{% else %}
    return band_of(first, last, count);
{% endif %}
}
