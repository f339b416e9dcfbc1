// Q5_0 has an f16 scale for 32 quants of 5 bits.
// dtype/blocks.wgsl explains the parts of this codec.

alias Wide_q5_0 = Chunk;

fn header_words_q5_0(number: u32) -> vec3<u32> {
    return vec3(number / 2u);
}

fn levels_q5_0(chunk: Chunk, which: u32) -> u32 {
    return quants_of(chunk, which, 5u);
}

fn factors_q5_0(chunk: Chunk, half: u32) -> vec2<f32> {
    return centered(half_of(chunk.header.x, chunk.number), 16.0);
}

fn decode_wide_q5_0(chunk: Chunk, which: u32) -> vec4<f32> {
    return scaled(bytes_of(levels_q5_0(chunk, which)), factors_q5_0(chunk, which / 4u));
}

fn seeded_q5_0(bits: vec4<u32>, words: vec4<u32>, exponent: u32) -> vec4<u32> {
    return seeded_halves(bits, exponent, vec2(4u));
}
