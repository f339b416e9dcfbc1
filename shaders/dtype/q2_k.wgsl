// Q2_K has five words for 256 quants of 2 bits: two f16s, and then a scale and a minimum of 4 bits for each 16 quants.
// dtype/blocks.wgsl explains the parts of this codec.

alias Wide_q2_k = Chunk;

fn header_words_q2_k(number: u32) -> vec3<u32> {
    return number / 8u * 5u + vec3(0u, 1u + number % 8u / 2u, 0u);
}

fn levels_q2_k(chunk: Chunk, which: u32) -> u32 {
    return small_quants_of(chunk, which, 2u);
}

fn factors_q2_k(chunk: Chunk, half: u32) -> vec2<f32> {
{% if FXC %}
    // Under FXC the shorter form gives wrong weights. This one makes a Radeon's loops up to a tenth longer.
    let start = chunk.number % 2u * 16u + half * 8u;
    let parts = vec2(extractBits(chunk.header.y, start, 4u), extractBits(chunk.header.y, start + 4u, 4u));
    let factors = unpack2x16float(chunk.header.x) * vec2<f32>(parts);
    return vec2(factors.x, -factors.y);
{% else %}
    let both = byte_of(chunk.header.y, 2u * chunk.number + half);
    return unpack2x16float(chunk.header.x) * vec2(f32(both & 15u), -f32(both >> 4u));
{% endif %}
}

fn decode_wide_q2_k(chunk: Chunk, which: u32) -> vec4<f32> {
    return scaled(bytes_of(levels_q2_k(chunk, which)), factors_q2_k(chunk, which / 4u));
}

fn seeded_q2_k(bits: vec4<u32>, words: vec4<u32>, exponent: u32) -> vec4<u32> {
    return select(bits, seeded_halves(bits, exponent, vec2(5u, 4u)), words % 5u == vec4(0u));
}
