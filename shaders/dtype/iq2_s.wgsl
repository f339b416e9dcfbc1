// IQ2_S has nine halves of words for 256 values: an f16, four with the high 2 bits of each point, and four with a scale of
// 4 bits for each 16 values. A chunk has a word with the low bytes of four points, and a word of signs.
// dtype/blocks.wgsl explains the parts of this codec.

alias Wide_iq2_s = Chunk;

{% if OPERANDS is defined %}
fn header_words_iq2_s(number: u32) -> vec3<u32> {
    return (number / 8u * 9u + vec3(0u, 1u + number % 8u / 2u, 5u + number % 8u / 2u)) / 2u;
}

fn levels_iq2_s(chunk: Chunk, which: u32) -> u32 {
    let high = byte_of(chunk.header.y, chunk.number / 8u * 2u + 2u + chunk.number) >> (which & 6u);
    let point = byte_of(chunk.low.x, which / 2u) | ((high & 3u) << 8u);
    return with_signs(half_of_point(point, which), chunk.more.x >> (4u * which));
}

fn factors_iq2_s(chunk: Chunk, half: u32) -> vec2<f32> {
    return iq2_factors(chunk, chunk.header.z, half);
}

fn decode_wide_iq2_s(chunk: Chunk, which: u32) -> vec4<f32> {
    return scaled_signed(levels_iq2_s(chunk, which), factors_iq2_s(chunk, which / 4u).x);
}

{% endif %}
fn seeded_iq2_s(bits: vec4<u32>, words: vec4<u32>, exponent: u32) -> vec4<u32> {
    return seeded_header(bits, words, seeded_halves(bits, exponent, vec2(6u)), 9u, 0u, 0xffffffffu);
}
