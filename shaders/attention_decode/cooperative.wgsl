// Decoding on matrix units, from a cache in f16. Keys and values pass through workgroup memory as they were loaded, so a
// lane does almost nothing for each. Each of four subgroups scores SIZE keys, and then weighs a quarter of the head.
//
// The queries fill only half of a matrix's rows. The other half has what f16 cannot hold of them, so they lose nothing.

enable wgpu_cooperative_matrix;
{% set MATRIX, HEAD = "coop_mat" ~ SIZE ~ "x" ~ SIZE, (HEAD4 + SIZE - 1) // SIZE * SIZE * 4 %}
{% set LOADS, OWN = range(HEAD * SIZE // 2 // LANES), range(HEAD // 4 // SIZE) %}
{% set CELLS = [("staged", "f16", "SIZE * HEAD_LINE"), ("cached", "f16", "KEYS * HEAD_LINE"), ("factors", "f16", "SIZE * LINE"), ("products", "f32", "SIZE * SUMS_LINE")] %}
{% include "attention_decode/common.wgsl" %}

alias MatrixA = {{ MATRIX }}<f16, A>;
alias MatrixB = {{ MATRIX }}<f16, B>;
alias Sums = {{ MATRIX }}<f32, C>;
alias Fetched = array<Wide_f16, {{ LOADS | length }}>;

const SIZE = {{ SIZE }}u;
const KEYS = 4u * SIZE;
// The head, padded to a whole number of matrices for each subgroup.
const HEAD = {{ HEAD }}u;
// Lines are 16 bytes longer than their values, so that those of one matrix start in different banks.
const HEAD_LINE = HEAD + 8u;
const LINE = KEYS + 8u;
const SUMS_LINE = HEAD + 4u;
// The row of a query's remainder is this far below its own, and the remainder is multiplied by REST to stay within f16.
const HALF = SIZE / 2u;
const REST = 2048.0;
// Weights are multiplied by 2^LIFT for the same reason.
const LIFT = 7.0;

{% include "common/cells.wgsl" %}
// SIZE lanes share each query. Each has four of the scores, and every SIZE-th vec4 of the output.
var<workgroup> exchange: array<f32, LANES>;

// The largest and the sum of a value over the lanes of the lane's query. A barrier must come before the next call.
fn max_and_sum_of_query(value: f32, lane: u32) -> vec2<f32> {
    exchange[lane] = value;
    workgroupBarrier();
    var result = vec2(FLOOR, 0.0);
{% for i in range(SIZE) %}
    result = vec2(max(result.x, exchange[lane / SIZE * SIZE + {{ i }}u]), result.y + exchange[lane / SIZE * SIZE + {{ i }}u]);
{% endfor %}
    return result;
}

// The (key, col8) of a lane's load number `n`.
fn fetched_at(lane: u32, n: u32) -> vec2<u32> {
    return vec2((lane + n * LANES) / (HEAD / 8u), (lane + n * LANES) % (HEAD / 8u));
}

// Keys from `end` on, and columns past the head, repeat the last ones.
fn address_of(start: u32, row_stride: u32, first: u32, end: u32, at: vec2<u32>) -> u32 {
    return (start + min(first + at.x, end - 1u) * row_stride) / 2u + min(at.y, (HEAD4 - 1u) / 2u);
}

{% for name in ["k", "v"] %}
fn fetch_{{ name }}(start: u32, first: u32, end: u32, lane: u32) -> Fetched {
    return Fetched({% for n in LOADS %}load_wide_{{ name }}(address_of(start, piece.{{ name }}.row_stride, first, end, fetched_at(lane, {{ n }}u))), {% endfor %});
}

{% endfor %}
fn stage(fetched: Fetched, lane: u32) {
{% for n in LOADS %}
    let at_{{ n }} = dot(fetched_at(lane, {{ n }}u), vec2(HEAD_LINE, 8u));
    put_cached(at_{{ n }}, bitcast<vec4<f16>>(words_of(fetched[{{ n }}]).xy));
    put_cached(at_{{ n }} + 4u, bitcast<vec4<f16>>(words_of(fetched[{{ n }}]).zw));
{% endfor %}
}

// The query is zero past the head, which cancels the padding of the keys.
fn stage_query(z: u32, query: u32, row: u32, col4: u32, factor: f32) {
    let loaded = rotated_q(query_start(z, query), min(col4, HEAD4 - 1u), piece.options.position) * factor;
    if row < ROWS && col4 < HEAD4 {
        keep_query(z, query, col4, loaded);
    }
    let values = select(vec4(0.0), clamp(loaded, vec4(-65504.0), vec4(65504.0)), col4 < HEAD4);
    // A compiler may take a conversion to f16 and back for no change, so the bits are cut instead.
    let held = select(vec4(0.0), bitcast<vec4<f32>>(bitcast<vec4<u32>>(values) & vec4(0xffffe000u)), abs(values) >= vec4(0x1p-14));
    put_staged(row * HEAD_LINE + 4u * col4, vec4<f16>(held));
    put_staged((row + HALF) * HEAD_LINE + 4u * col4, vec4<f16>((values - held) * REST));
}

@compute @workgroup_size(LANES)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(local_invocation_index) lane: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    let z = group.z;
    let keys = keys_of_run(z);
    let k_start = matrix_start(piece.k, z);
    let v_start = matrix_start(piece.v, z);
    var next_keys = fetch_k(k_start, keys.x, piece.depth, lane);

    let row = lane / SIZE;
    let part = lane % SIZE;
    let query = group.y * ROWS + row;
    let is_stored = row < ROWS && query < piece.rows && keys.x < keys.y;
    // Any subgroups beyond four repeat another's work.
    let block = subgroup % 4u * SIZE;
    var squares = 0.0;
    if NORMED {
        for (var col4 = part; col4 < HEAD4; col4 += SIZE) {
            squares += squares_of_q(query_start(z, query) + col4);
        }
        squares = max_and_sum_of_query(squares, lane).y;
        workgroupBarrier();
    }
{% for j in OWN %}
    stage_query(z, query, row, part + {{ j }}u * SIZE, norm_factor(squares));
    var total_{{ j }} = vec4(0.0);
{% endfor %}
    put_factors((row + HALF) * LINE + 4u * part, vec4(0.0h));

    // Only the lane that will overwrite the stats reads them, because this kernel can have no storageBarrier.
    var row_max = NO_SCORE;
    var lane_sum = 0.0;
    if resumes(z) {
        var stats = vec2(FLOOR, 0.0);
        if is_stored && part == 0u {
            stats = load_out(row_of_run(z, query) + HEAD4).xy;
        }
        row_max = max(max_and_sum_of_query(stats.x, lane).x, NO_SCORE);
        lane_sum = stats.y * exp2(LIFT);
        workgroupBarrier();
        let row_sum = max_and_sum_of_query(lane_sum, lane).y;
{% for j in OWN %}
        if is_stored && part + {{ j }}u * SIZE < HEAD4 {
            total_{{ j }} = load_out(row_of_run(z, query) + part + {{ j }}u * SIZE) * row_sum;
        }
{% endfor %}
    }

    for (var first = keys.x; first < keys.y; first += KEYS) {
        let next_values = fetch_v(v_start, first, keys.y, lane);
        stage(next_keys, lane);
        workgroupBarrier();
        var dots = Sums();
{% for k in range(0, HEAD, SIZE) %}
        dots = coopMultiplyAdd(
            coopLoadT<MatrixA>(&staged[{{ k }}u / CELL], HEAD_LINE / CELL),
            coopLoad<MatrixB>(&cached[(block * HEAD_LINE + {{ k }}u) / CELL], HEAD_LINE / CELL),
            dots,
        );
{% endfor %}
        coopStoreT(dots, &products[block / CELL], SUMS_LINE / CELL);
        workgroupBarrier();

        if first + KEYS < keys.y {
            next_keys = fetch_k(k_start, first + KEYS, keys.y, lane);
        }
        let at = row * SUMS_LINE + 4u * part;
        let exact = fma(get_products(at + HALF * SUMS_LINE), vec4(1.0 / REST), get_products(at));
        let scores = select(vec4(FLOOR), capped(exact * (piece.options.scale * LOG2_E)), before(first + 4u * part, keys.y));
        let new_max = max(row_max, max_and_sum_of_query(max_of(scores), lane).x);
        let decay = exp2(row_max - new_max);
        let weights = exp2(scores - new_max + LIFT);
        row_max = new_max;
        lane_sum = fma(lane_sum, decay, sum_of(weights));
        put_factors(row * LINE + 4u * part, vec4<f16>(weights));
        stage(next_values, lane);
        workgroupBarrier();

{% for j in OWN %}
        var weighted_{{ j }} = Sums();
{% for k in range(0, 4 * SIZE, SIZE) %}
        weighted_{{ j }} = coopMultiplyAdd(
            coopLoadT<MatrixA>(&factors[{{ k }}u / CELL], LINE / CELL),
            coopLoadT<MatrixB>(&cached[({{ k }}u * HEAD_LINE + {{ j }}u * KEYS + block) / CELL], HEAD_LINE / CELL),
            weighted_{{ j }},
        );
{% endfor %}
        coopStoreT(weighted_{{ j }}, &products[({{ j }}u * KEYS + block) / CELL], SUMS_LINE / CELL);
{% endfor %}
        workgroupBarrier();
{% for j in OWN %}
        total_{{ j }} = fma(total_{{ j }}, vec4(decay), get_products(at + {{ j }}u * KEYS));
{% endfor %}
    }

    workgroupBarrier();
    let row_sum = max_and_sum_of_query(lane_sum, lane).y;
    if is_stored && part == 0u {
        store_out(row_of_run(z, query) + HEAD4, vec4(row_max, row_sum * exp2(-LIFT), 0.0, 0.0));
    }
{% for j in OWN %}
    if is_stored && part + {{ j }}u * SIZE < HEAD4 {
        store_out(row_of_run(z, query) + part + {{ j }}u * SIZE, total_{{ j }} / row_sum);
    }
{% endfor %}
}
