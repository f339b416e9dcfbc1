// The contents that `fill` gives a buffer and `check` expects of it: evenly spread values that depend on
// the buffer's seed and the index. They double as the workload's inputs and weights.

{% include "common/codecs.wgsl" %}
struct Slice {
    start: u32, // in vec4s
    end: u32,
    seed: u32,
    center: f32,
    radius: f32,
}

@group(0) @binding(0) var<uniform> slice: Slice;

const LANES = {{ LANES }}u;
const VEC4S = {{ VEC4S }}u;

// The finaliser of MurmurHash3.
fn mix_bits(input: vec4<u32>) -> vec4<u32> {
    let a = (input ^ (input >> vec4(16u))) * 0x85ebca6bu;
    let b = (a ^ (a >> vec4(13u))) * 0xc2b2ae35u;
    return b ^ (b >> vec4(16u));
}

// Either the center or the radius is zero and the integer has 25 bits, so the result is rounded at most
// once, and both shaders get the same bits however the driver contracts them.
fn spread(bits: vec4<u32>) -> vec4<u32> {
    return bitcast<vec4<u32>>(slice.center + vec4<f32>(bitcast<vec4<i32>>(bits) >> vec4(7u)) * (slice.radius / 16777216.0));
}

fn pattern(index: u32) -> vec4<u32> {
    let bits = mix_bits(((4u * index + vec4(0u, 1u, 2u, 3u)) * 0x9e3779b1u) ^ vec4(slice.seed));
{% if STORED.bits %}
    // Any bits will do as quants. They fill the start of each pack, and the headers follow.
    let past_quants = index % {{ STORED.pack_vec4s }}u - {{ 16 * STORED.bits }}u;
    let headers = seeded_{{ STORED.dtype }}(bits, 4u * past_quants + vec4(0u, 1u, 2u, 3u), bitcast<u32>(slice.radius) >> 23u);
    return select(bits, headers, past_quants < {{ STORED.pack_vec4s }}u);
{% else %}
    return pack_{{ STORED.dtype }}(spread(bits), spread(bits << vec4(16u)));
{% endif %}
}

// Lanes past the end redo the last vec4, which is cheaper than a branch around each access.
fn index_of(group: u32, step: u32, lane: u32) -> u32 {
    return min(slice.start + (group * VEC4S + step) * LANES + lane, slice.end - 1u);
}
