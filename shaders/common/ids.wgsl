// The row of a table that a token looks up: from a tensor of ids with GIVEN, or else from its position.
// `index` counts from the piece's first token, and `origin` is that token's number.

{% if GIVEN %}
@group(0) @binding(3) var<storage, read> ids: array<vec4<f32>>;
{% endif %}

fn id_of(origin: u32, index: u32) -> u32 {
{% if GIVEN %}
    let table_rows = piece.counts.w;
    return min(u32(abs(ids[piece.views[2].start + index].x)), table_rows - 1u);
{% else %}
    let period = piece.counts.x;
    let stride = piece.counts.y;
    let offset = piece.counts.z;
    return (origin + index) % period * stride + offset;
{% endif %}
}
