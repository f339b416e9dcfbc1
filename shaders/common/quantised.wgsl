{% set HEADERS, FIRST, SECOND = 16 * operand.bits, operand.planes[0], operand.planes[1] %}
{% if operand.access == "read" %}
// The packs of `{{ name }}`. Its wide loads count in chunks.
@group(0) @binding({{ binding }}) var<storage, read> {{ name }}: array<FourWords>;

fn pack_of_{{ name }}(chunk: u32) -> u32 {
    return chunk / 64u * {{ operand.pack_vec4s }}u;
}

fn word_of_{{ name }}(first: u32, word: u32) -> u32 {
{% if PAIRS %}
    return u32({{ name }}[first + word / 4u][word / 2u % 2u] >> (word % 2u * 32u));
{% elif FXC %}
    return pick({{ name }}[first + word / 4u], word);
{% else %}
    // This loads one word where `pick` loads four, but FXC miscompiles it.
    return {{ name }}[first + word / 4u][word % 4u];
{% endif %}
}

// Loads the rest of a chunk, given its part of the first plane.
fn chunk_of_{{ name }}(chunk: u32, low: vec4<u32>, last_quants: vec4<u32>) -> Chunk {
    let pack = pack_of_{{ name }}(chunk);
    let number = chunk % 64u;
    var more = last_quants;
{% for word in range(SECOND) %}
    more[{{ word }}] = word_of_{{ name }}(pack + {{ 16 * FIRST }}u, {{ SECOND }}u * number + {{ word }}u);
{% endfor %}
{% if operand.header_bytes == 16 %}
    return Chunk(low, more, words_of({{ name }}[pack + {{ HEADERS }}u + number / 8u]), number);
{% else %}
    let words = header_words_{{ dtype }}(number);
    // A compiler drops the loads that a codec does not use.
    let header = vec3({% for i in range(3) %}word_of_{{ name }}(pack + {{ HEADERS }}u, words[{{ i }}]), {% endfor %});
    return Chunk(low, more, vec4(header, 0u), number);
{% endif %}
}

{% if FIRST < 4 %}
fn load_wide_{{ name }}(chunk: u32) -> Chunk {
    var low = vec4(0u);
{% for word in range(FIRST) %}
    low[{{ word }}] = word_of_{{ name }}(pack_of_{{ name }}(chunk), chunk % 64u * {{ FIRST }}u + {{ word }}u);
{% endfor %}
    return chunk_of_{{ name }}(chunk, low, vec4(0u));
}

fn load_{{ name }}(at: u32) -> vec4<f32> {
    return decode_wide_{{ dtype }}(load_wide_{{ name }}(at / 8u), at % 8u);
}
{% else %}
fn load_wide_{{ name }}(chunk: u32) -> Chunk {
    let at = pack_of_{{ name }}(chunk) + chunk % 64u * {{ FIRST // 4 }}u;
    return chunk_of_{{ name }}(chunk, words_of({{ name }}[at]), {{ "words_of(" ~ name ~ "[at + 1u])" if FIRST == 8 else "vec4(0u)" }});
}

// This loads only the one word of quants that it needs.
fn load_{{ name }}(at: u32) -> vec4<f32> {
    const WORDS = {{ FIRST }}u;
    let word = vec4(word_of_{{ name }}(pack_of_{{ name }}(at / 8u), at / 8u % 64u * WORDS + at % WORDS));
    return decode_wide_{{ dtype }}(chunk_of_{{ name }}(at / 8u, word, word), at % 8u);
}
{% endif %}

{% else %}
// The packs of `{{ name }}`, as words. The scales of two chunks share a word, so they are stored atomically.
@group(0) @binding({{ binding }}) var<storage, read_write> {{ name }}: array<atomic<u32>>;

fn store_chunk_{{ name }}(chunk: u32, given: array<vec4<f32>, 8>) {
    let low = {% for i in range(7) %}min(given[{{ i }}], {% endfor %}given[7]{{ ")" * 7 }};
    let high = {% for i in range(7) %}max(given[{{ i }}], {% endfor %}given[7]{{ ")" * 7 }};
    let ends = vec2(-max_of(-low), max_of(high));
    let stored_scale = pack2x16float(vec2(clamp(scale_{{ dtype }}(select(ends.x, ends.y, ends.y > -ends.x)), -65504.0, 65504.0), 0.0));
    let scale = half_of(stored_scale, 0u);
    let inverse = select(1.0 / scale, 0.0, scale == 0.0);

    let pack = chunk / 64u * {{ 4 * operand.pack_vec4s }}u;
    let number = chunk % 64u;
{% for word in range(operand.bits) %}
{% if operand.bits == 8 %}
    let quants_{{ word }} = quantise_{{ dtype }}(given[{{ word }}] * inverse);
{% else %}
    let quants_{{ word }} = quantise_{{ dtype }}(given[{{ word }}] * inverse) + 16u * quantise_{{ dtype }}(given[{{ word + 4 }}] * inverse);
{% endif %}
    atomicStore(&{{ name }}[pack + {{ operand.bits }}u * number + {{ word }}u], word_of_bytes(quants_{{ word }}));
{% endfor %}
    let header = pack + {{ 4 * HEADERS }}u + number / 2u;
    atomicAnd(&{{ name }}[header], 0xffff0000u >> (number % 2u * 16u));
    atomicOr(&{{ name }}[header], stored_scale << (number % 2u * 16u));
}

{% endif %}
