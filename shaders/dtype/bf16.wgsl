// The codec of bf16, which is the upper half of an f32. dtype/f32.wgsl explains its parts.
// Four values are always stored together as two whole words, so no two lanes ever write halves of one word.

alias Stored_bf16 = vec2<u32>;

fn decode_bf16(words: Stored_bf16) -> vec4<f32> {
    return bitcast<vec4<f32>>(vec4(words << vec2(16u), words & vec2(0xffff0000u)).xzyw);
}

// Rounds to the nearest value, and ties to even. The clamp keeps the largest magnitudes finite.
fn encode_bf16(value: vec4<f32>) -> Stored_bf16 {
    let bits = bitcast<vec4<u32>>(clamp(value, vec4(-0x1.fep127), vec4(0x1.fep127)));
    let rounded = bits + 0x7fffu + ((bits >> vec4(16u)) & vec4(1u));
    return (rounded.xz >> vec2(16u)) | (rounded.yw & vec2(0xffff0000u));
}

alias Wide_bf16 = FourWords;

fn decode_wide_bf16(wide: Wide_bf16, which: u32) -> vec4<f32> {
    return decode_bf16(select(words_of(wide).xy, words_of(wide).zw, which == 1u));
}

fn pack_bf16(first: vec4<u32>, second: vec4<u32>) -> vec4<u32> {
    return (first >> vec4(16u)) | (second & vec4(0xffff0000u));
}
