// Q4_K has a header of 16 bytes, which is one load, for 256 quants of 4 bits.
// dtype/blocks.wgsl explains the parts of this codec.

alias Wide_q4_k = Chunk;

fn decode_wide_q4_k(chunk: Chunk, which: u32) -> vec4<f32> {
    return k_values(quants_of(chunk, which, 4u), chunk);
}

fn seeded_q4_k(bits: vec4<u32>, words: vec4<u32>, exponent: u32) -> vec4<u32> {
    return seeded_k_header(bits, exponent, 6u);
}
