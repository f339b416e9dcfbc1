// IQ2_XS has five halves of words for 256 values: an f16, and then a scale of 4 bits for each 16 values. The code of eight
// values is a point in 9 bits, and seven signs.
// dtype/blocks.wgsl explains the parts of this codec.

alias Wide_iq2_xs = Chunk;

{% if OPERANDS is defined %}
fn header_words_iq2_xs(number: u32) -> vec3<u32> {
    return (number / 8u * 5u + vec3(0u, 1u + number % 8u / 2u, 0u)) / 2u;
}

fn levels_iq2_xs(chunk: Chunk, which: u32) -> u32 {
    let code = pick(chunk.low, which / 4u) >> (which / 2u % 2u * 16u);
    return with_signs(half_of_point(code & 511u, which), signs_of(code >> 9u, which));
}

fn factors_iq2_xs(chunk: Chunk, half: u32) -> vec2<f32> {
    return iq2_factors(chunk, chunk.header.y, half);
}

fn decode_wide_iq2_xs(chunk: Chunk, which: u32) -> vec4<f32> {
    return scaled_signed(levels_iq2_xs(chunk, which), factors_iq2_xs(chunk, which / 4u).x);
}

{% endif %}
fn seeded_iq2_xs(bits: vec4<u32>, words: vec4<u32>, exponent: u32) -> vec4<u32> {
    return seeded_header(bits, words, seeded_halves(bits, exponent, vec2(6u)), 5u, 0u, 0xffffffffu);
}
