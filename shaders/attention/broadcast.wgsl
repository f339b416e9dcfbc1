// Attention for CPUs. The workgroup stages eight keys and values. Every lane reads them at the same constant
// address, which the driver turns into a broadcast.

{% include "attention/common.wgsl" %}

var<workgroup> staged_k: array<vec4<f32>, 8u * HEAD4>; // [key, col4]
var<workgroup> staged_v: array<vec4<f32>, 8u * HEAD4>;

fn fetch_keys(z: u32, first_key: u32, lane: u32) {
    workgroupBarrier();
    for (var at = lane; at < 8u * HEAD4; at += LANES) {
        staged_k[at] = key_vec4(z, first_key + at / HEAD4, at % HEAD4);
        staged_v[at] = value_vec4(z, first_key + at / HEAD4, at % HEAD4);
    }
    workgroupBarrier();
}

fn fetched_key(j: u32, col4: u32) -> vec4<f32> {
    return staged_k[j * HEAD4 + col4];
}

fn fetched_value(j: u32, col4: u32) -> vec4<f32> {
    return staged_v[j * HEAD4 + col4];
}

{% include "attention/rows.wgsl" %}
