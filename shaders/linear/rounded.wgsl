// Integer dot products of weights in a block format with inputs that are rounded to 16 bits. An input's high and low
// bytes are kept apart, so a word of levels takes two dot products.

// The most that an input is rounded to. Scales are powers of two, so the largest input is at least half of this.
// src/compute/ops/linear/reference.rs has the same number.
const TOP = 32512.0;

// Half a chunk of inputs.
struct Rounded {
    high: vec4<u32>,
    low: vec4<u32>,
}

fn dot16(a: vec4<u32>, b: vec4<u32>, start: i32) -> i32 {
    return start + dot4I8Packed(a.x, b.x) + dot4I8Packed(a.y, b.y) + dot4I8Packed(a.z, b.z) + dot4I8Packed(a.w, b.w);
}

fn wide_dot(levels: vec4<u32>, high: vec4<u32>, low: vec4<u32>) -> f32 {
    return f32(dot16(levels, low, dot16(levels, high, 0) * 256));
}

// Rounds four values, and gives the words of their high and low bytes, the low ones plus 128. Adding 1.5 * 2^23 leaves the whole
// number in the float's low bits, and adding 128 more makes the high byte the nearest multiple of 256.
fn bytes_of_rounded(values: vec4<f32>, inverse_scale: f32) -> vec2<u32> {
    let bits = bitcast<vec4<u32>>(fma(values, vec4(inverse_scale), vec4(12582912.0 + 128.0)));
    let pairs = (bits.xy & vec2(0xffffu)) | (bits.zw << vec2(16u));
    return (vec2(pairs.x >> 8u, pairs.x) & vec2(0x00ff00ffu)) | (vec2(pairs.y, pairs.y << 8u) & vec2(0xff00ff00u));
}

fn largest_of(x: mat4x4<f32>) -> f32 {
    return max_of(max(max(abs(x[0]), abs(x[1])), max(abs(x[2]), abs(x[3]))));
}

fn scale_for(largest: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(max(largest, 1e-30) * (2.0 / TOP)) & 0x7f800000u);
}

fn rounded(x: mat4x4<f32>, scale: f32) -> Rounded {
{% for i in range(4) %}
    let bytes_{{ i }} = bytes_of_rounded(x[{{ i }}], bitcast<f32>(0x7f000000u - bitcast<u32>(scale)));
{% endfor %}
    return Rounded(vec4(bytes_0.x, bytes_1.x, bytes_2.x, bytes_3.x), vec4(bytes_0.y, bytes_1.y, bytes_2.y, bytes_3.y) ^ vec4(0x80808080u));
}

fn sum_of_rounded(x: Rounded) -> f32 {
    return wide_dot(vec4(0x01010101u), x.high, x.low);
}

fn levels_of(chunk: Chunk, half: u32) -> vec4<u32> {
    return vec4({% for i in range(4) %}levels_{{ B.dtype }}(chunk, 4u * half + {{ i }}u), {% endfor %});
}

// Adds the product of some weights and inputs, given that of their whole numbers. `inputs` has their scale and their sum.
fn add_product(sum: f32, whole: f32, factors: vec2<f32>, inputs: vec2<f32>) -> f32 {
    return fma(factors.x * inputs.x, whole, fma(factors.y, inputs.y, sum));
}
