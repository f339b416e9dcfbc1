// Storing one token's key and value in the cache. Each workgroup has one query head, and the first of a group stores.

{% set IN_BLOCKS = operand("keys").bits %}
struct Options {
    first_head: u32,
    group_size: u32,
    first_kv_head: u32,
{% if operand("runs") %}
    runs: u32,
    scale: f32,
    cap: f32,
{% endif %}
    first_position: u32,
    rotated: u32,
    log2_base: f32,
    eps: f32,
    weight_offset: f32,
}

{% include "heads/number.wgsl" %}

// Where the workgroup's KV head starts in `k` or `v`.
fn kv_start(view: View, group: vec3<u32>) -> u32 {
    return row_start(view, group.z, group.y) + (piece.options.first_kv_head + outer_index(group.z).y) * (piece.cols / 4u);
}

{% if IN_BLOCKS %}
// The key and the value, from which a lane quantises a whole chunk.
var<workgroup> finished: array<array<vec4<f32>, 8>, 16>;

{% endif %}
fn store_in_cache(group: vec3<u32>, col4: u32, key: vec4<f32>, value: vec4<f32>) {
    if outer_index(group.z).z == 0u {
{% if IN_BLOCKS %}
        finished[col4 / 8u][col4 % 8u] = key;
        finished[8u + col4 / 8u][col4 % 8u] = value;
{% else %}
        store_keys(row_start(piece.keys, group.z, group.y) + col4, key);
        store_values(row_start(piece.values, group.z, group.y) + col4, value);
{% endif %}
    }
}

// All lanes call this last.
fn finish_cache(group: vec3<u32>, lane: u32) {
{% if IN_BLOCKS %}
    workgroupBarrier();
    if outer_index(group.z).z == 0u && lane < piece.cols / 32u {
        store_chunk_keys(row_start(piece.keys, group.z, group.y) / 8u + lane, finished[lane]);
        store_chunk_values(row_start(piece.values, group.z, group.y) / 8u + lane, finished[8u + lane]);
    }
{% endif %}
}
