// Matmul in which each lane loads `a` for itself. It has no workgroup memory, no barrier and no optional feature.

{% include "matmul/blocks.wgsl" %}

var<private> own_a: array<vec4<f32>, ROWS>;

fn fetch_a(starts: Starts, first_row: u32, k4: u32, lane: u32) {
{% for row4 in range(ROWS // 4) %}
    let block_{{ row4 }} = block_of_a(starts, first_row / 4u + {{ row4 }}u, k4);
{% for i in range(4) %}
    own_a[{{ 4 * row4 + i }}] = block_{{ row4 }}[{{ i }}];
{% endfor %}
{% endfor %}
}

fn fetched_a(row: u32, step: u32) -> vec4<f32> {
    return own_a[row];
}

{% include "matmul/columns.wgsl" %}
