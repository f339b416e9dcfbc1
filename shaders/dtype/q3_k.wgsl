// Q3_K has seven halves of words for 256 quants of 3 bits. The first four have the low 4 bits of a scale for each 16
// quants, the next two have their high 2 bits, and the last is an f16.
// dtype/blocks.wgsl explains the parts of this codec.

alias Wide_q3_k = Chunk;

fn header_words_q3_k(number: u32) -> vec3<u32> {
    return (number / 8u * 7u + vec3(number % 4u, 4u + number % 2u, 6u)) / 2u;
}

fn levels_q3_k(chunk: Chunk, which: u32) -> u32 {
    return small_quants_of(chunk, which, 3u);
}

fn factors_q3_k(chunk: Chunk, half: u32) -> vec2<f32> {
    let block = chunk.number / 8u;
    let start = (block + chunk.number) % 2u * 16u + half * 8u;
    let low = extractBits(chunk.header.x, start + (chunk.number & 4u), 4u);
    let high = extractBits(chunk.header.y, start + (chunk.number & 6u), 2u);
    return centered(half_of(chunk.header.z, block) * (f32(low | (high << 4u)) - 32.0), 4.0);
}

fn decode_wide_q3_k(chunk: Chunk, which: u32) -> vec4<f32> {
    return scaled(bytes_of(levels_q3_k(chunk, which)), factors_q3_k(chunk, which / 4u));
}

fn seeded_q3_k(bits: vec4<u32>, words: vec4<u32>, exponent: u32) -> vec4<u32> {
    return seeded_header(bits, words, seeded_halves(bits, exponent, vec2(7u)), 7u, 6u, 0xffffffffu);
}
