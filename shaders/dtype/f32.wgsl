// The codec of f32. Every codec defines the same things, under its own type's name.

{% if PAIRS %}
// llvmpipe loads and stores one component of one lane at a time, so two of 64 bits cost half as much.
alias Stored_f32 = vec2<u64>;

fn decode_f32(pairs: Stored_f32) -> vec4<f32> {
    return bitcast<vec4<f32>>(vec4(vec2<u32>(pairs), vec2<u32>(pairs >> vec2(32u))).xzyw);
}

fn encode_f32(value: vec4<f32>) -> Stored_f32 {
    let bits = bitcast<vec4<u32>>(value);
    return Stored_f32(bits.xz) | (Stored_f32(bits.yw) << vec2(32u));
}
{% else %}
// Four values as they lie in a buffer.
alias Stored_f32 = vec4<f32>;

fn decode_f32(stored: Stored_f32) -> vec4<f32> {
    return stored;
}

fn encode_f32(value: vec4<f32>) -> Stored_f32 {
    return value;
}
{% endif %}

// What one 128-bit load takes. `decode_wide` gives its first vec4 or, in a 16-bit type, its second.
alias Wide_f32 = Stored_f32;

fn decode_wide_f32(wide: Wide_f32, which: u32) -> vec4<f32> {
    return decode_f32(wide);
}

// Fills four words of memory from the bits of as many of these f32s as fit. It uses only integer arithmetic,
// so that the shaders that fill and check memory agree on every driver.
fn pack_f32(first: vec4<u32>, second: vec4<u32>) -> vec4<u32> {
    return first;
}
