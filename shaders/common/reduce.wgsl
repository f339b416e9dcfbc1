// What the ops share in which a workgroup of LANES lanes takes one row. A kernel lists in REREAD the inputs
// that it passes over more than once. Each has `keep_NAME`, to call first, and `read_NAME` for the passes.

{% include "common/piece.wgsl" %}

// For HLSL, naga fills in these subgroup builtins only if `main` also has one as an argument of its own.
struct Lane {
    @builtin(local_invocation_index) index: u32,
{% if SUBGROUPS %}
    @builtin(subgroup_invocation_id) in_subgroup: u32,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(num_subgroups) subgroups: u32,
{% endif %}
}

var<workgroup> partial: array<vec2<f32>, LANES>;

// Where the workgroup's row starts in the operand with this view.
fn own_row(view: View, group: vec3<u32>) -> u32 {
    return row_start(view, group.z, group.y);
}

// A lane takes one vec4 of the row in each trip of a pass. With KEPT it has exactly that many trips, and keeps
// the operands in REREAD in registers, so that it reads them only once and all its loads are in flight together.
const KEPT = {{ KEPT | default(0) }}u;

fn index_of(lane: Lane, trip: u32) -> u32 {
    return lane.index + trip * LANES;
}

// Whether a pass over the row's first `cols` values has this trip.
fn has_trip(lane: Lane, trip: u32, cols: u32) -> bool {
    if KEPT > 0u {
        return trip < KEPT;
    }
    return index_of(lane, trip) < vec4s(cols);
}

// With KEPT a lane's last trip may lie past the row's end. It then loads the last vec4 again, and stores nothing.
fn is_in_row(i: u32) -> bool {
    return KEPT == 0u || i < vec4s(piece.cols);
}

fn within_row(i: u32) -> u32 {
    return select(i, min(i, vec4s(piece.cols) - 1u), KEPT > 0u);
}

{% for name in REREAD %}
var<private> kept_{{ name }}: array<vec4<f32>, max(KEPT, 1u)>;

fn keep_{{ name }}(row: u32, lane: Lane) {
{% for trip in range(KEPT | default(0)) %}
    kept_{{ name }}[{{ trip }}] = load_{{ name }}(row + within_row(index_of(lane, {{ trip }}u)));
{% endfor %}
}

fn read_{{ name }}(row: u32, lane: Lane, trip: u32) -> vec4<f32> {
    if KEPT > 0u {
        return kept_{{ name }}[trip];
    }
    return load_{{ name }}(row + index_of(lane, trip));
}

{% endfor %}
// The vec4 number `i` of a row, with zero for its padding.
fn unpadded(value: vec4<f32>, i: u32) -> vec4<f32> {
    return select(vec4(0.0), value, before(4u * i, piece.cols));
}

// A softmax is built from pairs: a maximum, and the sum of exp(value - maximum). This merges two such pairs.
fn merge_exps(a: vec2<f32>, b: vec2<f32>) -> vec2<f32> {
    let row_max = max(a.x, b.x);
    return vec2(row_max, a.y * exp(a.x - row_max) + b.y * exp(b.x - row_max));
}

// Adds to a pair those of four more values that are `shown`.
fn extend_exps(so_far: vec2<f32>, values: vec4<f32>, shown: vec4<bool>) -> vec2<f32> {
    let masked = select(vec4(FLOOR), values, shown);
    let row_max = max(so_far.x, max_of(masked));
    return vec2(row_max, fma(so_far.y, exp(so_far.x - row_max), sum_of(exp(masked - row_max))));
}

// The softmax of four values, given their row's pair. It is zero where they are not `shown`.
fn softmax(values: vec4<f32>, exps: vec2<f32>, shown: vec4<bool>) -> vec4<f32> {
    return select(vec4(0.0), exp(select(vec4(FLOOR), values - exps.x, shown)) * (1.0 / exps.y), shown);
}

// The two ways of combining the lanes' values.
const ADD = 0u;
const MERGE_EXPS = 1u;

fn combine(how: u32, a: vec2<f32>, b: vec2<f32>) -> vec2<f32> {
    if how == ADD {
        return a + b;
    }
    return merge_exps(a, b);
}

{% if SUBGROUPS %}
fn combine_subgroup(how: u32, value: vec2<f32>) -> vec2<f32> {
    if how == ADD {
        return subgroupAdd(value);
    }
    let row_max = subgroupMax(value.x);
    return vec2(row_max, subgroupAdd(value.y * exp(value.x - row_max)));
}

// Combines every lane's value, and gives the result to them all. Subgroups may have any size.
fn all_reduce(how: u32, lane: Lane, value: vec2<f32>) -> vec2<f32> {
    let of_subgroup = combine_subgroup(how, value);
    workgroupBarrier();
    if lane.in_subgroup == 0u {
        partial[lane.subgroup] = of_subgroup;
    }
    workgroupBarrier();
    var total = partial[0];
    for (var other = 1u; other < lane.subgroups; other++) {
        total = combine(how, total, partial[other]);
    }
    return total;
}
{% else %}
// Combines every lane's value, and gives the result to them all.
fn all_reduce(how: u32, lane: Lane, value: vec2<f32>) -> vec2<f32> {
    workgroupBarrier();
    partial[lane.index] = value;
    workgroupBarrier();
    for (var half = LANES / 2u; half > 0u; half /= 2u) {
        if lane.index < half {
            partial[lane.index] = combine(how, partial[lane.index], partial[lane.index + half]);
        }
        workgroupBarrier();
    }
    return partial[0];
}
{% endif %}
