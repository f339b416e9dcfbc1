// IQ4_XS has an f16 and eight scales of 6 bits for 256 quants, each of which picks one of 16 levels.
// dtype/blocks.wgsl explains the parts of this codec.

alias Wide_iq4_xs = Chunk;

fn header_words_iq4_xs(number: u32) -> vec3<u32> {
    return number / 8u * 2u + vec3(0u, 1u, 1u);
}

fn levels_iq4_xs(chunk: Chunk, which: u32) -> u32 {
    return word_of_bytes(uneven_levels(chunk, which)) ^ 0x80808080u;
}

fn factors_iq4_xs(chunk: Chunk, half: u32) -> vec2<f32> {
    let i = chunk.number % 8u;
    let scale = ((chunk.header.y >> (4u * i)) & 15u) | (((chunk.header.x >> (16u + 2u * i)) & 3u) << 4u);
    return vec2(half_of(chunk.header.x, 0u) * (f32(scale) - 32.0), 0.0);
}

fn decode_wide_iq4_xs(chunk: Chunk, which: u32) -> vec4<f32> {
    return scaled(uneven_levels(chunk, which), centered(factors_iq4_xs(chunk, 0u).x, 128.0));
}

fn seeded_iq4_xs(bits: vec4<u32>, words: vec4<u32>, exponent: u32) -> vec4<u32> {
    // The scales are kept from 0 to 7, which is stored as 32 to 39.
    let first = (seeded_halves(bits, exponent, vec2(8u)) & vec4(0xffffu)) | vec4(0xaaaa0000u);
    return select(bits & vec4(0x77777777u), first, words % 2u == vec4(0u));
}
