// Attention for CPUs whose subgroups always have LANES lanes, so that the workgroup is one subgroup. Each lane
// loads its share of the eight keys and values, and hands them to the others by shuffle.

{% include "attention/common.wgsl" %}

var<private> share_k: array<vec4<f32>, 8u / LANES * HEAD4>; // [turn, col4]
var<private> share_v: array<vec4<f32>, 8u / LANES * HEAD4>;

fn fetch_keys(z: u32, first_key: u32, lane: u32) {
{% for turn in range(8 // LANES) %}{% for col in range(HEAD4) %}
    share_k[{{ turn * HEAD4 + col }}] = key_vec4(z, first_key + {{ turn }}u * LANES + lane, {{ col }}u);
    share_v[{{ turn * HEAD4 + col }}] = value_vec4(z, first_key + {{ turn }}u * LANES + lane, {{ col }}u);
{% endfor %}{% endfor %}
}

fn fetched_key(j: u32, col4: u32) -> vec4<f32> {
    return subgroupShuffle(share_k[j / LANES * HEAD4 + col4], j % LANES);
}

fn fetched_value(j: u32, col4: u32) -> vec4<f32> {
    return subgroupShuffle(share_v[j / LANES * HEAD4 + col4], j % LANES);
}

{% include "attention/rows.wgsl" %}
