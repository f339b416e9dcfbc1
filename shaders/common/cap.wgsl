// Soft-capping, as Gemma 2 has it: score = cap * tanh(score / cap). The op's `Options` have the `cap`.

fn capped(scores: vec4<f32>) -> vec4<f32> {
{% if CAPPED %}
    let cap = piece.options.cap;
    return cap - 2.0 * cap / (exp2(min(scores * (2.0 * LOG2_E / cap), vec4(100.0))) + 1.0);
{% else %}
    return scores;
{% endif %}
}

// The slope of `capped`, given its result.
fn cap_slope(results: vec4<f32>) -> vec4<f32> {
{% if CAPPED %}
    let ratio = results * (1.0 / piece.options.cap);
    return 1.0 - ratio * ratio;
{% else %}
    return vec4(1.0);
{% endif %}
}
