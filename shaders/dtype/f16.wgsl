// The codec of f16. dtype/f32.wgsl explains its parts.

alias Wide_f16 = FourWords;

{% if NATIVE_F16 %}
alias Stored_f16 = vec4<f16>;

fn decode_f16(stored: Stored_f16) -> vec4<f32> {
    return vec4<f32>(stored);
}

// WGSL leaves the conversion of a larger magnitude undefined.
fn encode_f16(value: vec4<f32>) -> Stored_f16 {
    return Stored_f16(clamp(value, vec4(-65504.0), vec4(65504.0)));
}

fn decode_wide_f16(wide: Wide_f16, which: u32) -> vec4<f32> {
    return decode_f16(bitcast<Stored_f16>(select(words_of(wide).xy, words_of(wide).zw, which == 1u)));
}
{% else %}
// This adapter has no f16, but weights and caches can still be stored in it.
alias Stored_f16 = vec2<u32>;

fn decode_f16(words: Stored_f16) -> vec4<f32> {
    return vec4(unpack2x16float(words.x), unpack2x16float(words.y));
}

fn encode_f16(value: vec4<f32>) -> Stored_f16 {
    let finite = clamp(value, vec4(-65504.0), vec4(65504.0));
    return vec2(pack2x16float(finite.xy), pack2x16float(finite.zw));
}

fn decode_wide_f16(wide: Wide_f16, which: u32) -> vec4<f32> {
    return decode_f16(select(words_of(wide).xy, words_of(wide).zw, which == 1u));
}
{% endif %}

// Cuts the bits of an f32 down to those of a normal f16.
fn truncate_to_f16(bits: vec4<u32>) -> vec4<u32> {
    let magnitude = max(bits & vec4(0x7fffffffu), vec4(113u << 23u)) - (112u << 23u);
    return (magnitude >> vec4(13u)) | ((bits >> vec4(16u)) & vec4(0x8000u));
}

fn pack_f16(first: vec4<u32>, second: vec4<u32>) -> vec4<u32> {
    return truncate_to_f16(first) | (truncate_to_f16(second) << vec4(16u));
}
