// Matmul for real GPUs. 16 x 16 lanes make a TILE x TILE block of the output from slices of `a` and
// `b`, 16 deep, in workgroup memory. The next slice is fetched while this one is multiplied.
//
// A lane's rows and vec4 columns are 16 apart. Neighbouring lanes then read neighbouring vec4s of
// `b_slice` and the same vec4 of `a_slice`, so there are no bank conflicts, and their stores coalesce.

{% include "matmul/operands.wgsl" %}
{% set ROWS = TILE // 16 %}
{% set COL4S = TILE // 64 %}

const TILE = {{ TILE }}u;
const TILE4 = TILE / 4u;

var<workgroup> a_slice: array<vec4<f32>, TILE * 4u>; // [row, k4]
var<workgroup> b_slice: array<vec4<f32>, 16u * TILE4>; // [k, col4]

// The first TILE lanes each fetch a 4 x 4 block of `b`, in the order that memory has them.
// This gives a lane's (k4, col4) within the slice.
fn b_block_of(lane: u32) -> vec2<u32> {
{% if TRANSPOSED_B %}
    return vec2(lane % 4u, lane / 4u);
{% else %}
    return vec2(lane / TILE4, lane % TILE4);
{% endif %}
}

// The next TILE lanes each fetch a block of `a`.
fn fetch(group: vec3<u32>, lane: u32, k4: u32) -> mat4x4<f32> {
    var fetched = mat4x4<f32>();
    if lane < TILE {
        let block = b_block_of(lane);
        fetched = load_b(group.z, k4 + block.x, group.x * TILE4 + block.y);
    } else if lane < 2u * TILE {
        fetched = load_a(group.z, group.y * TILE4 + (lane - TILE) / 4u, k4 + lane % 4u);
    }
    return fetched;
}

fn stage(lane: u32, fetched: mat4x4<f32>) {
    if lane < TILE {
        let block = b_block_of(lane);
{% for i in range(4) %}
        b_slice[(4u * block.x + {{ i }}u) * TILE4 + block.y] = fetched[{{ i }}];
{% endfor %}
    } else if lane < 2u * TILE {
{% for i in range(4) %}
        a_slice[((lane - TILE) / 4u * 4u + {{ i }}u) * 4u + lane % 4u] = fetched[{{ i }}];
{% endfor %}
    }
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let x = lane % 16u;
    let y = lane / 16u;
{% for row in range(ROWS) %}{% for col in range(COL4S) %}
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
            let b_at_{{ col }} = step * TILE + x + {{ 16 * col }}u;
            let b_{{ col }} = mat4x4({% for i in range(4) %}b_slice[b_at_{{ col }} + {{ i }}u * TILE4], {% endfor %});
{% endfor %}
{% for row in range(ROWS) %}
            let a_{{ row }} = a_slice[(y + {{ 16 * row }}u) * 4u + step];
{% for col in range(COL4S) %}
            sum_{{ row }}_{{ col }} = accumulate(sum_{{ row }}_{{ col }}, a_{{ row }}, b_{{ col }});
{% endfor %}
{% endfor %}
        }
        workgroupBarrier();
    }

{% for col in range(COL4S) %}
    let col4_{{ col }} = group.x * TILE4 + x + {{ 16 * col }}u;
    let bias_{{ col }} = load_bias(col4_{{ col }});
{% for row in range(ROWS) %}
    store(group.z, group.y * TILE + y + {{ 16 * row }}u, col4_{{ col }}, sum_{{ row }}_{{ col }}, bias_{{ col }});
{% endfor %}
{% endfor %}
}
