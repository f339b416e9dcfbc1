// IQ2_XXS has an f16 for 256 values. A chunk's first word has four points of eight values. Its second has seven signs for
// each, and a scale of 4 bits.
// dtype/blocks.wgsl explains the parts of this codec.

alias Wide_iq2_xxs = Chunk;

{% if OPERANDS is defined %}
fn header_words_iq2_xxs(number: u32) -> vec3<u32> {
    return vec3(number / 16u);
}

fn levels_iq2_xxs(chunk: Chunk, which: u32) -> u32 {
    let signs = signs_of(chunk.low.y >> (which / 2u * 7u), which);
    return with_signs(half_of_point(byte_of(chunk.low.x, which / 2u), which), signs);
}

fn factors_iq2_xxs(chunk: Chunk, half: u32) -> vec2<f32> {
    return vec2(half_of(chunk.header.x, chunk.number / 8u) * 0.125 * odd(chunk.low.y, 28u, 4u), 0.0);
}

fn decode_wide_iq2_xxs(chunk: Chunk, which: u32) -> vec4<f32> {
    return scaled_signed(levels_iq2_xxs(chunk, which), factors_iq2_xxs(chunk, which / 4u).x);
}

{% endif %}
fn seeded_iq2_xxs(bits: vec4<u32>, words: vec4<u32>, exponent: u32) -> vec4<u32> {
    return seeded_halves(bits, exponent, vec2(6u));
}
