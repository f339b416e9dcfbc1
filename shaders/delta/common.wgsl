// The gated delta rule. For each token in turn, with its key and query scaled to unit length:
//   state *= decay
//   state += strength * (value - state key) keyT
//   out = state query / sqrt(cols)
// A piece's rows are those of the state, its columns are the key, and its depth is the tokens.

{% include "common/piece.wgsl" %}
{% include "heads/number.wgsl" %}

struct Options {
    first_head: u32,
    group_size: u32,
    heads: u32,
    is_fresh: u32, // 1 if the sequence starts here, so that the state counts as zero
}

const HEAD4 = {{ HEAD4 }}u;

// What a token's vectors are multiplied by.
struct Factors {
    decay: f32,
    strength: f32,
    key: f32,
    query: f32,
}

// Where the workgroup's head starts in each operand that has a row for each token, and what sets its decay.
struct Head {
    out: u32,
    q: u32,
    k: u32,
    v: u32,
    gates: u32,
    number: u32,
    rate: f32,
    step_bias: f32,
}

fn head_at(z: u32) -> Head {
    let number = head_of(z);
    let rate = exp(element_of(load_log_rate(piece.log_rate.start + number / 4u), number));
    let bias = element_of(load_step_bias(piece.step_bias.start + number / 4u), number);
    return Head({% for name in ["out", "q", "k", "v", "gates"] %}matrix_start(piece.{{ name }}, z), {% endfor %}number, rate, bias);
}

{% for name in ["q", "k", "v"] %}
fn {{ name }}_of(head: Head, token: u32, at4: u32) -> vec4<f32> {
    return load_{{ name }}(head.{{ name }} + token * piece.{{ name }}.row_stride + at4);
}

{% endfor %}
fn store_rows(head: Head, token: u32, row4: u32, results: vec4<f32>) {
    store_out(head.out + token * piece.out.row_stride + row4, results);
}

// The logit of a token's strength, and its step.
fn gates_of(head: Head, token: u32) -> vec2<f32> {
    let start = head.gates + token * piece.gates.row_stride;
    let at = head.number + vec2(0u, piece.options.heads);
    return vec2(element_of(load_gates(start + at.x / 4u), at.x), element_of(load_gates(start + at.y / 4u), at.y));
}

// `squares` are the sums of those of the key and of the query.
fn factors_of(head: Head, gates: vec2<f32>, squares: vec2<f32>) -> Factors {
    let step = gates.y + head.step_bias;
    let softplus = max(step, 0.0) + log(1.0 + exp(-abs(step)));
    let inverses = inverseSqrt(squares + 1e-6);
    return Factors(exp(-head.rate * softplus), sigmoid(vec4(gates.x)).x, inverses.x, inverses.y / sqrt(f32(piece.cols)));
}

fn state_at(z: u32, row: u32, col4: u32) -> vec4<f32> {
    return select(load_state(row_start(piece.state, z, row) + col4), vec4(0.0), piece.options.is_fresh == 1u);
}

// Four rows of the state, as four of its columns.
fn block_at(z: u32, row4: u32, col4: u32) -> mat4x4<f32> {
    return transpose(mat4x4({% for i in range(4) %}state_at(z, 4u * row4 + {{ i }}u, col4), {% endfor %}));
}

fn store_block(z: u32, row4: u32, col4: u32, block: mat4x4<f32>) {
{% for i in range(4) %}
    store_state(row_start(piece.state, z, 4u * row4 + {{ i }}u) + col4, transpose(block)[{{ i }}]);
{% endfor %}
}

// block * decay + rows colsT
fn updated(block: mat4x4<f32>, decay: f32, rows: vec4<f32>, cols: vec4<f32>) -> mat4x4<f32> {
    return mat4x4({% for i in range(4) %}fma(rows, vec4(cols[{{ i }}]), block[{{ i }}] * decay), {% endfor %});
}
