// The ops that work element by element; `apply` has the formula of each KIND.
// A piece has whole rows, so it is one flat run of vec4s. Neighbouring lanes take neighbouring vec4s,
// and every load is issued before the first store.

{% include "common/piece.wgsl" %}
{% include "common/activate.wgsl" %}

// `apply` takes the inputs, and then what an optimizer's outputs hold. It gives the outputs, in order.
{% if KIND == "activate" %}
fn apply(x: vec4f) -> array<vec4f, 1> {
    return array(activate(x));
}
{% elif KIND == "activate_backward" %}
fn apply(d_out: vec4f, x: vec4f) -> array<vec4f, 1> {
    return array(d_out * slope(x));
}
{% elif KIND == "cap" or KIND == "cap_backward" %}
struct Options {
    cap: f32,
}

{% if KIND == "cap" %}
fn apply(x: vec4f) -> array<vec4f, 1> {
    return array(piece.options.cap * activate(x / piece.options.cap));
}
{% else %}
fn apply(d_out: vec4f, x: vec4f) -> array<vec4f, 1> {
    return array(d_out * slope(x / piece.options.cap));
}
{% endif %}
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
struct Options {
    rate: f32,
}

fn apply(gradient: vec4f, weight: vec4f) -> array<vec4f, 1> {
    return array(fma(gradient, vec4(-piece.options.rate), weight));
}
{% elif KIND == "adamw" %}
// `Coefficients` in src/compute/ops/map/optimizer.rs explains these.
struct Options {
    rate: f32,
    shrink: f32,
    square_correction: f32,
    eps: f32,
    keep_mean: f32,
    take_mean: f32,
    keep_square: f32,
    take_square: f32,
}

fn apply(gradient: vec4f, weight: vec4f, mean: vec4f, square: vec4f) -> array<vec4f, 3> {
    let c = piece.options;
    let new_mean = c.keep_mean * mean + c.take_mean * gradient;
    let new_square = c.keep_square * square + c.take_square * gradient * gradient;
    let change = c.rate * new_mean / (sqrt(new_square * c.square_correction) + c.eps);
    return array(c.shrink * weight - change, new_mean, new_square);
}
{% endif %}

{% set OUTPUTS = OPERANDS | rejectattr("access", "eq", "read") | map(attribute="name") | list %}
fn results_at(at: u32) -> array<vec4f, {{ OUTPUTS | length }}> {
    return apply(
{% for access in ["read", "update"] %}{% for operand in OPERANDS if operand.access == access %}
        load_{{ operand.name }}(piece.{{ operand.name }}.start + at),
{% endfor %}{% endfor %}
    );
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let count = piece.rows * piece.{{ OUTPUTS[0] }}.row_stride;
    let first = (group.y * {{ GRID_WIDTH }}u + group.x) * {{ VEC4S }}u + lane;
    if first - lane >= count {
        return;
    }
{% for step in range(VEC4S // LANES) %}
    let at_{{ step }} = min(first + {{ step }}u * LANES, count - 1u);
    let results_{{ step }} = results_at(at_{{ step }});
{% endfor %}
{% for name in OUTPUTS %}
    let {{ name }}_start = piece.{{ name }}.start;
{% endfor %}
{% for step in range(VEC4S // LANES) %}
    if first + {{ step }}u * LANES < count {
{% for name in OUTPUTS %}
        store_{{ name }}({{ name }}_start + at_{{ step }}, results_{{ step }}[{{ loop.index0 }}]);
{% endfor %}
    }
{% endfor %}
}
