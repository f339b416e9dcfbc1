// IQ3_XXS has an f16 for 256 values. A chunk has two words with eight points of four values, and a word with seven signs
// for each two of those, and a scale of 4 bits.
// dtype/blocks.wgsl explains the parts of this codec.

alias Wide_iq3_xxs = Chunk;

{% if OPERANDS is defined %}
fn header_words_iq3_xxs(number: u32) -> vec3<u32> {
    return vec3(number / 16u);
}

fn levels_iq3_xxs(chunk: Chunk, which: u32) -> u32 {
    let signs = signs_of(chunk.more.x >> (which / 2u * 7u), which);
    return with_signs(point_at(byte_of(pick(chunk.low, which / 4u), which)), signs);
}

fn factors_iq3_xxs(chunk: Chunk, half: u32) -> vec2<f32> {
    return vec2(half_of(chunk.header.x, chunk.number / 8u) * 0.25 * odd(chunk.more.x, 28u, 4u), 0.0);
}

fn decode_wide_iq3_xxs(chunk: Chunk, which: u32) -> vec4<f32> {
    return scaled_signed(levels_iq3_xxs(chunk, which), factors_iq3_xxs(chunk, which / 4u).x);
}

{% endif %}
fn seeded_iq3_xxs(bits: vec4<u32>, words: vec4<u32>, exponent: u32) -> vec4<u32> {
    return seeded_halves(bits, exponent, vec2(8u));
}
