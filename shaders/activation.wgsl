// out[row, col] = activate(x[row, col])
// A piece has whole rows, so it is one flat run of vec4s. Neighbouring lanes take neighbouring vec4s,
// and every load is issued before the first store.

{% include "common/piece.wgsl" %}
{% include "common/activate.wgsl" %}

@group(0) @binding(1) var<storage, read_write> out: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read> x: array<vec4<f32>>;

@compute @workgroup_size({{ LANES }})
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let count = piece.rows * vec4s(piece.cols);
    let out_start = piece.views[0].start;
    let x_start = piece.views[1].start;
    let first = (group.y * {{ GRID_WIDTH }}u + group.x) * {{ LANES * VEC4S }}u + lane;
    if first - lane >= count {
        return;
    }

    // Lanes past the end redo the last vec4, which is cheaper than a branch around each access.
{% for i in range(VEC4S) %}
    let at_{{ i }} = min(first + {{ i * LANES }}u, count - 1u);
    let x_{{ i }} = x[x_start + at_{{ i }}];
{% endfor %}
{% for i in range(VEC4S) %}
    out[out_start + at_{{ i }}] = activate(x_{{ i }});
{% endfor %}
}
