// A workgroup picks one token's experts. An expert's rank is the number of experts that beat it, which each lane
// counts for its own, so there is no sorting and only one barrier between the logits and the ranks.

{% include "common/piece.wgsl" %}

struct Options {
    count: u32, // of the experts to choose
}

var<workgroup> staged: array<vec4<f32>, {{ MAX_EXPERTS // 4 }}>;
// The chosen logits, largest first.
var<workgroup> best: array<f32, {{ MAX_EXPERTS }}>;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let count = piece.options.count;
    let logits = matrix_start(piece.logits, group.z);
    let chosen = matrix_start(piece.chosen, group.z);
    let shares = matrix_start(piece.shares, group.z);
    for (var at = lane; at < vec4s(piece.cols); at += LANES) {
        staged[at] = select(vec4(FLOOR), load_logits(logits + at), before(4u * at, piece.cols));
    }
    workgroupBarrier();

    for (var expert = lane; expert < piece.cols; expert += LANES) {
        let own = vec4(element_of(staged[expert / 4u], expert));
        var rank = 0u;
        for (var at = 0u; at < vec4s(piece.cols); at++) {
            let beats = (staged[at] > own) | ((staged[at] == own) & before(4u * at, expert));
            rank += dot(vec4<u32>(beats), vec4(1u));
        }
        if rank < count {
            best[rank] = own.x;
            store_chosen(chosen + rank * piece.chosen.row_stride, vec4(f32(expert)));
        }
    }
    workgroupBarrier();

    for (var rank = lane; rank < count; rank += LANES) {
        var sum = 0.0;
{% if NORMALISES %}
        for (var other = 0u; other < count; other++) {
            sum += exp(best[other] - best[0]);
        }
{% else %}
        for (var at = 0u; at < vec4s(piece.cols); at++) {
            sum += sum_of(exp(staged[at] - best[0]));
        }
{% endif %}
        store_shares(shares + rank * piece.shares.row_stride, vec4(exp(best[rank] - best[0]) / sum));
    }
}
