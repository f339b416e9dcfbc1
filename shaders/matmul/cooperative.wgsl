// Matmul on matrix units, with f32 sums. Slices of `a` and `b` are staged in workgroup memory. The tile has
// DOWN x ACROSS blocks, and each is one subgroup's, as cooperative matrices of SIZE x SIZE.
//
// A driver may choose any subgroup size. With fewer subgroups than blocks the blocks take turns, and any further
// subgroups repeat another's work, so the result is right either way.

enable wgpu_cooperative_matrix;
{% set A, B = operand("a"), operand("b") %}
{% set DEPTH, IN_PAIRS = DEPTH or 4 * LOAD_LEN, not PACKED %}
{% set A_LOADS, B_LOADS = (ROWS * DEPTH // A.load_len + LANES - 1) // LANES, (COLS * DEPTH // B.load_len + LANES - 1) // LANES %}
{% set MATRIX, OWN_ROWS, OWN_COLS = "coop_mat" ~ SIZE ~ "x" ~ SIZE, ROWS // DOWN // SIZE, COLS // ACROSS // SIZE %}
{% set CELLS = [("a_slice", DTYPE, "A_LEN"), ("b_slice", DTYPE, "B_LEN"), ("finished", "f32", "BLOCKS * SIZE * SIZE")] %}
{% include "matmul/slices.wgsl" %}

alias Scalar = {{ DTYPE }};
alias MatrixA = {{ MATRIX }}<Scalar, A>;
alias MatrixB = {{ MATRIX }}<Scalar, B>;
alias Sums = {{ MATRIX }}<f32, C>;

const SIZE = {{ SIZE }}u;
const ACROSS = {{ ACROSS }}u;
const BLOCKS = {{ DOWN }}u * ACROSS;
const OWN_COLS = {{ OWN_COLS }}u;

// A packed slice lies as its operand does. Any other is [m, k], because a lane of AMD's matrix units takes a run of k
// from each operand. Lines are one load longer, so that those of one matrix start in different banks.
{% set A_BY_M, B_BY_M = not (PACKED and TRANSPOSED_A), TRANSPOSED_B or not PACKED %}
{% for side, extent, is_by_m in [("A", "ROWS", A_BY_M), ("B", "COLS", B_BY_M)] %}
const {{ side }}_LINE = {{ "DEPTH" if is_by_m else extent }} + {{ LOAD_LEN }}u;
const {{ side }}_LEN = {{ extent if is_by_m else "DEPTH" }} * {{ side }}_LINE;

fn in_{{ side | lower }}(place: Place) -> u32 {
    return {{ "place.m" if is_by_m else "place.k" }} * {{ side }}_LINE + {{ "place.k" if is_by_m else "place.m" }};
}

{% endfor %}
// `finished` has one matrix of each block, on its way to the store.
{% include "common/cells.wgsl" %}
{% for side, is_turned in [("a", TRANSPOSED_A and A_BY_M), ("b", B_BY_M and not TRANSPOSED_B)] %}
fn stage_{{ side }}(place: Place, values: vec4<f32>) {
{% if is_turned %}
{% for i in range(4) %}
    {{ side }}_slice[in_{{ side }}(place) + {{ i }}u * {{ side | upper }}_LINE] = Scalar(values[{{ i }}]);
{% endfor %}
{% else %}
    put_{{ side }}_slice(in_{{ side }}(place), vec4<Scalar>(values));
{% endif %}
}

{% endfor %}
// WGSL leaves the conversion of too large a value undefined.
fn in_range(values: vec4<f32>) -> vec4<f32> {
    return {{ "clamp(values, vec4(-65504.0), vec4(65504.0))" if DTYPE == "f16" and A.dtype != DTYPE else "values" }};
}

fn stage(lane: u32, fetched: Fetched, depth: u32) {
{% for n in range(A_LOADS) %}{% for which in range(A.load_len // 4) %}
    stage_a(place_in_load(SIDE_A, place_of(SIDE_A, lane, {{ n }}u), {{ which }}u), in_range(decode_wide_{{ A.dtype }}(fetched.a[{{ n }}], {{ which }}u)));
{% endfor %}{% endfor %}
{% for n in range(B_LOADS) %}{% for which in range(B.load_len // 4) %}
    let b_{{ n }}_{{ which }} = place_in_load(SIDE_B, place_of(SIDE_B, lane, {{ n }}u), {{ which }}u);
    stage_b(b_{{ n }}_{{ which }}, within_depth(decode_wide_{{ B.dtype }}(fetched.b[{{ n }}], {{ which }}u), b_{{ n }}_{{ which }}, depth));
{% endfor %}{% endfor %}
}

// The (row, col) within the tile at which a block starts.
fn corner_of(block: u32) -> vec2<u32> {
    return vec2(block / ACROSS * {{ OWN_ROWS }}u, block % ACROSS * OWN_COLS) * SIZE;
}

// Stores the matrix at `offset` in each of the blocks from `first` to `end`.
fn store_finished(group: vec3<u32>, lane: u32, first: u32, end: u32, offset: vec2<u32>) {
    for (var at = first * SIZE * SIZE + 4u * lane; at < end * SIZE * SIZE; at += 4u * LANES) {
        let place = corner_of(at / (SIZE * SIZE)) + offset + vec2(at / SIZE % SIZE, at % SIZE);
        let col4 = (group.x * COLS + place.y) / 4u;
        store_result(group.z, group.y * ROWS + place.x, col4, get_finished(at), bias_of(group, col4));
    }
}

@compute @workgroup_size(LANES)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(local_invocation_index) lane: u32,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_size) subgroup_size: u32,
) {
    let subgroups = LANES / subgroup_size;
    // On a Radeon, the other variants have no registers to spare for the order of tiles.
    let group = {{ "tile_of(id)" if PACKED else "id" }};
    let addresses = addresses_of(group, lane, 0u);
    var first = 0u;
    loop {
{% if ROUTED %}
        // naga refuses a cooperative operation after any `return`, even a uniform one.
        if is_idle(group) {
            break;
        }
{% endif %}
        let block = (first + subgroup) % BLOCKS;
        let corner = corner_of(block);
{% for i in range(OWN_ROWS * OWN_COLS) %}
        var sum_{{ i }} = Sums();
{% endfor %}
        for (var left = stage_last_slice(group, lane); left > 0u; left--) {
            workgroupBarrier();
            let next = fetch(addresses, max(left, 2u) - 2u);
{% for k in range(0, DEPTH, SIZE) %}
{% for j in range(OWN_COLS) %}
            let b_{{ k }}_{{ j }} = coopLoad{{ "" if B_BY_M else "T" }}<MatrixB>(&b_slice[in_b(Place(corner.y + {{ j }}u * SIZE, {{ k }}u)) / CELL], B_LINE / CELL);
{% endfor %}
{% for i in range(OWN_ROWS) %}
            let a_{{ k }}_{{ i }} = coopLoad{{ "T" if A_BY_M else "" }}<MatrixA>(&a_slice[in_a(Place(corner.x + {{ i }}u * SIZE, {{ k }}u)) / CELL], A_LINE / CELL);
{% for j in range(OWN_COLS) %}
            sum_{{ OWN_COLS * i + j }} = coopMultiplyAdd(a_{{ k }}_{{ i }}, b_{{ k }}_{{ j }}, sum_{{ OWN_COLS * i + j }});
{% endfor %}
{% endfor %}
{% endfor %}
            workgroupBarrier();
            stage(lane, next, DEPTH);
        }

        // One store is written out, in a loop that moves the other sums up, to keep the code short.
        for (var matrix = 0u; matrix < {{ OWN_ROWS }}u * OWN_COLS; matrix++) {
            coopStoreT(sum_0, &finished[block * SIZE * SIZE / CELL], SIZE / CELL);
            workgroupBarrier();
            store_finished(group, lane, first, min(first + subgroups, BLOCKS), vec2(matrix / OWN_COLS, matrix % OWN_COLS) * SIZE);
            workgroupBarrier();
{% for i in range(1, OWN_ROWS * OWN_COLS) %}
            sum_{{ i - 1 }} = sum_{{ i }};
{% endfor %}
        }

        // The first test is a constant to the driver, which then drops this loop.
        first += subgroups;
        if subgroups >= BLOCKS || first >= BLOCKS {
            break;
        }
    }
}
