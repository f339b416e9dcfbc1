// The heads of queries and keys in serving, which are normed and rotated as they are loaded. The kernel lists in HEADS
// the operands that it treats so, and ends its `Options` with the fields of `Turning` in src/compute/ops/append/.

{% include "heads/rotary.wgsl" %}

const NORMED = {{ NORMED | lower }};

// What a head is still to be multiplied by, given the sum of its squares.
fn norm_factor(squares: f32) -> f32 {
    return select(1.0, inverseSqrt(squares / f32(piece.cols) + piece.options.eps), NORMED);
}

{% for name in HEADS %}
fn weighted_{{ name }}(start: u32, col4: u32) -> vec4<f32> {
{% if NORMED %}
    return load_{{ name }}(start + col4) * (load_{{ name }}_weight(piece.{{ name }}_weight.start + col4) + piece.options.weight_offset);
{% else %}
    return load_{{ name }}(start + col4);
{% endif %}
}

fn squares_of_{{ name }}(at: u32) -> f32 {
    return select(0.0, dot(load_{{ name }}(at), load_{{ name }}(at)), NORMED);
}

// One vec4 of the head that begins at `start`. No load is behind a branch, so all of them are in flight together.
fn rotated_{{ name }}(start: u32, col4: u32, position: u32) -> vec4<f32> {
    var values = weighted_{{ name }}(start, col4);
{% if ROTARY %}
{% for i in range(4) %}
    let col_{{ i }} = 4u * col4 + {{ i }}u;
{% if i == 0 or not ALIGNED %}
    let at_{{ i }} = select(col_{{ i }}, partner_of(col_{{ i }}), is_rotated(col_{{ i }}));
    let partners_{{ i }} = weighted_{{ name }}(start, at_{{ i }} / 4u);
{% endif %}
    let partner_{{ i }} = {{ "partners_0[" ~ i ~ "]" if ALIGNED else "element_of(partners_" ~ i ~ ", at_" ~ i ~ ")" }};
    values[{{ i }}] = select(values[{{ i }}], rotate(values[{{ i }}], partner_{{ i }}, position, col_{{ i }}, false), is_rotated(col_{{ 0 if ALIGNED else i }}));
{% endfor %}
{% endif %}
    return values;
}

{% endfor %}