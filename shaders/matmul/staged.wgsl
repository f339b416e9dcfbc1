// Matmul for real GPUs. 16 x 16 lanes make a ROWS x COLS block of the output from slices of `a` and `b`, 16 deep,
// in workgroup memory. The next slice is fetched while this one is multiplied. With a block format, a slice is one
// chunk deep, and is dequantised as it is staged.
//
// A lane owns blocks of 4 x 4 outputs that are 16 blocks apart. Neighbouring lanes then read neighbouring vec4s of
// `b_slice` and the same vec4 of `a_slice`, so there are no bank conflicts, and their stores coalesce.

{% set A, B = operand("a"), operand("b") %}
{% set DEPTH, IN_PAIRS = 32 if B.bits else 16, false %}
{% set A_LOADS, B_LOADS = (ROWS * DEPTH // A.load_len + LANES - 1) // LANES, (COLS * DEPTH // B.load_len + LANES - 1) // LANES %}
{% set OWN_ROWS, OWN_COLS = range(ROWS // 64), range(COLS // 64) %}
{% include "matmul/slices.wgsl" %}

// A slice keeps the vec4s as they were loaded, as [k4, vec4 of the 4 x 4 block, m4]. A transposed block is then
// turned in registers, for free. Each line is one longer, so that staging along k misses its own banks.
var<workgroup> a_slice: array<vec4<f32>, DEPTH * (ROWS / 4u + 1u)>;
var<workgroup> b_slice: array<vec4<f32>, DEPTH * (COLS / 4u + 1u)>;

fn line_of(side: Side) -> u32 {
    return side.extent / 4u + 1u;
}

fn slot_of(side: Side, place: Place) -> u32 {
    return (place.k + select(0u, place.m % 4u, side.along_k)) * line_of(side) + place.m / 4u;
}

fn stage(lane: u32, fetched: Fetched, depth: u32) {
{% for n in range(A_LOADS) %}{% for which in range(A.load_len // 4) %}
    let a_{{ n }}_{{ which }} = place_in_load(SIDE_A, place_of(SIDE_A, lane, {{ n }}u), {{ which }}u);
    a_slice[slot_of(SIDE_A, a_{{ n }}_{{ which }})] = decode_wide_{{ A.dtype }}(fetched.a[{{ n }}], {{ which }}u);
{% endfor %}{% endfor %}
{% for n in range(B_LOADS) %}{% for which in range(B.load_len // 4) %}
    let b_{{ n }}_{{ which }} = place_in_load(SIDE_B, place_of(SIDE_B, lane, {{ n }}u), {{ which }}u);
    b_slice[slot_of(SIDE_B, b_{{ n }}_{{ which }})] = within_depth(decode_wide_{{ B.dtype }}(fetched.b[{{ n }}], {{ which }}u), b_{{ n }}_{{ which }}, depth);
{% endfor %}{% endfor %}
}

// Four rows, each with four values of k.
fn block_of_a(k4: u32, row4: u32) -> mat4x4<f32> {
    let line = line_of(SIDE_A);
    let at = 4u * k4 * line + row4;
    let block = mat4x4(a_slice[at], a_slice[at + line], a_slice[at + 2u * line], a_slice[at + 3u * line]);
    if TRANSPOSED_A {
        return transpose(block);
    }
    return block;
}

// Four values of k, each with four columns.
fn block_of_b(k4: u32, col4: u32) -> mat4x4<f32> {
    let line = line_of(SIDE_B);
    let at = 4u * k4 * line + col4;
    let block = mat4x4(b_slice[at], b_slice[at + line], b_slice[at + 2u * line], b_slice[at + 3u * line]);
    if TRANSPOSED_B {
        return transpose(block);
    }
    return block;
}

// sums + a b, for blocks of 4 x 4.
fn add_product(sums: mat4x4<f32>, a: mat4x4<f32>, b: mat4x4<f32>) -> mat4x4<f32> {
    return mat4x4(accumulate(sums[0], a[0], b), accumulate(sums[1], a[1], b), accumulate(sums[2], a[2], b), accumulate(sums[3], a[3], b));
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let group = tile_of(id);
    if is_idle(group) {
        return;
    }
    let x = lane % 16u;
    let y = lane / 16u;
{% for i in OWN_ROWS %}{% for j in OWN_COLS %}
    var sums_{{ i }}_{{ j }} = mat4x4<f32>();
{% endfor %}{% endfor %}

    let addresses = addresses_of(group, lane, 0u);
    for (var left = stage_last_slice(group, lane); left > 0u; left--) {
        workgroupBarrier();
        let next = fetch(addresses, max(left, 2u) - 2u);
{% for k4 in range(DEPTH // 4) %}
{% for j in OWN_COLS %}
        let b_{{ k4 }}_{{ j }} = block_of_b({{ k4 }}u, x + {{ 16 * j }}u);
{% endfor %}
{% for i in OWN_ROWS %}
        let a_{{ k4 }}_{{ i }} = block_of_a({{ k4 }}u, y + {{ 16 * i }}u);
{% for j in OWN_COLS %}
        sums_{{ i }}_{{ j }} = add_product(sums_{{ i }}_{{ j }}, a_{{ k4 }}_{{ i }}, b_{{ k4 }}_{{ j }});
{% endfor %}
{% endfor %}
{% endfor %}
        workgroupBarrier();
        stage(lane, next, DEPTH);
    }

{% for j in OWN_COLS %}
    let col4_{{ j }} = group.x * (COLS / 4u) + x + {{ 16 * j }}u;
    let bias_{{ j }} = bias_of(group, col4_{{ j }});
{% endfor %}
    // One row of blocks is written out, in a loop that moves the other sums up, to keep the code short.
    for (var row = group.y * ROWS + 4u * y; row < min((group.y + 1u) * ROWS, piece.rows); row += 64u) {
{% for j in OWN_COLS %}
{% for r in range(4) %}
        store_result(group.z, row + {{ r }}u, col4_{{ j }}, sums_0_{{ j }}[{{ r }}], bias_{{ j }});
{% endfor %}
{% for i in range(1, ROWS // 64) %}
        sums_{{ i - 1 }}_{{ j }} = sums_{{ i }}_{{ j }};
{% endfor %}
{% endfor %}
    }
}
