// What the ops share in which a workgroup of LANES lanes takes one row.

{% include "common/piece.wgsl" %}

const LANES = {{ LANES }}u;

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
fn own_row(view: u32, group: vec3<u32>) -> u32 {
    return row_start(piece.views[view], group.z, group.y);
}

// The vec4 number `i` of a row, with zero for its padding.
fn unpadded(value: vec4<f32>, i: u32) -> vec4<f32> {
    return select(vec4(0.0), value, before(4u * i, piece.cols));
}

fn add(a: vec2<f32>, b: vec2<f32>) -> vec2<f32> {
    return a + b;
}

// Of two pairs of a maximum and the sum of exp(value - maximum).
fn merge_exps(a: vec2<f32>, b: vec2<f32>) -> vec2<f32> {
    let top = max(a.x, b.x);
    return vec2(top, a.y * exp(a.x - top) + b.y * exp(b.x - top));
}

// Such a pair with four more values, of which those from `end` on do not count.
fn extend_exps(so_far: vec2<f32>, values: vec4<f32>, i: u32, end: u32) -> vec2<f32> {
    let shown = select(vec4(FLOOR), values, before(4u * i, end));
    let top = max(so_far.x, max_of(shown));
    return vec2(top, fma(so_far.y, exp(so_far.x - top), sum_of(exp(shown - top))));
}

// The softmax of four values, given their row's pair; zero from `end` on.
fn softmax(values: vec4<f32>, exps: vec2<f32>, i: u32, end: u32) -> vec4<f32> {
    let shown = before(4u * i, end);
    return select(vec4(0.0), exp(select(vec4(FLOOR), values - exps.x, shown)) * (1.0 / exps.y), shown);
}

{% if SUBGROUPS %}
fn subgroup_add(value: vec2<f32>) -> vec2<f32> {
    return subgroupAdd(value);
}

fn subgroup_merge_exps(exps: vec2<f32>) -> vec2<f32> {
    let top = subgroupMax(exps.x);
    return vec2(top, subgroupAdd(exps.y * exp(exps.x - top)));
}
{% endif %}

{% for combine in ["add", "merge_exps"] %}
// Combines every lane's value, and gives the result to them all.
fn all_{{ combine }}(lane: Lane, value: vec2<f32>) -> vec2<f32> {
{% if SUBGROUPS %}
    // Subgroups may have any size.
    let of_subgroup = subgroup_{{ combine }}(value);
    workgroupBarrier();
    if lane.in_subgroup == 0u {
        partial[lane.subgroup] = of_subgroup;
    }
    workgroupBarrier();
    var total = partial[0];
    for (var other = 1u; other < lane.subgroups; other++) {
        total = {{ combine }}(total, partial[other]);
    }
    return total;
{% else %}
    workgroupBarrier();
    partial[lane.index] = value;
    workgroupBarrier();
    for (var half = LANES / 2u; half > 0u; half /= 2u) {
        if lane.index < half {
            partial[lane.index] = {{ combine }}(partial[lane.index], partial[lane.index + half]);
        }
        workgroupBarrier();
    }
    return partial[0];
{% endif %}
}
{% endfor %}
