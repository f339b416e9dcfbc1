// activate(x), element by element. No form calls tanh or pow: drivers get both wrong at the edges.

fn activate(x: vec4<f32>) -> vec4<f32> {
{% if ACTIVATION == "gelu" %}
    // x Phi(x) = max(x, 0) - |x| Phi(-|x|). The polynomial is a minimax fit to log2 Phi(-t), weighted
    // so that the result is within 7e-7. It takes one exp2 and no division.
    let t = min(abs(x), vec4(10.0));
    var p = fma(t, vec4(-0.00049558), vec4(0.007252263));
    p = fma(t, p, vec4(-0.05227982));
    p = fma(t, p, vec4(-0.45946094));
    p = fma(t, p, vec4(-1.1510469));
    p = fma(t, p, vec4(-1.0));
    return fma(-t, exp2(p), max(x, vec4(0.0)));
{% elif ACTIVATION == "gelu_tanh" %}
    // x (1 + tanh(u)) / 2 = x / (1 + exp(-2u)), with u = sqrt(2 / pi) (x + 0.044715 x^3)
    let t = clamp(x, vec4(-9.0), vec4(9.0));
    return x / (1.0 + exp2(t * fma(t * t, vec4(-0.10294324), vec4(-2.3022082))));
{% elif ACTIVATION == "silu" %}
    return x / (1.0 + exp2(min(-LOG2_E * x, vec4(100.0))));
{% elif ACTIVATION == "relu" %}
    return max(x, vec4(0.0));
{% else %}
    return x;
{% endif %}
}
