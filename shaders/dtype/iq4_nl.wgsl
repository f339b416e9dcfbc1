// IQ4_NL has an f16 scale for 32 quants, each of which picks one of 16 levels.
// dtype/blocks.wgsl explains the parts of this codec.

alias Wide_iq4_nl = Chunk;

fn header_words_iq4_nl(number: u32) -> vec3<u32> {
    return vec3(number / 2u);
}

fn levels_iq4_nl(chunk: Chunk, which: u32) -> u32 {
    return word_of_bytes(uneven_levels(chunk, which)) ^ 0x80808080u;
}

fn factors_iq4_nl(chunk: Chunk, half: u32) -> vec2<f32> {
    return vec2(half_of(chunk.header.x, chunk.number), 0.0);
}

fn decode_wide_iq4_nl(chunk: Chunk, which: u32) -> vec4<f32> {
    return scaled(uneven_levels(chunk, which), centered(factors_iq4_nl(chunk, 0u).x, 128.0));
}

fn seeded_iq4_nl(bits: vec4<u32>, words: vec4<u32>, exponent: u32) -> vec4<u32> {
    return seeded_halves(bits, exponent, vec2(7u));
}
