// IQ1_M has six words for 256 values. The first four have the high 3 bits of each point, and the sign of its shift. Each half
// of the last two has four scales of 3 bits, and a quarter of an f16. A chunk's word has the low bytes of four points.
// dtype/blocks.wgsl explains the parts of this codec.

alias Wide_iq1_m = Chunk;

{% if OPERANDS is defined %}
fn header_words_iq1_m(number: u32) -> vec3<u32> {
    return number / 8u * 6u + vec3(number % 8u / 2u, 4u, 5u);
}

fn levels_iq1_m(chunk: Chunk, which: u32) -> u32 {
    let own = chunk.header.x >> (chunk.number % 2u * 16u + which / 2u * 4u);
    let point = byte_of(chunk.low.x, which / 2u) | ((own & 7u) << 8u);
    return shifted(half_of_point(point, which), (own & 8u) != 0u);
}

fn factors_iq1_m(chunk: Chunk, half: u32) -> vec2<f32> {
    let bytes = ((chunk.header.yz >> vec2(12u)) & vec2(15u)) | ((chunk.header.yz >> vec2(24u)) & vec2(0xf0u));
    let scales = select(chunk.header.y, chunk.header.z, (chunk.number & 4u) != 0u);
    let scale = odd(scales, (chunk.number & 2u) * 8u + chunk.number % 2u * 6u + half * 3u, 3u);
    return centered(half_of(bytes.x | (bytes.y << 8u), 0u) * 0.125 * scale, 16.0);
}

fn decode_wide_iq1_m(chunk: Chunk, which: u32) -> vec4<f32> {
    return scaled(bytes_of(levels_iq1_m(chunk, which)), factors_iq1_m(chunk, which / 4u));
}

{% endif %}
fn seeded_iq1_m(bits: vec4<u32>, words: vec4<u32>, exponent: u32) -> vec4<u32> {
    // The last word has the f16's sign and exponent.
    let halves = seeded_halves(bits, exponent, vec2(4u));
    let last = (bits & vec4(0x0fff0fffu)) | (halves & vec4(0xf0000000u)) | ((halves << vec4(4u)) & vec4(0xf000u));
    return select(bits, last, words % 6u == vec4(5u));
}
