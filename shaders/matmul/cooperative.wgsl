// Matmul on matrix units, with f32 sums. Slices of `a` and `b` are staged in workgroup memory, and each
// quarter of the tile is one subgroup's, as 4 x 4 cooperative matrices of SIZE x SIZE.
//
// A driver may choose any subgroup size. With fewer than four subgroups the quarters take turns, and any
// beyond four repeat another's work, so the result is right either way.

enable wgpu_cooperative_matrix;
{% set A, B = operand("a"), operand("b") %}
{% set DEPTH, IN_PAIRS = 4 * LOAD_LEN, true %}
{% set A_LOADS, B_LOADS = (ROWS * DEPTH // A.load_len + LANES - 1) // LANES, (COLS * DEPTH // B.load_len + LANES - 1) // LANES %}
{% set MATRIX = "coop_mat" ~ SIZE ~ "x" ~ SIZE %}
{% include "matmul/slices.wgsl" %}

alias Scalar = {{ DTYPE }};
alias MatrixA = {{ MATRIX }}<Scalar, A>;
alias MatrixB = {{ MATRIX }}<Scalar, B>;
alias Sums = {{ MATRIX }}<f32, C>;

const SIZE = {{ SIZE }}u;
// Both slices are [m, k], because a lane of a matrix unit takes a run of k from each operand. Lines are one load
// longer, so that those of one matrix start in different banks.
const LINE = DEPTH + {{ LOAD_LEN }}u;

var<workgroup> a_slice: array<Scalar, ROWS * LINE>;
var<workgroup> b_slice: array<Scalar, COLS * LINE>;
// One matrix of each quarter, on its way to the store.
var<workgroup> finished: array<f32, 4u * SIZE * SIZE>;

// Where value number `i` of the vec4 at `place` goes.
fn slot_of(side: Side, place: Place, i: u32) -> u32 {
    return place.m * LINE + place.k + i * select(LINE, 1u, side.along_k);
}

fn stage_a(place: Place, loaded: vec4<f32>) {
    let values = {{ "clamp(loaded, vec4(-65504.0), vec4(65504.0))" if DTYPE == "f16" and A.dtype != DTYPE else "loaded" }};
{% for i in range(4) %}
    a_slice[slot_of(SIDE_A, place, {{ i }}u)] = Scalar(values[{{ i }}]);
{% endfor %}
}

fn stage_b(place: Place, values: vec4<f32>, depth: u32) {
    let inside = within_depth(values, place, depth);
{% for i in range(4) %}
    b_slice[slot_of(SIDE_B, place, {{ i }}u)] = Scalar(inside[{{ i }}]);
{% endfor %}
}

fn stage(lane: u32, fetched: Fetched, depth: u32) {
{% for n in range(A_LOADS) %}{% for which in range(A.load_len // 4) %}
    stage_a(place_in_load(SIDE_A, place_of(SIDE_A, lane, {{ n }}u), {{ which }}u), decode_wide_{{ A.dtype }}(fetched.a[{{ n }}], {{ which }}u));
{% endfor %}{% endfor %}
{% for n in range(B_LOADS) %}{% for which in range(B.load_len // 4) %}
    stage_b(place_in_load(SIDE_B, place_of(SIDE_B, lane, {{ n }}u), {{ which }}u), decode_wide_{{ B.dtype }}(fetched.b[{{ n }}], {{ which }}u), depth);
{% endfor %}{% endfor %}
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
        store_result(group.z, group.y * ROWS + place.x, col4, sum, bias_of(group, col4));
    }
}

@compute @workgroup_size(LANES)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(local_invocation_index) lane: u32,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_size) subgroup_size: u32,
) {
    let subgroups = LANES / subgroup_size;
    let addresses = addresses_of(group, lane, 0u);
    var first = 0u;
    loop {
{% if ROUTED %}
        // naga refuses a cooperative operation after any `return`, even a uniform one.
        if layer_of_b(group) >= piece.outer.y {
            break;
        }
{% endif %}
        let quarter = (first + subgroup) % 4u;
        let corner = corner_of(quarter);
{% for i in range(16) %}
        var sum_{{ i }} = Sums();
{% endfor %}
        for (var left = stage_last_slice(group, lane); left > 0u; left--) {
            workgroupBarrier();
            let next = fetch(addresses, max(left, 2u) - 2u);
{% for k in range(0, DEPTH, SIZE) %}
{% for j in range(4) %}
            let b_{{ k }}_{{ j }} = coopLoad<MatrixB>(&b_slice[(corner.y + {{ j }}u * SIZE) * LINE + {{ k }}u], LINE);
{% endfor %}
{% for i in range(4) %}
            let a_{{ k }}_{{ i }} = coopLoadT<MatrixA>(&a_slice[(corner.x + {{ i }}u * SIZE) * LINE + {{ k }}u], LINE);
{% for j in range(4) %}
            sum_{{ 4 * i + j }} = coopMultiplyAdd(a_{{ k }}_{{ i }}, b_{{ k }}_{{ j }}, sum_{{ 4 * i + j }});
{% endfor %}
{% endfor %}
{% endfor %}
            workgroupBarrier();
            stage(lane, next, DEPTH);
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

        // The first test is a constant to the driver, which then drops this loop.
        first += subgroups;
        if subgroups >= 4u || first >= 4u {
            break;
        }
    }
}
