// Matmul on matrix units, with f32 sums. Slices of `a` and `b` are staged in workgroup memory, and each
// quarter of the tile is one subgroup's, as 4 x 4 cooperative matrices of SIZE x SIZE.
//
// A driver may choose any subgroup size. With fewer than four subgroups the quarters take turns, and any
// beyond four repeat another's work, so the result is right either way.

enable wgpu_cooperative_matrix;
{% include "matmul/common.wgsl" %}
{% include "matmul/slices.wgsl" %}
{% set MATRIX = "coop_mat" ~ SIZE ~ "x" ~ SIZE %}
{% set FETCHES = ((ROWS + COLS) + LANES - 1) // LANES %}

alias Scalar = {{ DTYPE }};

const SIZE = {{ SIZE }}u;
// Rows are stored 8 longer, so that those of one matrix start in different banks.
const A_STRIDE = 16u + 8u;
const B_STRIDE = COLS + 8u;

var<workgroup> a_slice: array<Scalar, ROWS * A_STRIDE>; // [row, k]
var<workgroup> b_slice: array<Scalar, 16u * B_STRIDE>; // [k, col]
// One matrix of each quarter, on its way to the store.
var<workgroup> finished: array<f32, 4u * SIZE * SIZE>;

fn stage(block: u32, fetched: mat4x4<f32>) {
    if block < COLS {
        let place = 4u * place_in_b(block);
{% for i in range(4) %}{% for j in range(4) %}
        b_slice[(place.x + {{ i }}u) * B_STRIDE + place.y + {{ j }}u] = Scalar(fetched[{{ i }}][{{ j }}]);
{% endfor %}{% endfor %}
    } else if block < COLS + ROWS {
        let place = 4u * place_in_a(block);
{% for i in range(4) %}{% for j in range(4) %}
        a_slice[(place.y + {{ i }}u) * A_STRIDE + place.x + {{ j }}u] = Scalar(fetched[{{ i }}][{{ j }}]);
{% endfor %}{% endfor %}
    }
}

// The (row, col) within the tile at which a quarter starts.
fn corner_of(quarter: u32) -> vec2<u32> {
    return vec2(quarter / 2u, quarter % 2u) * 4u * SIZE;
}

// Stores the matrix at `offset` in each of the quarters from `first` to `end`.
fn store_finished(group: vec3<u32>, lane: u32, first: u32, end: u32, offset: vec2<u32>) {
    for (var at = first * SIZE * SIZE + 4u * lane; at < end * SIZE * SIZE; at += 4u * LANES) {
        let place = corner_of(at / (SIZE * SIZE)) + offset + vec2(at / SIZE % SIZE, at % SIZE);
        let col4 = (group.x * COLS + place.y) / 4u;
        let sum = vec4({% for i in range(4) %}finished[at + {{ i }}u], {% endfor %});
        store_result(group.z, group.y * ROWS + place.x, col4, sum, bias_of(col4));
    }
}

@compute @workgroup_size(LANES)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(local_invocation_index) lane: u32,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(num_subgroups) subgroups: u32,
) {
    let depth4 = vec4s(piece.depth);
    for (var first = 0u; first < 4u; first += subgroups) {
        let quarter = (first + subgroup) % 4u;
        let corner = corner_of(quarter);
{% for i in range(16) %}
        var sum_{{ i }} = {{ MATRIX }}<f32, C>();
{% endfor %}
{% for i in range(FETCHES) %}
        var fetched_{{ i }} = fetch(group, lane + {{ i * LANES }}u, 0u);
{% endfor %}
        for (var k4 = 0u; k4 < depth4; k4 += 4u) {
{% for i in range(FETCHES) %}
            stage(lane + {{ i * LANES }}u, fetched_{{ i }});
{% endfor %}
            workgroupBarrier();
            if k4 + 4u < depth4 {
{% for i in range(FETCHES) %}
                fetched_{{ i }} = fetch(group, lane + {{ i * LANES }}u, k4 + 4u);
{% endfor %}
            }
{% for k in range(0, 16, SIZE) %}
{% for i in range(4) %}
            let a_{{ k }}_{{ i }} = coopLoadT<{{ MATRIX }}<Scalar, A>>(&a_slice[(corner.x + {{ i * SIZE }}u) * A_STRIDE + {{ k }}u], A_STRIDE);
            let b_{{ k }}_{{ i }} = coopLoadT<{{ MATRIX }}<Scalar, B>>(&b_slice[{{ k }}u * B_STRIDE + corner.y + {{ i * SIZE }}u], B_STRIDE);
{% endfor %}
{% for i in range(16) %}
            sum_{{ i }} = coopMultiplyAdd(a_{{ k }}_{{ i // 4 }}, b_{{ k }}_{{ i % 4 }}, sum_{{ i }});
{% endfor %}
{% endfor %}
            workgroupBarrier();
        }

        // One store is written out, in a loop that moves the other sums up, to keep the code short.
        for (var matrix = 0u; matrix < 16u; matrix++) {
            coopStoreT(sum_0, &finished[quarter * SIZE * SIZE], SIZE);
            workgroupBarrier();
            store_finished(group, lane, first, min(first + subgroups, 4u), vec2(matrix / 4u, matrix % 4u) * SIZE);
            workgroupBarrier();
{% for i in range(15) %}
            sum_{{ i }} = sum_{{ i + 1 }};
{% endfor %}
        }
    }
}
