// data[i] = pattern(i), over one slice of a buffer

{% include "memory/pattern.wgsl" %}

@group(0) @binding(1) var<storage, read_write> data: array<vec4<u32>>;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
{% for step in range(VEC4S) %}
    let index_{{ step }} = index_of(group.x, {{ step }}u, lane);
    data[index_{{ step }}] = pattern(index_{{ step }});
{% endfor %}
}
