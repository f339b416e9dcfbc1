{% if NATIVE_F16 %}
enable f16;

{% endif %}
{% if PAIRS %}
// llvmpipe loads one component of one lane at a time, so two 64-bit pairs take half as long as four words.
alias FourWords = vec2<u64>;

fn words_of(pairs: FourWords) -> vec4<u32> {
    return vec4(vec2<u32>(pairs), vec2<u32>(pairs >> vec2(32u))).xzyw;
}
{% else %}
alias FourWords = vec4<u32>;

fn words_of(words: FourWords) -> vec4<u32> {
    return words;
}
{% endif %}

{% if HAS_BLOCKS %}
{% include "dtype/blocks.wgsl" %}

{% include "dtype/levels.wgsl" %}

{% endif %}
{% for codec in CODECS %}
{% include codec %}

{% endfor %}
