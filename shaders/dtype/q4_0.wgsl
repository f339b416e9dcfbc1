// Q4_0 has an f16 scale for 32 quants of 4 bits.
// dtype/blocks.wgsl explains the parts of this codec.

alias Wide_q4_0 = Chunk;

fn header_words_q4_0(number: u32) -> vec3<u32> {
    return vec3(number / 2u);
}

fn levels_q4_0(chunk: Chunk, which: u32) -> u32 {
    return quants_of(chunk, which, 4u);
}

fn factors_q4_0(chunk: Chunk, half: u32) -> vec2<f32> {
    return centered(half_of(chunk.header.x, chunk.number), 8.0);
}

fn decode_wide_q4_0(chunk: Chunk, which: u32) -> vec4<f32> {
    return scaled(bytes_of(levels_q4_0(chunk, which)), factors_q4_0(chunk, which / 4u));
}

fn seeded_q4_0(bits: vec4<u32>, words: vec4<u32>, exponent: u32) -> vec4<u32> {
    return seeded_halves(bits, exponent, vec2(3u));
}

// A cache can have this type. `extreme` is the value of a chunk that has the largest magnitude.
fn scale_q4_0(extreme: f32) -> f32 {
    return extreme / -8.0;
}

fn quantise_q4_0(steps: vec4<f32>) -> vec4<u32> {
    return vec4<u32>(clamp(round(steps) + 8.0, vec4(0.0), vec4(15.0)));
}
