// A reduction may take several pieces, and each adds to what the earlier ones left. An f32 output holds
// that itself. An f16 output would round it every time, so it is kept in an f32 carry as well.

{% if HALF %}
@group(0) @binding({{ BUFFERS }}) var<storage, read_write> carry: array<vec4<f32>>;

fn carry_index(output: u32, z: u32, row: u32, col4: u32) -> u32 {
    let matrices = piece.outer.x * piece.outer.y * piece.outer.z;
    return ((output * matrices + z) * piece.rows + row) * vec4s(piece.cols) + col4;
}
{% endif %}

{% for name in SUMMED %}
fn earlier_{{ name }}(z: u32, row: u32, col4: u32) -> vec4<f32> {
{% if HALF %}
    return carry[carry_index({{ loop.index0 }}u, z, row, col4)];
{% else %}
    return widen({{ name }}[row_start(piece.views[{{ loop.index0 }}], z, row) + col4]);
{% endif %}
}

fn write_{{ name }}(z: u32, row: u32, col4: u32, total: vec4<f32>, finished: bool) {
    {{ name }}[row_start(piece.views[{{ loop.index0 }}], z, row) + col4] = narrow(total);
{% if HALF %}
    if !finished {
        carry[carry_index({{ loop.index0 }}u, z, row, col4)] = total;
    }
{% endif %}
}
{% endfor %}
