// Q6_K has nine halves of words for 256 quants of 6 bits: two signed scales for each chunk, and then an f16.
// dtype/blocks.wgsl explains the parts of this codec.

alias Wide_q6_k = Chunk;

fn header_words_q6_k(number: u32) -> vec3<u32> {
    return (number / 8u * 9u + vec3(number % 8u, 8u, 8u)) / 2u;
}

fn levels_q6_k(chunk: Chunk, which: u32) -> u32 {
    return quants_of(chunk, which, 6u);
}

fn factors_q6_k(chunk: Chunk, half: u32) -> vec2<f32> {
    let block = chunk.number / 8u;
    let scale = extractBits(bitcast<i32>(chunk.header.x), (block + chunk.number) % 2u * 16u + half * 8u, 8u);
    return centered(half_of(chunk.header.y, block) * f32(scale), 32.0);
}

fn decode_wide_q6_k(chunk: Chunk, which: u32) -> vec4<f32> {
    return scaled(bytes_of(levels_q6_k(chunk, which)), factors_q6_k(chunk, which / 4u));
}

fn seeded_q6_k(bits: vec4<u32>, words: vec4<u32>, exponent: u32) -> vec4<u32> {
    // The scales are kept below 8.
    return seeded_header(bits, words, seeded_halves(bits, exponent, vec2(7u)), 9u, 8u, 0x07070707u);
}
