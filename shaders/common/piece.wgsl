// What every op's shader starts with: the piece, which is the part of the op's loops that one dispatch covers,
// and access to the operands. src/compute/plan/dispatch.rs writes the uniform.
//
// Tensors are arrays of vec4, with each row padded to a multiple of 16 bytes. Padding holds finite
// values that mean nothing: a kernel may compute on them, but must keep them out of any sum.

{% include "common/codecs.wgsl" %}
const LANES = {{ LANES }}u;

// Where the piece lies in one operand's buffer, in vec4s.
struct View {
    outer_strides: vec3<u32>,
    start: u32,
    row_stride: u32,
    depth_stride: u32,
}

struct Piece {
    outer: vec3<u32>, // extents of the batch-like axes, which share the grid's z
    rows: u32,
    cols: u32,
    depth: u32, // extent of the reduction
    first: u32, // 1 if the piece begins the reduction; otherwise it adds to what is stored
    last: u32, // 1 if the piece ends the reduction
    row_origin: u32, // the number of the piece's first row in the whole op
    depth_origin: u32,
    split_depth: u32, // if not 0, each layer of the grid takes this much of the reduction
    whole_depth: u32,
{% for operand in OPERANDS %}
    {{ operand.name }}: View,
{% endfor %}
{% if HAS_OPTIONS %}
    options: Options, // each op declares its own
{% endif %}
}

@group(0) @binding(0) var<uniform> piece: Piece;

{% if SCALARS is defined %}
// This kernel takes only f32, and indexes its buffers by element.
{% for operand in OPERANDS %}
@group(0) @binding({{ loop.index }}) var<storage, {{ "read" if operand.access == "read" else "read_write" }}> {{ operand.name }}: array<f32>;
{% endfor %}

{% else %}
{% include "common/operands.wgsl" %}
{% endif %}
const LOG2_E = 1.442695041;
// Stands in for minus infinity, which WGSL does not promise.
const FLOOR = -1.0e30;

fn outer_index(z: u32) -> vec3<u32> {
    return vec3(z / (piece.outer.y * piece.outer.z), z / piece.outer.z % piece.outer.y, z % piece.outer.z);
}

// The first vec4 of an operand's matrix for the grid's layer `z`. This divides, so call it outside hot loops,
// unless `z` is a constant zero.
fn matrix_start(view: View, z: u32) -> u32 {
    return view.start + select(dot(outer_index(z), view.outer_strides), 0u, z == 0u);
}

fn row_start(view: View, z: u32, row: u32) -> u32 {
    return matrix_start(view, z) + row * view.row_stride;
}

// The extent of the reduction for the grid's layer `z`. The last layer of a split reduction may have less.
fn depth_at(z: u32) -> u32 {
    return min(piece.depth, piece.whole_depth - z * piece.split_depth);
}

fn vec4s(elements: u32) -> u32 {
    return (elements + 3u) / 4u;
}

fn four_from(first: u32) -> vec4<u32> {
    return first + vec4(0u, 1u, 2u, 3u);
}

// Which of the four elements from `first` on lie before `end`.
fn before(first: u32, end: u32) -> vec4<bool> {
    return four_from(first) < vec4(end);
}

// Element `i % 4`. FXC can miscompile `v[i]`, and other compilers may put the vector in memory for it.
fn element_of(v: vec4<f32>, i: u32) -> f32 {
    let pair = select(v.xy, v.zw, (i & 2u) != 0u);
    return select(pair.x, pair.y, (i & 1u) != 0u);
}

fn with_element(v: vec4<f32>, i: u32, value: f32) -> vec4<f32> {
    return select(v, vec4(value), four_from(0u) == vec4(i));
}

fn sum_of(v: vec4<f32>) -> f32 {
    return (v.x + v.y) + (v.z + v.w);
}

fn max_of(v: vec4<f32>) -> f32 {
    return max(max(v.x, v.y), max(v.z, v.w));
}

fn sigmoid(x: vec4<f32>) -> vec4<f32> {
    return 1.0 / (1.0 + exp2(min(-LOG2_E * x, vec4(100.0))));
}

// sum + weights.x * block[0] + ... + weights.w * block[3]
fn accumulate(sum: vec4<f32>, weights: vec4<f32>, block: mat4x4<f32>) -> vec4<f32> {
    let x = fma(vec4(weights.x), block[0], sum);
    let y = fma(vec4(weights.y), block[1], x);
    let z = fma(vec4(weights.z), block[2], y);
    return fma(vec4(weights.w), block[3], z);
}
