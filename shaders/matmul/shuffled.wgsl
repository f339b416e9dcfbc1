// Matmul for CPUs whose subgroups always have LANES lanes, so that the workgroup is one subgroup. Each lane
// loads its share of the rows of `a`, and hands them to the others by shuffle.

{% include "matmul/blocks.wgsl" %}

// The lanes take turns with blocks of four rows.
var<private> share: array<vec4<f32>, STEPS * ROWS / LANES>;

fn fetch_a(starts: Starts, first_row: u32, k4: u32, lane: u32) {
{% for turn in range(ROWS // 4 // LANES) %}{% for step in range(STEPS) %}
    let block_{{ turn }}_{{ step }} = block_of_a(starts, first_row / 4u + {{ turn }}u * LANES + lane, k4 + {{ step }}u);
{% for i in range(4) %}
    share[{{ (4 * turn + i) * STEPS + step }}] = block_{{ turn }}_{{ step }}[{{ i }}];
{% endfor %}
{% endfor %}{% endfor %}
}

fn fetched_a(row: u32, step: u32) -> vec4<f32> {
    return subgroupShuffle(share[(row / (4u * LANES) * 4u + row % 4u) * STEPS + step], row / 4u % LANES);
}

{% include "matmul/columns.wgsl" %}
