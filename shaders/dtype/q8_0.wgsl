// Q8_0 has an f16 scale for 32 signed bytes.
// dtype/blocks.wgsl explains the parts of this codec.

alias Wide_q8_0 = Chunk;

fn header_words_q8_0(number: u32) -> vec3<u32> {
    return vec3(number / 2u);
}

fn levels_q8_0(chunk: Chunk, which: u32) -> u32 {
    return pick(select(chunk.low, chunk.more, which >= 4u), which);
}

fn factors_q8_0(chunk: Chunk, half: u32) -> vec2<f32> {
    return vec2(half_of(chunk.header.x, chunk.number), 0.0);
}

fn decode_wide_q8_0(chunk: Chunk, which: u32) -> vec4<f32> {
    return scaled_signed(levels_q8_0(chunk, which), factors_q8_0(chunk, 0u).x);
}

fn seeded_q8_0(bits: vec4<u32>, words: vec4<u32>, exponent: u32) -> vec4<u32> {
    return seeded_halves(bits, exponent, vec2(7u));
}

// A cache can have this type. `extreme` is the value of a chunk that has the largest magnitude.
fn scale_q8_0(extreme: f32) -> f32 {
    return abs(extreme) / 127.0;
}

fn quantise_q8_0(steps: vec4<f32>) -> vec4<u32> {
    return bitcast<vec4<u32>>(vec4<i32>(clamp(round(steps), vec4(-127.0), vec4(127.0)))) & vec4(255u);
}
