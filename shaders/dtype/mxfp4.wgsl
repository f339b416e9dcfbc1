// MXFP4 has a power of two, in one byte, for 32 floats of 4 bits.
// dtype/blocks.wgsl explains the parts of this codec.

alias Wide_mxfp4 = Chunk;

fn header_words_mxfp4(number: u32) -> vec3<u32> {
    return vec3(number / 4u);
}

fn levels_mxfp4(chunk: Chunk, which: u32) -> u32 {
    return fp4_levels(chunk, which);
}

fn factors_mxfp4(chunk: Chunk, half: u32) -> vec2<f32> {
    let exponent = (chunk.header.x >> (chunk.number % 4u * 8u)) & 255u;
    return vec2(bitcast<f32>(max(exponent << 23u, 0x400000u)) * 0.5, 0.0);
}

fn decode_wide_mxfp4(chunk: Chunk, which: u32) -> vec4<f32> {
    return fp4_values(chunk, which) * factors_mxfp4(chunk, 0u).x;
}

fn seeded_mxfp4(bits: vec4<u32>, words: vec4<u32>, exponent: u32) -> vec4<u32> {
    return (bits & vec4(0x01010101u)) + (max(exponent, 16u) - 2u) * 0x01010101u;
}
