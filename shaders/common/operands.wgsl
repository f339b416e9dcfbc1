// Each operand NAME has a binding and `load_NAME(at)`, and each output also has `store_NAME(at, value)`.
// They count in vec4s, and convert between the operand's type and f32. An input that the kernel lists in
// WIDE also has `load_wide_NAME(index)`, which counts in 128-bit loads and converts nothing.
// common/quantised.wgsl has the accessors of an operand in a block format.

{% for operand in OPERANDS %}
{% set name, dtype = operand.name, operand.dtype %}
{% if operand.bits %}
{% set binding = loop.index %}
{% include "common/quantised.wgsl" %}
{% elif name == "lattice" %}
{% set binding = loop.index %}
{% include "common/lattice.wgsl" %}
{% elif WIDE is defined and name in WIDE %}
@group(0) @binding({{ loop.index }}) var<storage, read> {{ name }}: array<Wide_{{ dtype }}>;

fn load_wide_{{ name }}(index: u32) -> Wide_{{ dtype }} {
    return {{ name }}[index];
}

fn load_{{ name }}(at: u32) -> vec4<f32> {
    return decode_wide_{{ dtype }}({{ name }}[at / {{ operand.load_len // 4 }}u], at % {{ operand.load_len // 4 }}u);
}

{% else %}
@group(0) @binding({{ loop.index }}) var<storage, {{ "read" if operand.access == "read" else "read_write" }}> {{ name }}: array<Stored_{{ dtype }}>;

fn load_{{ name }}(at: u32) -> vec4<f32> {
    return decode_{{ dtype }}({{ name }}[at]);
}

{% endif %}
{% if operand.access != "read" and not operand.bits %}
fn store_{{ name }}(at: u32, value: vec4<f32>) {
    {{ name }}[at] = encode_{{ dtype }}(value);
}

{% endif %}
{% endfor %}
{% set SUMS = OPERANDS | selectattr("access", "eq", "accumulate") | list %}
{% if SUMS | selectattr("is_carried") | list %}
// A type narrower than f32 would round a sum after every piece, so unfinished sums are also kept here.
@group(0) @binding({{ OPERANDS | length + 1 }}) var<storage, read_write> carry: array<vec4<f32>>;

fn carry_index(output: u32, z: u32, row: u32, col4: u32) -> u32 {
    let matrices = piece.outer.x * piece.outer.y * piece.outer.z;
    return ((output * matrices + z) * piece.rows + row) * vec4s(piece.cols) + col4;
}

{% endif %}
{% for sum in SUMS %}
// A reduction may take several pieces. `load_sum_NAME` gives what the earlier ones left, and
// `store_sum_NAME` leaves the new total.
fn load_sum_{{ sum.name }}(z: u32, row: u32, col4: u32) -> vec4<f32> {
{% if sum.is_carried %}
    return carry[carry_index({{ loop.index0 }}u, z, row, col4)];
{% else %}
    return load_{{ sum.name }}(row_start(piece.{{ sum.name }}, z, row) + col4);
{% endif %}
}

fn store_sum_{{ sum.name }}(z: u32, row: u32, col4: u32, total: vec4<f32>, finished: bool) {
    store_{{ sum.name }}(row_start(piece.{{ sum.name }}, z, row) + col4, total);
{% if sum.is_carried %}
    if !finished {
        carry[carry_index({{ loop.index0 }}u, z, row, col4)] = total;
    }
{% endif %}
}

{% endfor %}
