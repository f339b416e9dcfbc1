// Matmul for real GPUs. 16 x 16 lanes make a ROWS x COLS block of the output from slices of `a` and
// `b`, 16 deep, in workgroup memory. The next slice is fetched while this one is multiplied.
//
// A lane's rows and vec4 columns are 16 apart. Neighbouring lanes then read neighbouring vec4s of
// `b_slice` and the same vec4 of `a_slice`, so there are no bank conflicts, and their stores coalesce.

{% include "matmul/common.wgsl" %}
{% include "matmul/slices.wgsl" %}
{% set OWN_ROWS = ROWS // 16 %}
{% set COL4S = COLS // 64 %}

var<workgroup> a_slice: array<vec4<f32>, ROWS * 4u>; // [row, k4]
var<workgroup> b_slice: array<vec4<f32>, 4u * COLS>; // [k, col4]

fn stage(block: u32, fetched: mat4x4<f32>) {
    if block < COLS {
        let place = place_in_b(block);
{% for i in range(4) %}
        b_slice[(4u * place.x + {{ i }}u) * (COLS / 4u) + place.y] = fetched[{{ i }}];
{% endfor %}
    } else if block < COLS + ROWS {
        let place = place_in_a(block);
{% for i in range(4) %}
        a_slice[(4u * place.y + {{ i }}u) * 4u + place.x] = fetched[{{ i }}];
{% endfor %}
    }
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let x = lane % 16u;
    let y = lane / 16u;
{% for row in range(OWN_ROWS) %}{% for col in range(COL4S) %}
    var sum_{{ row }}_{{ col }} = vec4(0.0);
{% endfor %}{% endfor %}

    let depth4 = vec4s(piece.depth);
    var fetched = fetch(group, lane, 0u);
    for (var k4 = 0u; k4 < depth4; k4 += 4u) {
        stage(lane, fetched);
        workgroupBarrier();
        if k4 + 4u < depth4 {
            fetched = fetch(group, lane, k4 + 4u);
        }
        for (var step = 0u; step < 4u; step++) {
{% for col in range(COL4S) %}
            let b_at_{{ col }} = step * COLS + x + {{ 16 * col }}u;
            let b_{{ col }} = mat4x4({% for i in range(4) %}b_slice[b_at_{{ col }} + {{ i }}u * (COLS / 4u)], {% endfor %});
{% endfor %}
{% for row in range(OWN_ROWS) %}
            let a_{{ row }} = a_slice[(y + {{ 16 * row }}u) * 4u + step];
{% for col in range(COL4S) %}
            sum_{{ row }}_{{ col }} = accumulate(sum_{{ row }}_{{ col }}, a_{{ row }}, b_{{ col }});
{% endfor %}
{% endfor %}
        }
        workgroupBarrier();
    }

{% for col in range(COL4S) %}
    let col4_{{ col }} = group.x * (COLS / 4u) + x + {{ 16 * col }}u;
    let bias_{{ col }} = bias_of(col4_{{ col }});
{% for row in range(OWN_ROWS) %}
    store_result(group.z, group.y * ROWS + y + {{ 16 * row }}u, col4_{{ col }}, sum_{{ row }}_{{ col }}, bias_{{ col }});
{% endfor %}
{% endfor %}
}
