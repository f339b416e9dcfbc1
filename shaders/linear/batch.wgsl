// A few tokens times weights in a block format, by integer dot products. Each weight is read and unpacked once for them all.
//
// The workgroup takes SPAN chunks of the depth at once, which for all its tokens makes one chunk of inputs for each
// lane to round. SHARES neighbouring lanes read neighbouring chunks of the same four rows.

{% set B, SIDES = operand("b"), ["b"] %}
{% include "linear/few.wgsl" %}
{% include "linear/rounded.wgsl" %}

const SPAN = LANES / TOKENS;
// Whether the halves of a chunk of weights have factors of their own.
const IN_HALVES = {{ (B.scale_len < 32) | lower }};

// The high and the low bytes of each half, as [part, token, chunk]. At the end, four of each lane's sums.
var<workgroup> words: array<vec4<u32>, 4u * LANES>;
// A chunk's scale, and the sum of its inputs, or those of its two halves.
var<workgroup> scales: array<vec4<f32>, LANES>;

// A lane has four outputs of each token.
alias Sums = array<vec4<f32>, TOKENS>;

fn half_at(at: u32) -> mat4x4<f32> {
    return mat4x4(load_a(at), load_a(at + 1u), load_a(at + 2u), load_a(at + 3u));
}

// Past the depth the scale is zero.
fn stage_inputs(first: mat4x4<f32>, second: mat4x4<f32>, is_inside: bool, lane: u32) {
    let scale = scale_for(max(largest_of(first), largest_of(second)));
    let halves = array(rounded(first, scale), rounded(second, scale));
{% for half in range(2) %}
    words[{{ 2 * half }}u * LANES + lane] = halves[{{ half }}].high;
    words[{{ 2 * half + 1 }}u * LANES + lane] = halves[{{ half }}].low;
{% endfor %}
    let sums = vec2(sum_of_rounded(halves[0]), sum_of_rounded(halves[1]));
    scales[lane] = select(0.0, scale, is_inside) * vec4(1.0, select(vec2(sums.x + sums.y, 0.0), sums, IN_HALVES), 0.0);
}

// Adds the product of a chunk of weights with the inputs in `slot`.
fn add_chunk(sum: f32, chunk: Chunk, slot: u32) -> f32 {
    let levels = array(levels_of(chunk, 0u), levels_of(chunk, 1u));
    if IN_HALVES {
        let first = add_product(sum, wide_dot(levels[0], words[slot], words[LANES + slot]), factors_{{ B.dtype }}(chunk, 0u), scales[slot].xy);
        let second = wide_dot(levels[1], words[2u * LANES + slot], words[3u * LANES + slot]);
        return add_product(first, second, factors_{{ B.dtype }}(chunk, 1u), scales[slot].xz);
    }
    let high = dot16(levels[1], words[2u * LANES + slot], dot16(levels[0], words[slot], 0));
    let whole = dot16(levels[1], words[3u * LANES + slot], dot16(levels[0], words[LANES + slot], high * 256));
    return add_product(sum, f32(whole), factors_{{ B.dtype }}(chunk, 0u), scales[slot].xy);
}

// Adds up each team's sums, four at a time.
fn store_sums(group: vec3<u32>, lane: u32, sums: Sums) {
{% for first in range(0, ROWS, 4) %}
    workgroupBarrier();
{% for n in range(4) %}
    words[{{ n }}u * LANES + lane] = bitcast<vec4<u32>>(sums[{{ first + n }}]);
{% endfor %}
    workgroupBarrier();
    if lane % SHARES < 4u {
        var total = vec4(0.0);
        for (var share = 0u; share < SHARES; share++) {
            total += bitcast<vec4<f32>>(words[lane % SHARES * LANES + lane / SHARES * SHARES + (lane + share) % SHARES]);
        }
        store_totals(group, group.y * TOKENS + {{ first }}u + lane % SHARES, group.x * COLS / 4u + lane / SHARES, Totals(total), 0.0);
    }
{% endfor %}
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    if is_idle(group) {
        return;
    }
    let chunks = depth_at(group.z) / 32u;
    let inputs = row_start(piece.a, group.z, min(group.y * TOKENS + lane / SPAN, piece.rows - 1u));
    let share = lane % SHARES;
    let rows = weights_of(piece.b, group, group.x * COLS + lane / SHARES * 4u);
    var sums = Sums();
    for (var first = 0u; first < chunks; first += SPAN) {
        let at = inputs + 8u * min(first + lane % SPAN, chunks - 1u);
        let halves = array(half_at(at), half_at(at + 4u));
        var weights = load_four_b(rows + min(first + share, chunks - 1u));
        workgroupBarrier();
        stage_inputs(halves[0], halves[1], first + lane % SPAN < chunks, lane);
        workgroupBarrier();
        // Unrolled, this loop would keep all of its addresses in registers on Intel's GPUs.
        for (var step = 0u;; step += SHARES) {
{% for token in range(ROWS) %}{% for j in range(4) %}
            sums[{{ token }}][{{ j }}] = add_chunk(sums[{{ token }}][{{ j }}], weights[{{ j }}], {{ token }}u * SPAN + step + share);
{% endfor %}{% endfor %}
            if step + SHARES >= min(SPAN, chunks - first) {
                break;
            }
            weights = load_four_b(rows + min(first + step + SHARES + share, chunks - 1u));
        }
    }
    store_sums(group, lane, sums);
}
