// The points that the codes of an IQ format stand for. They are in a buffer, because a constant array would be copied
// for each lane on some drivers, and read one lane at a time on others.
{% if LATTICE_WORDS is defined and PAIRS %}
// llvmpipe 22 gathers from a uniform buffer without the branch for each lane that a storage buffer costs it.
@group(0) @binding({{ binding }}) var<uniform> lattice: array<vec4<u32>, {{ LATTICE_WORDS // 4 }}>;

fn point_at(number: u32) -> u32 {
    return lattice[number / 4u][number % 4u];
}
{% elif LATTICE_WORDS is defined %}
@group(0) @binding({{ binding }}) var<storage, read> lattice: array<u32>;

fn point_at(number: u32) -> u32 {
    return lattice[number];
}
{% else %}
@group(0) @binding({{ binding }}) var<storage, read> lattice: array<{{ "u64" if PAIRS else "vec2<u32>" }}>;

// The half of a point that a chunk's vec4 number `which` has.
fn half_of_point(number: u32, which: u32) -> u32 {
{% if PAIRS %}
    return u32(lattice[number] >> (which % 2u * 32u));
{% else %}
    let point = lattice[number];
    return select(point.x, point.y, which % 2u == 1u);
{% endif %}
}
{% endif %}

