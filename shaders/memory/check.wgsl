// Compares one slice of a buffer with pattern(i), bit for bit. It counts the workgroups that ran as
// well, so that a check which never ran cannot pass.

{% include "memory/pattern.wgsl" %}

struct Tally {
    workgroups: atomic<u32>,
    any_wrong: atomic<u32>,
}

@group(0) @binding(1) var<storage, read_write> tally: Tally;
@group(0) @binding(2) var<storage, read> data: array<vec4<u32>>;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    var difference = vec4(0u);
{% for step in range(VEC4S) %}
    let index_{{ step }} = index_of(group.x, {{ step }}u, lane);
    difference |= data[index_{{ step }}] ^ pattern(index_{{ step }});
{% endfor %}
    if any(difference != vec4(0u)) {
        atomicOr(&tally.any_wrong, 1u);
    }
    if lane == 0u {
        atomicAdd(&tally.workgroups, 1u);
    }
}
