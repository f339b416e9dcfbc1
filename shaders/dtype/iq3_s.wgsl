// IQ3_S has seven halves of words for 256 values: an f16, four with the ninth bit of each point, and two with a scale of
// 4 bits for each chunk. A chunk has two words with the low bytes of eight points, and a word of signs.
// dtype/blocks.wgsl explains the parts of this codec.

alias Wide_iq3_s = Chunk;

{% if OPERANDS is defined %}
fn header_words_iq3_s(number: u32) -> vec3<u32> {
    return (number / 8u * 7u + vec3(0u, 1u + number % 8u / 2u, 5u + number % 8u / 4u)) / 2u;
}

fn levels_iq3_s(chunk: Chunk, which: u32) -> u32 {
    let high = byte_of(chunk.header.y, chunk.number / 8u * 2u + 2u + chunk.number) >> which;
    let point = byte_of(pick(chunk.low, which / 4u), which) | ((high & 1u) << 8u);
    return with_signs(point_at(point), chunk.more.x >> (4u * which));
}

fn factors_iq3_s(chunk: Chunk, half: u32) -> vec2<f32> {
    let block = chunk.number / 8u;
    return vec2(half_of(chunk.header.x, block) * odd(chunk.header.z, (4u * block + 4u + chunk.number) % 8u * 4u, 4u), 0.0);
}

fn decode_wide_iq3_s(chunk: Chunk, which: u32) -> vec4<f32> {
    return scaled_signed(levels_iq3_s(chunk, which), factors_iq3_s(chunk, which / 4u).x);
}

{% endif %}
fn seeded_iq3_s(bits: vec4<u32>, words: vec4<u32>, exponent: u32) -> vec4<u32> {
    return seeded_header(bits, words, seeded_halves(bits, exponent, vec2(8u)), 7u, 0u, 0xffffffffu);
}
