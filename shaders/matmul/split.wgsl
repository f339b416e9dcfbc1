// Matmul for skinny shapes, whose outputs are too few to fill a GPU. A workgroup makes only ROWS x 32 of
// them, and 16 lanes share out the reduction of each vec4 column.

{% include "matmul/blocks.wgsl" %}

// Four rows of each lane's sums, as [row, share, col4].
var<workgroup> partial: array<vec4<f32>, 4u * 128u>;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let starts = starts_of(group);
    // Neighbouring lanes follow the rows in which `b` is stored.
    let x = select(lane % 8u, lane / 16u, TRANSPOSED_B);
    let share = select(lane / 8u, lane % 16u, TRANSPOSED_B);
{% for row in range(ROWS) %}
    var sum_{{ row }} = vec4(0.0);
{% endfor %}
    for (var k4 = share; k4 < vec4s(piece.depth); k4 += 16u) {
        let b_block = block_of_b(starts, k4, 0u, 8u * group.x + x);
{% for row4 in range(ROWS // 4) %}
        let a_block_{{ row4 }} = block_of_a(starts, {{ ROWS // 4 }}u * group.y + {{ row4 }}u, k4);
{% for i in range(4) %}
        sum_{{ 4 * row4 + i }} = accumulate(sum_{{ 4 * row4 + i }}, a_block_{{ row4 }}[{{ i }}], b_block);
{% endfor %}
{% endfor %}
    }

    let col4 = 8u * group.x + lane % 8u;
{% for row4 in range(ROWS // 4) %}
    workgroupBarrier();
{% for i in range(4) %}
    partial[{{ 128 * i }}u + 8u * share + x] = sum_{{ 4 * row4 + i }};
{% endfor %}
    workgroupBarrier();
    if lane < 32u {
        var total = vec4(0.0);
        for (var other = 0u; other < 16u; other++) {
            total += partial[lane / 8u * 128u + 8u * other + lane % 8u];
        }
        store_result(group.z, {{ ROWS }}u * group.y + {{ 4 * row4 }}u + lane / 8u, col4, total, bias_of(group, col4));
    }
{% endfor %}
}
