// NVFP4 has a scale of one byte for each 16 floats of 4 bits.
// dtype/blocks.wgsl explains the parts of this codec.

alias Wide_nvfp4 = Chunk;

fn header_words_nvfp4(number: u32) -> vec3<u32> {
    return vec3(number / 2u);
}

fn levels_nvfp4(chunk: Chunk, which: u32) -> u32 {
    return fp4_levels(chunk, which);
}

fn factors_nvfp4(chunk: Chunk, half: u32) -> vec2<f32> {
    // A scale has 4 bits of exponent and 3 of mantissa. ggml takes the one NaN as zero.
    let scale = byte_of(chunk.header.x, 2u * chunk.number + half) & 127u;
    let halved = select(bitcast<f32>((scale << 20u) + (119u << 23u)), f32(scale) * 0x1p-10, scale < 8u);
    return vec2(select(halved, 0.0, scale == 127u), 0.0);
}

fn decode_wide_nvfp4(chunk: Chunk, which: u32) -> vec4<f32> {
    return fp4_values(chunk, which) * factors_nvfp4(chunk, which / 4u).x;
}

fn seeded_nvfp4(bits: vec4<u32>, words: vec4<u32>, exponent: u32) -> vec4<u32> {
    return (bits & vec4(0x07070707u)) + (clamp(exponent, 122u, 136u) - 122u) * 0x08080808u;
}
