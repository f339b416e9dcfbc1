// The ops that work element by element; `apply` has the formula of each KIND.
// A piece has whole rows, so it is one flat run of vec4s. Neighbouring lanes take neighbouring vec4s,
// and every load is issued before the first store.

{% include "common/piece.wgsl" %}
{% include "common/activate.wgsl" %}

// An optimizer's state, which follows its weight, is always f32.
{% for i in range(OUTPUTS) %}
@group(0) @binding({{ 1 + i }}) var<storage, read_write> out_{{ i }}: array<{{ "vec4<f32>" if UPDATES and i > 0 else "Stored" }}>;
{% endfor %}
{% for i in range(INPUTS) %}
@group(0) @binding({{ 1 + OUTPUTS + i }}) var<storage, read> in_{{ i }}: array<Stored>;
{% endfor %}

// An optimizer also gets what its outputs hold, after its input.
{% if KIND == "activate" %}
fn apply(x: vec4f) -> array<vec4f, 1> {
    return array(activate(x));
}
{% elif KIND == "activate_backward" %}
fn apply(d_out: vec4f, x: vec4f) -> array<vec4f, 1> {
    return array(d_out * slope(x));
}
{% elif KIND == "gate" %}
fn apply(gate: vec4f, up: vec4f) -> array<vec4f, 1> {
    return array(activate(gate) * up);
}
{% elif KIND == "gate_backward" %}
fn apply(d_out: vec4f, gate: vec4f, up: vec4f) -> array<vec4f, 2> {
    return array(d_out * up * slope(gate), d_out * activate(gate));
}
{% elif KIND == "add" %}
fn apply(a: vec4f, b: vec4f) -> array<vec4f, 1> {
    return array(a + b);
}
{% elif KIND == "copy" %}
fn apply(x: vec4f) -> array<vec4f, 1> {
    return array(x);
}
{% elif KIND == "sgd" %}
fn apply(gradient: vec4f, weight: vec4f) -> array<vec4f, 1> {
    let rate = piece.reals[0].x;
    return array(fma(gradient, vec4(-rate), weight));
}
{% elif KIND == "adamw" %}
// `Coefficients` in src/graph/optimizer.rs explains the reals.
fn apply(gradient: vec4f, weight: vec4f, mean: vec4f, square: vec4f) -> array<vec4f, 3> {
    let step = piece.reals[0]; // rate, shrink, square_correction, eps
    let blend = piece.reals[1]; // keep_mean, take_mean, keep_square, take_square
    let new_mean = blend.x * mean + blend.y * gradient;
    let new_square = blend.z * square + blend.w * gradient * gradient;
    return array(step.y * weight - step.x * new_mean / (sqrt(new_square * step.z) + step.w), new_mean, new_square);
}
{% endif %}

@compute @workgroup_size({{ LANES }})
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let count = piece.rows * vec4s(piece.cols);
    let first = (group.y * {{ GRID_WIDTH }}u + group.x) * {{ LANES * VEC4S }}u + lane;
    if first - lane >= count {
        return;
    }
{% for i in range(OUTPUTS + INPUTS) %}
    let start_{{ i }} = piece.views[{{ i }}].start;
{% endfor %}

{% for step in range(VEC4S) %}
    let at_{{ step }} = min(first + {{ step * LANES }}u, count - 1u);
    let result_{{ step }} = apply(
        {% for i in range(INPUTS) %}widen(in_{{ i }}[start_{{ OUTPUTS + i }} + at_{{ step }}]), {% endfor %}
        {% for i in range(OUTPUTS if UPDATES else 0) %}{{ "widen" if i == 0 else "" }}(out_{{ i }}[start_{{ i }} + at_{{ step }}]), {% endfor %});
{% endfor %}
{% for step in range(VEC4S) %}
    if first + {{ step * LANES }}u < count {
{% for i in range(OUTPUTS) %}
        out_{{ i }}[start_{{ i }} + at_{{ step }}] = {{ "" if UPDATES and i > 0 else "narrow" }}(result_{{ step }}[{{ i }}]);
{% endfor %}
    }
{% endfor %}
}
