// MXFP4 has a power of two, in one byte, for 32 floats of 4 bits.
// dtype/blocks.wgsl explains the parts of this codec.

alias Wide_mxfp4 = Chunk;

fn header_words_mxfp4(number: u32) -> vec2<u32> {
    return vec2(number / 4u);
}

fn decode_wide_mxfp4(chunk: Chunk, which: u32) -> vec4<f32> {
    let quants = quants_of(chunk, which, 4u);
    // Twice the eight magnitudes, as the nibbles of one word.
    let doubled = vec4<f32>((vec4(0xc8643210u) >> ((quants & vec4(7u)) * 4u)) & vec4(15u));
    let exponent = (chunk.header.x >> (chunk.number % 4u * 8u)) & 255u;
    let scale = bitcast<f32>(max(exponent << 23u, 0x400000u)) * 0.5;
    return bitcast<vec4<f32>>(bitcast<vec4<u32>>(doubled) | ((quants & vec4(8u)) << vec4(28u))) * scale;
}

fn seeded_mxfp4(bits: vec4<u32>, words: vec4<u32>, exponent: u32) -> vec4<u32> {
    return (bits & vec4(0x01010101u)) + (max(exponent, 16u) - 2u) * 0x01010101u;
}
