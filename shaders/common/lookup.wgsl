// Which row of a table a token looks up. `Lookup` in src/compute/tensor/lookup.rs has the same rule.

struct Options {
    period: u32,
    stride: u32,
    offset: u32,
    table_rows: u32,
    scale: f32,
    sinusoid_period: u32,
    first_position: u32,
}

// `index` counts from the piece's first token, and `position` is the token's number modulo the period.
fn id_of(index: u32, position: u32) -> u32 {
{% if GIVEN %}
    return min(u32(abs(load_ids(piece.ids.start + index).x)), piece.options.table_rows - 1u);
{% elif REPEATED %}
    return (piece.row_origin + index) / piece.options.period;
{% else %}
    return position * piece.options.stride + piece.options.offset;
{% endif %}
}
