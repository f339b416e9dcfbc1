// Storing one token's key and value in the cache, or its latent as a key. Each workgroup has one query head, and the first of a group stores.

{% set CACHED = OPERANDS | selectattr("name", "in", ["keys", "values"]) | map(attribute="name") | list %}
{% set IN_BLOCKS = CACHED and operand("keys").bits %}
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
    pairs: u32,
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
{% for name in CACHED %}
var<workgroup> finished_{{ name }}: array<array<vec4<f32>, 8>, {{ MOST_CHUNKS }}>;
{% endfor %}

{% endif %}
fn stores(group: vec3<u32>) -> bool {
    return outer_index(group.z).z == 0u;
}

{% for name in CACHED %}
fn cache_{{ name }}(group: vec3<u32>, col4: u32, given: vec4<f32>) {
    if stores(group) {
{% if IN_BLOCKS %}
        finished_{{ name }}[col4 / 8u][col4 % 8u] = given;
{% else %}
        store_{{ name }}(row_start(piece.{{ name }}, group.z, group.y) + col4, given);
{% endif %}
    }
}

{% endfor %}
// All lanes call this last.
fn finish_cache(group: vec3<u32>, lane: u32) {
{% if IN_BLOCKS %}
    workgroupBarrier();
    if stores(group) && lane < piece.cols / 32u {
{% for name in CACHED %}
        store_chunk_{{ name }}(row_start(piece.{{ name }}, group.z, group.y) / 8u + lane, finished_{{ name }}[lane]);
{% endfor %}
    }
{% endif %}
}
