// A workgroup picks one token's experts. An expert's rank is the number of experts that beat it, which each lane
// counts for its own, so there is no sorting and only one barrier between the logits and the ranks.

{% include "common/piece.wgsl" %}

struct Options {
    count: u32, // of the experts to choose
    groups: u32,
    kept_groups: u32,
    logit_scale: f32,
    scale: f32,
}

const SIGMOID = {{ SIGMOID | lower }};

// What the experts are chosen by.
var<workgroup> merits: array<vec4<f32>, {{ MAX_EXPERTS // 4 }}>;
// The logits of the chosen experts, best first, and their own scales.
var<workgroup> best: array<f32, {{ MAX_EXPERTS }}>;
var<workgroup> scales_of_best: array<f32, {{ MAX_EXPERTS }}>;

fn merit_of(expert: u32) -> f32 {
    return element_of(merits[expert / 4u], expert);
}

// An expert's share, before it is divided by a sum.
fn weights_of(logits: vec4<f32>) -> vec4<f32> {
    return select(exp((logits - best[0]) * piece.options.logit_scale), logits, SIGMOID);
}

{% if GROUPED %}
var<workgroup> of_groups: array<f32, {{ MAX_GROUPS }}>;

fn is_kept(group: u32) -> bool {
    var rank = 0u;
    for (var other = 0u; other < piece.options.groups; other++) {
        rank += u32(of_groups[other] > of_groups[group] || (of_groups[other] == of_groups[group] && other < group));
    }
    return rank < piece.options.kept_groups;
}

// Takes the merits from all experts but those of the best groups.
fn keep_best_groups(lane: u32) {
    let size = piece.cols / piece.options.groups;
    if lane < piece.options.groups {
        var top_two = vec2(FLOOR);
        for (var expert = lane * size; expert < (lane + 1u) * size; expert++) {
            top_two = max(top_two, min(vec2(merit_of(expert)), vec2(-FLOOR, top_two.x)));
        }
        of_groups[lane] = top_two.x + select(0.0, top_two.y, SIGMOID);
    }
    workgroupBarrier();
    for (var at = lane; at < vec4s(piece.cols); at += LANES) {
        let groups = min(four_from(4u * at) / size, vec4(piece.options.groups - 1u));
        merits[at] = select(vec4(FLOOR), merits[at], vec4(is_kept(groups.x), is_kept(groups.y), is_kept(groups.z), is_kept(groups.w)));
    }
    workgroupBarrier();
}

{% endif %}
@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let count = piece.options.count;
    let logits = matrix_start(piece.logits, group.z);
    let chosen = matrix_start(piece.chosen, group.z);
    let shares = matrix_start(piece.shares, group.z);
    for (var at = lane; at < vec4s(piece.cols); at += LANES) {
        let own = load_logits(logits + at){{ " + load_bias(piece.bias.start + at)" if operand("bias") else "" }};
        merits[at] = select(vec4(FLOOR), own, before(4u * at, piece.cols));
    }
    workgroupBarrier();
{% if GROUPED %}
    keep_best_groups(lane);
{% endif %}

    for (var expert = lane; expert < piece.cols; expert += LANES) {
        let own = vec4(merit_of(expert));
        let logit = element_of(load_logits(logits + expert / 4u), expert);
        var rank = 0u;
        for (var at = 0u; at < vec4s(piece.cols); at++) {
            let beats = (merits[at] > own) | ((merits[at] == own) & before(4u * at, expert));
            rank += dot(vec4<u32>(beats), vec4(1u));
        }
        if rank < count {
            best[rank] = logit;
{% if operand("scales") %}
            scales_of_best[rank] = element_of(load_scales(piece.scales.start + expert / 4u), expert);
{% endif %}
            store_chosen(chosen + rank * piece.chosen.row_stride, vec4(f32(expert)));
        }
    }
    workgroupBarrier();

    for (var rank = lane; rank < count; rank += LANES) {
{% if NORMALISES %}
        var sum = 1e-20;
        for (var other = 0u; other < count; other++) {
            sum += weights_of(vec4(best[other])).x;
        }
{% else %}
        var sum = select(0.0, 1.0, SIGMOID);
        for (var at = 0u; !SIGMOID && at < vec4s(piece.cols); at++) {
            sum += sum_of(weights_of(select(vec4(FLOOR), load_logits(logits + at), before(4u * at, piece.cols))));
        }
{% endif %}
        store_shares(shares + rank * piece.shares.row_stride, weights_of(vec4(best[rank])) / sum * piece.options.scale{{ " * scales_of_best[rank]" if operand("scales") else "" }});
    }
}
