// The delta rule in chunks of 16 tokens, for prefill. A workgroup keeps 16 rows of the state in workgroup memory.
//
// Within a chunk, the state is the one from before it plus a correction times the key of each earlier token. So one small
// matmul gives all the dot products that the chunk needs: of its keys and queries, with the state and with its keys. The
// corrections then follow from each other in a few scalar steps, and a second matmul adds them to the state.

{% include "delta/common.wgsl" %}

const SIZE = 16u;
// Lines are one longer than their values, so that lanes reading down a column miss each other's banks.
const LINE = HEAD4 + 1u;
const PRODUCT_LINE = 2u * SIZE + 1u;
// Where the queries, the keys and the state's rows start among the lines.
const QUERIES = 0u;
const KEYS = SIZE;
const STATE = 2u * SIZE;

var<workgroup> lines: array<vec4<f32>, 3u * SIZE * LINE>;
// For each query and key, its dot products with the keys and then with the state's rows.
var<workgroup> products: array<f32, 2u * SIZE * PRODUCT_LINE>;
var<workgroup> of_tokens: array<Factors, SIZE>;
// Both are [token, row]. The values give way to the results.
var<workgroup> values: array<f32, SIZE * SIZE>;
var<workgroup> corrections: array<f32, SIZE * SIZE>;
var<workgroup> chunk_decay: f32;

// Eight lanes have each token.
fn stage(head: Head, token: u32, row4: u32, lane: u32) {
    for (var col4 = lane % 8u; col4 < HEAD4; col4 += 8u) {
        lines[(QUERIES + lane / 8u) * LINE + col4] = q_of(head, token, col4);
        lines[(KEYS + lane / 8u) * LINE + col4] = k_of(head, token, col4);
    }
    if lane % 8u < 4u {
        let own = v_of(head, token, min(row4, piece.rows / 4u - 1u));
{% for i in range(4) %}
        values[lane / 8u * SIZE + lane % 8u * 4u + {{ i }}u] = own[{{ i }}];
{% endfor %}
    }
}

// Takes the lane's token to every eighth key and row, and gives the squares of its key and its query.
fn multiply(lane: u32) -> vec2<f32> {
    var of_key = vec4(0.0);
    var of_query = vec4(0.0);
    var squares = vec2(0.0);
    for (var col4 = 0u; col4 < piece.cols / 4u; col4++) {
        let key = lines[(KEYS + lane / 8u) * LINE + col4];
        let query = lines[(QUERIES + lane / 8u) * LINE + col4];
        let others = transpose(mat4x4({% for j in range(4) %}lines[(KEYS + lane % 8u + {{ 8 * j }}u) * LINE + col4], {% endfor %}));
        of_key = accumulate(of_key, key, others);
        of_query = accumulate(of_query, query, others);
        squares += vec2(dot(key, key), dot(query, query));
    }
{% for j in range(4) %}
    products[(KEYS + lane / 8u) * PRODUCT_LINE + lane % 8u + {{ 8 * j }}u] = of_key[{{ j }}];
    products[(QUERIES + lane / 8u) * PRODUCT_LINE + lane % 8u + {{ 8 * j }}u] = of_query[{{ j }}];
{% endfor %}
    return squares;
}

// The products of a line with four keys.
fn four_products(line: u32, key4: u32) -> vec4<f32> {
    let at = line * PRODUCT_LINE + 4u * key4;
    return vec4(products[at], products[at + 1u], products[at + 2u], products[at + 3u]);
}

// Takes one row through the chunk. Each correction decays along with the state, and those to come are zero.
fn solve(row: u32, count: u32) {
    var decay = 1.0;
    var own = mat4x4<f32>();
    for (var token = 0u; token < count; token++) {
        let factors = of_tokens[token];
        decay *= factors.decay;
        own *= factors.decay;
        var answer = decay * products[(KEYS + token) * PRODUCT_LINE + SIZE + row];
        var result = decay * products[(QUERIES + token) * PRODUCT_LINE + SIZE + row];
{% for j in range(4) %}
        answer += dot(own[{{ j }}], four_products(KEYS + token, {{ j }}u));
{% endfor %}
        let correction = factors.strength * factors.key * (values[token * SIZE + row] - factors.key * answer);
{% for j in range(4) %}
        own[{{ j }}] = with_element(own[{{ j }}], token - {{ 4 * j }}u, correction);
        result += dot(own[{{ j }}], four_products(QUERIES + token, {{ j }}u));
{% endfor %}
        values[token * SIZE + row] = factors.query * result;
    }
{% for token in range(16) %}
    corrections[{{ token }}u * SIZE + row] = own[{{ token // 4 }}][{{ token % 4 }}];
{% endfor %}
    if row == 0u {
        chunk_decay = decay;
    }
}

// Updates one vec4 of each of four rows.
fn update(row4: u32, col4: u32, count: u32) {
    let at = (STATE + 4u * row4) * LINE + col4;
    var rows = mat4x4({% for i in range(4) %}lines[at + {{ i }}u * LINE], {% endfor %}) * chunk_decay;
    for (var token = 0u; token < count; token++) {
        let first = token * SIZE + 4u * row4;
        rows = updated(rows, 1.0, lines[(KEYS + token) * LINE + col4], vec4({% for i in range(4) %}corrections[first + {{ i }}u], {% endfor %}));
    }
{% for i in range(4) %}
    lines[at + {{ i }}u * LINE] = rows[{{ i }}];
{% endfor %}
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let head = head_at(group.z);
    let row = group.y * SIZE + lane / 8u;
    let row4 = group.y * SIZE / 4u + lane % 8u;
    for (var col4 = lane % 8u; col4 < HEAD4; col4 += 8u) {
        lines[(STATE + lane / 8u) * LINE + col4] = state_at(group.z, min(row, piece.rows - 1u), col4);
    }

    for (var first = 0u; first < piece.depth; first += SIZE) {
        let count = min(piece.depth - first, SIZE);
        let token = first + min(lane / 8u, count - 1u);
        let gates = gates_of(head, token);
        stage(head, token, row4, lane);
        workgroupBarrier();
        let factors = factors_of(head, gates, multiply(lane));
        if lane % 8u == 0u {
            of_tokens[lane / 8u] = factors;
        }
        workgroupBarrier();
        if lane < SIZE {
            solve(lane, count);
        }
        workgroupBarrier();
        if lane / 8u < count && lane % 8u < 4u && 4u * row4 < piece.rows {
            let at = lane / 8u * SIZE + lane % 8u * 4u;
            store_rows(head, token, row4, vec4(values[at], values[at + 1u], values[at + 2u], values[at + 3u]));
        }
        for (var item = lane; item < 4u * HEAD4; item += LANES) {
            update(item / HEAD4, item % HEAD4, count);
        }
        workgroupBarrier();
    }

    for (var col4 = lane % 8u; row < piece.rows && col4 < HEAD4; col4 += 8u) {
        store_state(row_start(piece.state, group.z, row) + col4, lines[(STATE + lane / 8u) * LINE + col4]);
    }
}
