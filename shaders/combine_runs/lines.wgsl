// out[head, col] = the mean of x[run, head, col] over the runs, each by its share of the softmax
// A workgroup has 32 columns of one head. Its lanes form lines of eight, which share out the runs.

{% include "common/piece.wgsl" %}
{% include "combine/merge.wgsl" %}
{% include "combine/runs.wgsl" %}

struct Options {
    first_head: u32,
    group_size: u32,
}

const LINES = LANES / 8u;

var<workgroup> of_lanes: array<Merged, LANES>;

fn run_at(starts: vec2<u32>, run: u32, col4: u32) -> Merged {
    return merged_of(load_x(starts.x + run * piece.x.depth_stride + col4), load_stats(starts.y + run * piece.stats.depth_stride));
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let col4 = 8u * group.x + lane % 8u;
    let starts = vec2(row_start(piece.x, group.z, group.y), row_start(piece.stats, group.z, group.y));
    var merged = merge_runs(starts, lane / 8u, LINES, piece.depth, min(col4, vec4s(piece.cols) - 1u));
    of_lanes[lane] = merged;
    workgroupBarrier();
    if lane < 8u && col4 < vec4s(piece.cols) {
        for (var line = 1u; line < min(LINES, piece.depth); line++) {
            merged = merge(merged, of_lanes[8u * line + lane]);
        }
        let head = piece.options.first_head + outer_index(group.z).y * piece.options.group_size + group.y;
        store_merged(group.z, 0u, head, col4, merged);
    }
}
