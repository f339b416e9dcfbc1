// The points that the codes of an IQ format stand for. They are in a buffer, because a constant array would be copied
// for each lane on some drivers, and read one lane at a time on others.
{% set POINT = "u32" if POINT_LEN == 4 else "u64" if PAIRS else "vec2<u32>" %}
{% if UNIFORM_LATTICE %}
{% set IN_A_VECTOR = 16 // POINT_LEN %}
@group(0) @binding({{ binding }}) var<uniform> lattice: array<vec{{ IN_A_VECTOR }}<{{ POINT }}>, {{ POINTS // IN_A_VECTOR }}>;

fn point_at(number: u32) -> {{ POINT }} {
    return lattice[number / {{ IN_A_VECTOR }}u][number % {{ IN_A_VECTOR }}u];
}
{% else %}
@group(0) @binding({{ binding }}) var<storage, read> lattice: array<{{ POINT }}>;

fn point_at(number: u32) -> {{ POINT }} {
    return lattice[number];
}
{% endif %}
{% if POINT_LEN == 8 %}

// The half of a point that a chunk's vec4 number `which` has.
fn half_of_point(number: u32, which: u32) -> u32 {
    let point = point_at(number);
{% if PAIRS %}
    return u32(point >> (which % 2u * 32u));
{% else %}
    return select(point.x, point.y, which % 2u == 1u);
{% endif %}
}
{% endif %}

