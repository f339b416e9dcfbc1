// out[token, head, col] = share * x[head, token, col] / (share + the sink's share)
// Each token has a line of 32 lanes.

{% include "common/piece.wgsl" %}
{% include "combine/merge.wgsl" %}
{% include "heads/number.wgsl" %}

struct Options {
    first_head: u32,
    group_size: u32,
}

@compute @workgroup_size(32, LANES / 32u)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let head = head_of(id.z);
    if id.y < piece.rows && id.x < vec4s(piece.cols) {
        let merged = merged_of(load_x(row_start(piece.x, id.z, id.y) + id.x), load_stats(row_start(piece.stats, id.z, id.y)));
        store_merged(id.z, id.y, head, id.x, merged);
    }
}
