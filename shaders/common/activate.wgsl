// activate(x) and its slope, element by element. No form calls tanh or pow: drivers get both wrong at the edges.

// Phi(-t) for t from 0 to 10. The polynomial is a minimax fit to its logarithm, weighted so that GELU is
// within 7e-7. It takes one exp2 and no division.
fn normal_tail(t: vec4<f32>) -> vec4<f32> {
    var p = fma(t, vec4(-0.00049558), vec4(0.007252263));
    p = fma(t, p, vec4(-0.05227982));
    p = fma(t, p, vec4(-0.45946094));
    p = fma(t, p, vec4(-1.1510469));
    return exp2(fma(t, p, vec4(-1.0)));
}

// The tanh form of GELU is x sigmoid(x (LINEAR + CUBIC x^2)).
const LINEAR = 1.5957691;
const CUBIC = 0.071354816;

fn activate(x: vec4<f32>) -> vec4<f32> {
{% if ACTIVATION == "gelu" %}
    let t = min(abs(x), vec4(10.0));
    return fma(-t, normal_tail(t), max(x, vec4(0.0)));
{% elif ACTIVATION == "gelu_tanh" %}
    let t = clamp(x, vec4(-9.0), vec4(9.0));
    return x * sigmoid(t * fma(t * t, vec4(CUBIC), vec4(LINEAR)));
{% elif ACTIVATION == "silu" %}
    return x * sigmoid(x);
{% elif ACTIVATION == "sigmoid" %}
    return sigmoid(x);
{% elif ACTIVATION == "tanh" %}
    return 2.0 * sigmoid(2.0 * x) - 1.0;
{% elif ACTIVATION == "relu" %}
    return max(x, vec4(0.0));
{% elif ACTIVATION == "clamped_swish" %}
    let t = min(x, vec4(7.0));
    return t * sigmoid(1.702 * t);
{% elif ACTIVATION == "clamped_shift" %}
    return clamp(x, vec4(-7.0), vec4(7.0)) + 1.0;
{% else %}
    return x;
{% endif %}
}

fn slope(x: vec4<f32>) -> vec4<f32> {
{% if ACTIVATION == "gelu" %}
    // Phi(x) + x phi(x), which at x and at -x add up to 1
    let t = min(abs(x), vec4(10.0));
    let below_zero = normal_tail(t) - 0.39894228 * t * exp2(-0.5 * LOG2_E * t * t);
    return select(below_zero, 1.0 - below_zero, x > vec4(0.0));
{% elif ACTIVATION == "gelu_tanh" %}
    let t = clamp(x, vec4(-9.0), vec4(9.0));
    let s = sigmoid(t * fma(t * t, vec4(CUBIC), vec4(LINEAR)));
    return fma(s * (1.0 - s), t * fma(t * t, vec4(3.0 * CUBIC), vec4(LINEAR)), s);
{% elif ACTIVATION == "silu" %}
    let s = sigmoid(x);
    return fma(s * (1.0 - s), x, s);
{% elif ACTIVATION == "sigmoid" %}
    return sigmoid(x) * sigmoid(-x);
{% elif ACTIVATION == "tanh" %}
    let s = sigmoid(2.0 * x);
    return 4.0 * s * (1.0 - s);
{% elif ACTIVATION == "relu" %}
    return select(vec4(0.0), vec4(1.0), x > vec4(0.0));
{% elif ACTIVATION == "clamped_swish" %}
    let s = sigmoid(1.702 * x);
    return select(vec4(0.0), fma(s * (1.0 - s), 1.702 * x, s), x < vec4(7.0));
{% elif ACTIVATION == "clamped_shift" %}
    return select(vec4(0.0), vec4(1.0), abs(x) < vec4(7.0));
{% else %}
    return vec4(1.0);
{% endif %}
}
