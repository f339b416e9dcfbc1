// IQ1_S has nine halves of words for 256 values: an f16, and then one for each chunk. That has the high 3 bits of four
// points, a scale of 3 bits, and the sign of a shift. The chunk's word has the points' low bytes.
// dtype/blocks.wgsl explains the parts of this codec.

alias Wide_iq1_s = Chunk;

{% if OPERANDS is defined %}
fn header_words_iq1_s(number: u32) -> vec3<u32> {
    return (number / 8u * 9u + vec3(0u, 1u + number % 8u, 0u)) / 2u;
}

fn levels_iq1_s(chunk: Chunk, which: u32) -> u32 {
    let own = chunk.header.y >> ((chunk.number / 8u + 1u + chunk.number) % 2u * 16u);
    let point = byte_of(chunk.low.x, which / 2u) | (extractBits(own, which / 2u * 3u, 3u) << 8u);
    return shifted(half_of_point(point, which), (own & 0x8000u) != 0u);
}

fn factors_iq1_s(chunk: Chunk, half: u32) -> vec2<f32> {
    let block = chunk.number / 8u;
    let scale = odd(chunk.header.y, (block + 1u + chunk.number) % 2u * 16u + 12u, 3u);
    return centered(half_of(chunk.header.x, block) * 0.125 * scale, 16.0);
}

fn decode_wide_iq1_s(chunk: Chunk, which: u32) -> vec4<f32> {
    return scaled(bytes_of(levels_iq1_s(chunk, which)), factors_iq1_s(chunk, which / 4u));
}

{% endif %}
fn seeded_iq1_s(bits: vec4<u32>, words: vec4<u32>, exponent: u32) -> vec4<u32> {
    return seeded_header(bits, words, seeded_halves(bits, exponent, vec2(4u)), 9u, 0u, 0xffffffffu);
}
