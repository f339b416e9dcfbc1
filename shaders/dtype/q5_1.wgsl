// Q5_1 has an f16 scale and an f16 minimum for 32 quants of 5 bits.
// dtype/blocks.wgsl explains the parts of this codec.

alias Wide_q5_1 = Chunk;

fn header_words_q5_1(number: u32) -> vec3<u32> {
    return vec3(number);
}

fn levels_q5_1(chunk: Chunk, which: u32) -> u32 {
    return quants_of(chunk, which, 5u);
}

fn factors_q5_1(chunk: Chunk, half: u32) -> vec2<f32> {
    return unpack2x16float(chunk.header.x);
}

fn decode_wide_q5_1(chunk: Chunk, which: u32) -> vec4<f32> {
    return scaled(bytes_of(levels_q5_1(chunk, which)), factors_q5_1(chunk, which / 4u));
}

fn seeded_q5_1(bits: vec4<u32>, words: vec4<u32>, exponent: u32) -> vec4<u32> {
    return seeded_halves(bits, exponent, vec2(5u, 1u));
}
