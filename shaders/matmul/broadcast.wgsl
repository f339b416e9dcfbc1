// Matmul for CPUs. The workgroup stages STEPS vec4s of each row of `a`. Every lane reads them at the same
// constant address, which the driver turns into a broadcast. ROWS times STEPS is at most 4 LANES.

{% include "matmul/blocks.wgsl" %}

var<workgroup> staged: array<vec4<f32>, ROWS * STEPS>; // [step, row]

fn fetch_a(starts: Starts, first_row: u32, k4: u32, lane: u32) {
    workgroupBarrier();
    if lane < ROWS * STEPS / 4u {
        let block = block_of_a(starts, first_row / 4u + lane % (ROWS / 4u), k4 + lane / (ROWS / 4u));
{% for i in range(4) %}
        staged[4u * lane + {{ i }}u] = block[{{ i }}];
{% endfor %}
    }
    workgroupBarrier();
}

fn fetched_a(row: u32, step: u32) -> vec4<f32> {
    return staged[step * ROWS + row];
}

{% include "matmul/columns.wgsl" %}
